// The readers that read_graph chooses between.
#pragma once

#include <string>
#include <string_view>

#include "kernels/io/lines.hpp"
#include "tilewright/io.hpp"

namespace tilewright::detail::io {

bool is_matrix_market_banner(std::string_view line);

// `banner` is the line last read.
EdgeList read_matrix_market(LineReader& lines, std::string_view banner, const ReadGraphOptions& options);

// `first_row` is the line last read. `comment` is the last one above it, or empty.
EdgeList read_edge_list(LineReader& lines, std::string_view first_row, std::string_view comment,
                        const ReadGraphOptions& options);

}  // namespace tilewright::detail::io
