// Checks the options, reads the head of a graph file, and tells its format from that.
#include "kernels/io/graph_formats.hpp"

namespace tilewright {
namespace detail::io {
namespace {

void check(const ReadGraphOptions& options) {
  const auto refuse = [](const std::string& cause) { fail(ErrorKind::Value, "read_graph: {}", cause); };
  if (const size_t count = options.columns.size(); count == 1 || count > 3)
    refuse(format("columns must be a source, a target and optionally a weight, but has {}", count));
  for (const Column& column : options.columns) {
    if (const auto* position = std::get_if<int64_t>(&column); position && *position < 0)
      refuse(format("columns has {}, but positions count from 0", *position));
  }
  if (options.skip_rows.value_or(0) < 0)
    refuse(format("skip_rows is {}, but must be 0 or more", *options.skip_rows));
  if (options.undirected && options.bipartite) refuse("a bipartite graph cannot be undirected");
}

EdgeList read_any_format(LineReader& lines, const ReadGraphOptions& options) {
  Head head{{}, {}, options.skip_rows == 0};
  for (std::string_view line; head.rows.size() < Head::kMostRows && lines.next(line);) {
    const LineKind kind = classify(line);
    if (lines.place().line <= options.skip_rows.value_or(0)) {
      // Once the counts are skipped, the next row is no second row of counts.
      head.starts_with_edge |= kind == LineKind::Row && is_number(cells_of(line).at(0));
    } else if (head.rows.empty() && is_matrix_market_banner(line)) {
      return read_matrix_market(lines, line, options);
    } else if (kind != LineKind::Blank) {
      (kind == LineKind::Row ? head.rows : head.comments).push_back({std::string(line), lines.place()});
    }
  }
  if (!head.rows.empty() || !head.comments.empty()) return read_edge_list(lines, head, options);
  // A failed download or export leaves such a file more often than a graph without edges does.
  Place{lines.place().path}.fail("the file is empty{}; a graph without edges needs a header or a comment",
                                 options.skip_rows > 0 ? " after skip_rows" : "");
}

}  // namespace
}  // namespace detail::io

EdgeList read_graph(const std::filesystem::path& path, const ReadGraphOptions& options) {
  detail::io::check(options);
  detail::io::LineReader lines(path);
  try {
    return detail::io::read_any_format(lines, options);
  } catch (const Error&) {
    // Damaged gzip data inflates to nonsense before its checksum fails, and is the better explanation.
    lines.verify_ahead();
    throw;
  }
}

}  // namespace tilewright
