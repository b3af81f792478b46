// Tells the format of a graph file from its first lines.
#include "kernels/io/edge_builder.hpp"
#include "kernels/io/fields.hpp"
#include "kernels/io/graph_formats.hpp"

namespace tilewright {
namespace detail::io {
namespace {

EdgeList read_any_format(LineReader& lines, const ReadGraphOptions& options) {
  std::string comment;
  for (std::string_view line; lines.next(line);) {
    if (is_matrix_market_banner(line)) return read_matrix_market(lines, line, options);
    const LineKind kind = classify(line);
    if (kind == LineKind::Row) return read_edge_list(lines, line, comment, options);
    if (kind == LineKind::Comment) comment = line;
  }
  // A failed download or export leaves such a file more often than a graph without edges does.
  if (comment.empty()) {
    Place{lines.place().path}.fail("the file is empty; a graph without edges needs a header or a comment");
  }
  return EdgeBuilder(/*weighted=*/false).build(0, 0);
}

}  // namespace
}  // namespace detail::io

EdgeList read_graph(const std::filesystem::path& path, const ReadGraphOptions& options) {
  detail::io::LineReader lines(path);
  try {
    return detail::io::read_any_format(lines, options);
  } catch (const Error&) {
    // Damaged gzip data inflates to nonsense long before its checksum fails, and is the better explanation.
    lines.verify_ahead();
    throw;
  }
}

}  // namespace tilewright
