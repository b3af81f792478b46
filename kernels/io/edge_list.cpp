// Edge lists: a row of `source target [weight]` for each edge.
#include <algorithm>
#include <unordered_set>

#include "kernels/io/edge_builder.hpp"
#include "kernels/io/graph_formats.hpp"
#include "kernels/io/layout.hpp"
#include "kernels/io/numbers.hpp"

namespace tilewright::detail::io {
namespace {

// Enough to outvote the titles, and to show what the names of nodes look like.
constexpr size_t kSampleRows = 100;

bool next_row(LineReader& lines, std::string_view& row) {
  while (lines.next(row)) {
    const LineKind kind = classify(row);
    if (kind == LineKind::Row) return true;
    if (kind == LineKind::Comment && is_matrix_market_banner(row)) {
      lines.place().fail("only comments may come before a MatrixMarket banner");
    }
  }
  return false;
}

class EdgeReader {
 public:
  EdgeReader(Layout layout, bool relabel)
      : layout_(std::move(layout)), relabel_(relabel), edges_(layout_.columns.weight.has_value()) {}

  void read(std::string_view row, const Place& place) {
    // Joined files repeat their header.
    if (row == layout_.header) return;
    split(row, place);
    const Columns& columns = layout_.columns;
    const int64_t source = node(fields_[columns.source], "source", row, place);
    const int64_t target = node(fields_[columns.target], "target", row, place);
    edges_.add(source, target, columns.weight ? weights_.parse(fields_[*columns.weight], place) : 1);
  }

  EdgeList finish() && {
    weights_.finish();
    return relabel_ ? std::move(edges_).build(std::move(labels_)) : std::move(edges_).build(nodes_, nodes_);
  }

 private:
  void split(std::string_view row, const Place& place) {
    const Columns& columns = layout_.columns;
    if (fields_.split(row, layout_.separator) && fits(layout_.separator)) return;
    // Numbers are safe to split at a separator of their own. "New York" is not.
    const Separator own = guess_separator(row);
    if (fields_.split(row, own) && fits(own) && is_number(fields_[columns.source]) &&
        is_number(fields_[columns.target])) {
      return;
    }
    if (!fields_.split(row, layout_.separator)) fail_quotes(row, place);
    if (fields_.size() == columns.weight) {
      place.fail("the weight is missing from {}, but line {} has one", excerpt(row), layout_.model_line);
    }
    if (place.line == layout_.model_line) {
      place.fail("expected 'source target [weight]', but found {}", excerpt(row));
    }
    place.fail("expected {} fields between {}, as on line {}, but found {}", columns.count, layout_.separator,
               layout_.model_line, excerpt(row));
  }

  bool fits(Separator separator) const {
    const Columns& columns = layout_.columns;
    // Between blanks an empty field cannot be seen, so the rest would shift into its place.
    if (separator == Separator::Blanks || separator == Separator::Tabs)
      return fields_.size() == columns.count;
    // Without a header, only empty columns are ignored.
    if (layout_.header.empty() && layout_.columns.source > 0 && !fields_[columns.source - 1].empty())
      return false;
    const size_t last_used = std::max({columns.source, columns.target, columns.weight.value_or(0)});
    return fields_.size() > last_used && fields_.size() <= columns.count;
  }

  int64_t node(std::string_view id, std::string_view end, std::string_view row, const Place& place) {
    if (id.empty()) place.fail("the {} is missing from {}", end, excerpt(row));
    if (relabel_) {
      const int64_t known = labels_.size();
      const int64_t number = labels_.number(id);
      if (number == known) check_new_label(id, row, place);
      return number;
    }
    const std::optional<int64_t> number = parse_whole(id);
    if (!number) {
      place.fail("{} {} {}; use relabel if ids are names{}", end, excerpt(id), why_not_whole(id),
                 place.line == layout_.model_line ? ", or put '#' before a heading" : "");
    }
    nodes_ = std::max(nodes_, *number + 1);
    return *number;
  }

