// Decides from the first rows of an edge list what separates its fields, where its edges start, and what
// its columns hold.
#pragma once

#include <span>
#include <string>

#include "kernels/io/columns.hpp"
#include "kernels/io/fields.hpp"

namespace tilewright::detail::io {

// A line that is neither blank nor a comment.
struct Row {
  std::string text;
  Place place;
};

struct Layout {
  Separator separator = Separator::Blanks;
  Columns columns;
  size_t first_edge = 0;   // the rows before it are titles and the header
  int64_t model_line = 0;  // the header or first edge, which settled the columns
  std::string header;      // empty without one
};

// `rows` is not empty, and `comment` is the last one above it. A row is passed over only on evidence that it
// is no edge. With evidence both ways, this throws.
Layout find_layout(std::span<const Row> rows, std::string_view comment, bool relabel);

}  // namespace tilewright::detail::io