  // Any text is a name, so this is where a row split in the wrong places would pass unseen.
  void check_new_label(std::string_view label, std::string_view row, const Place& place) {
    if (is_spreadsheet_error(label)) place.fail("{} is a spreadsheet's error, not a name", excerpt(label));
    if (has_stray_separator(label) && row.find('"') == std::string_view::npos) {
      place.fail("{} may be one name or several fields; quote it, or use one separator throughout",
                 excerpt(label));
    }
    // A table of floats spells node 2 as "2.0" or "2e+00". Postcode "02" and hash "2e0" are other names.
    const std::optional<int64_t> number = parse_whole(label);
    if (!number) return;
    const bool as_float = label.find_first_of(".+", 1) != std::string_view::npos;
    if (as_float ? labels_.contains(std::to_string(*number)) : spelled_as_float_.contains(*number)) {
      place.fail("id {} is also written as {}; spell each node one way", excerpt(label),
                 as_float ? "an integer" : "a float");
    }
    if (as_float) spelled_as_float_.insert(*number);
  }

  bool has_stray_separator(std::string_view label) const {
    if (layout_.separator == Separator::Blanks) return label.find_first_of(",;") != std::string_view::npos;
    const size_t last_blank = label.find_last_of(" \t");
    if (last_blank == std::string_view::npos || !is_number(label.substr(last_blank + 1))) return false;
    // "1 0.5" is an id and a weight. So is the "a b 0" of "a b 0,5", if what follows is a number.
    if (is_number(label.substr(0, label.find_first_of(" \t")))) return true;
    return layout_.separator == Separator::Commas && layout_.header.empty() && fields_.size() == 2 &&
           std::ranges::count(label, ' ') == 2 && is_number(fields_[1]);
  }

  Layout layout_;
  bool relabel_;
  int64_t nodes_ = 0;  // the largest id plus one, without relabelling
  Fields fields_;
  WeightParser weights_;
  LabelTable labels_;
  std::unordered_set<int64_t> spelled_as_float_;
  EdgeBuilder edges_;
};

// A MatrixMarket file that has lost its banner reads well as an edge list, but is another graph.
void refuse_size_line(const EdgeList& graph, const Row& first) {
  const int64_t count = graph.edge_index.size(1);
  if (!graph.edge_weight || count < 2 || *graph.edge_weight->data<double>() != static_cast<double>(count - 1))
    return;
  for (const int end : {0, 1}) {
    const auto id = [&](int64_t node) {
      return graph.labels.empty() ? node : parse_whole(graph.labels[node]).value_or(0);
    };
    const std::span<const int64_t> nodes(graph.edge_index.select(0, end).data<int64_t>(), count);
    if (!std::ranges::all_of(nodes, [&](int64_t node) { return id(node) >= 1 && id(node) <= id(nodes[0]); }))
      return;
  }
  first.place.fail(
      "{} may be an edge or a MatrixMarket size line; put a 'source target weight' header or the "
      "%%MatrixMarket banner above it",
      excerpt(first.text));
}

}  // namespace

EdgeList read_edge_list(LineReader& lines, std::string_view first_row, std::string_view comment,
                        const ReadGraphOptions& options) {
  std::vector<Row> sample{{std::string(first_row), lines.place()}};
  std::string_view line;
  while (sample.size() < kSampleRows && next_row(lines, line)) {
    sample.push_back({std::string(line), lines.place()});
  }
  const Layout layout = find_layout(sample, comment, options.relabel);

  EdgeReader reader(layout, options.relabel);
  for (const Row& row : std::span(sample).subspan(layout.first_edge)) reader.read(row.text, row.place);
  while (next_row(lines, line)) reader.read(line, lines.place());
  EdgeList graph = std::move(reader).finish();
  if (layout.header.empty()) refuse_size_line(graph, sample[layout.first_edge]);
  return graph;
}

}  // namespace tilewright::detail::io
