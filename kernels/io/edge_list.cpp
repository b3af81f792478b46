// Reads the rows of an edge list, once its layout is known.
#include <unordered_set>

#include "kernels/io/graph_formats.hpp"

namespace tilewright::detail::io {
namespace {

// Returns the weight in a dictionary of networkx as it is written, or nothing if it has none.
std::optional<std::string_view> weight_in(std::string_view attributes) {
  for (int depth = 0; !attributes.empty(); attributes.remove_prefix(1)) {
    depth += (attributes.front() == '{') - (attributes.front() == '}');
    if (depth != 1 || !(attributes.starts_with("'weight':") || attributes.starts_with("\"weight\"")))
      continue;
    std::string_view value = attributes.substr(attributes.find_first_not_of(": \"", sizeof "weight" + 1));
    value = value.substr(0, value.find_first_of(",})"));
    return value.substr(value.starts_with("np.") ? value.find('(') + 1 : 0);  // NumPy 2 writes "np.int64(2)".
  }
  return {};
}

class EdgeReader {
 public:
  EdgeReader(const Layout& layout, const Preamble& preamble, const ReadGraphOptions& options)
      : layout_(layout), preamble_(preamble), options_(options) {}

  void read_row(std::string_view row, const Place& place) {
    // Joined files repeat their header.
    if (layout_.has_header && row == layout_.model.text) return;
    std::optional<std::string_view> weight = weight_in(take_attributes(row));
    split(row, place);
    const int64_t source = node(kSource, row, place);
    const int64_t target = node(kTarget, row, place);
    if (columns_.weight) weight = fields_[*columns_.weight];
    const char* advice = rows_ == 0 && columns_.weight_is_assumed ? "; use columns if it is no weight" : "";
    std::optional<double> value;
    if (weight && options_.columns.size() != 2) value = weights_.parse(*weight, place, advice);
    const std::string type = columns_.direction ? lower_case(fields_[*columns_.direction]) : "";
    const bool undirected = type.starts_with("undirected") || type == "mutual";
    if (undirected && preamble_.bipartite) place.fail("this edge is undirected; read it without bipartite");
    edges_.add(source, target, value, undirected && !preamble_.undirected);
    ++rows_;
  }

  void read_comment(std::string_view comment, const Place& place) {
    if (is_matrix_market_banner(comment)) place.fail("only comments may come before a MatrixMarket banner");
    // Spreadsheets put no quotes around a hashtag.
    const bool is_tag = options_.relabel && comment.size() > 1 && comment[0] == '#' && comment[1] > '#';
    if (is_tag && !tagged_ && fields_.split(comment, layout_.separator) && fits(layout_.separator)) {
      tagged_ = {std::string(comment), place};
      has_tags_ |= fields_[columns_.target].starts_with('#');
    }
  }

  EdgeList finish(const Head& head) && {
    weights_.finish();
    if (tagged_ && has_tags_)
      tagged_->place.fail("{} may be a comment or an edge; quote a name that starts with '#'",
                          excerpt(tagged_->text));
    refuse_cut_short(edges_, rows_, preamble_);
    // A count of edges that is stated and met leaves no row to be anything else.
    if (rows_ > 1 && !layout_.has_header && !head.starts_with_edge && rows_ != preamble_.edges)
      refuse_counts_as_edge(edges_, layout_.model);
    if (columns_.weight_is_assumed) refuse_times_as_weights(edges_.weights, layout_.model);

    if (preamble_.undirected) edges_.make_undirected();
    if (!preamble_.bipartite) sizes_.fill(std::ranges::max(sizes_));
    for (const End end : {kSource, kTarget}) {
      const bool counts_from_one = preamble_.is_konect && !has_node_zero_ && preamble_.nodes[end] > 0;
      if (!options_.relabel)
        sizes_[end] = std::max(sizes_[end], preamble_.nodes[end] + (counts_from_one ? 1 : 0));
    }
    return std::move(edges_).build(sizes_[kSource], sizes_[kTarget]);
  }

 private:
  void split(std::string_view row, const Place& place) {
    if (fields_.split(row, layout_.separator) && fits(layout_.separator)) return;
    // Numbers are safe to split at a separator of their own. "New York" is not.
    const Separator own = guess_separator(row);
    if (fields_.split(row, own) && fits(own) && is_number(fields_[columns_.source]) &&
        is_number(fields_[columns_.target]))
      return;
    if (!fields_.split(row, layout_.separator))
      place.fail("a quote in {} is not closed at the end of its field", excerpt(row));

    const Line& model = layout_.model;
    std::string advice;
    const auto is_count = [](const std::string& cell) { return parse_whole(cell) > 0; };
    if (rows_ <= 1 && options_.columns.empty() && std::ranges::all_of(cells_of(model.text), is_count))
      advice = format("; pass skip_rows={} if that line has counts, and each row below is an edge",
                      model.place.line);
    if (place.line == model.place.line)
      place.fail("expected {}, but found {}{}",
                 options_.columns.empty() ? "'source target [weight]'" : "the fields that columns chooses",
                 excerpt(row), advice);
    if (fields_.size() == columns_.weight)
      place.fail("the weight is missing from {}, but line {} has one{}", excerpt(row), model.place.line,
                 advice);
    place.fail("expected {} fields between {}, as on line {}, but found {}{}", layout_.width,
               kSeparatorNames[static_cast<int>(layout_.separator)], model.place.line, excerpt(row), advice);
  }

  bool fits(Separator separator) const {
    if (fields_.size() <= std::max({columns_.source, columns_.target, columns_.weight.value_or(0)}))
      return false;
    // Where a run of separators counts once, the fields after an empty one would shift into its place.
    if (separator < Separator::Tabs) return fields_.size() == layout_.width;
    return fields_.size() <= layout_.width && (layout_.margin == 0 || fields_[layout_.margin - 1].empty());
  }

  int64_t node(End end, std::string_view row, const Place& place) {
    const std::string_view id = fields_[end == kSource ? columns_.source : columns_.target];
    const char* what = end == kSource ? "source" : "target";
    if (id.empty()) place.fail("the {} is missing from {}", what, excerpt(row));
    if (options_.relabel) {
      LabelTable& labels = edges_.table(end);
      const int64_t known = labels.size();
      const int64_t number = labels.number(id);
      if (number == known) check_new_label(id, labels, row, place);
      return number;
    }
    const char* advice = "; use relabel if ids are names";
    if (rows_ == 0 && !layout_.has_header)
      advice = "; use relabel if ids are names, or skip_rows for a heading";
    const int64_t number = expect_whole(id, what, place, advice);
    sizes_[end] = std::max(sizes_[end], number + 1);
    has_node_zero_ |= number == 0;
    return number;
  }

  // Any text is a name, so this is where a row split in the wrong places would pass unseen.
  void check_new_label(std::string_view label, LabelTable& labels, std::string_view row, const Place& place) {
    has_tags_ |= label.starts_with('#') && row.find('"') == std::string_view::npos;
    if (is_spreadsheet_error(label)) place.fail("{} is a spreadsheet's error, not a name", excerpt(label));
    if (has_stray_separator(label) && row.find('"') == std::string_view::npos)
      place.fail("{} may be one name or several fields; quote it, or use one separator throughout",
                 excerpt(label));
    if (label.find("E+") != std::string_view::npos && is_number(label)) expect_whole(label, "id", place);
    // A table of floats spells node 2 as "2.0" or "2e+00". Postcode "02" and hash "2e0" are other names.
    const std::optional<int64_t> number = parse_whole(label);
    if (!number) return;
    const bool as_float = label.find_first_of(".+", 1) != std::string_view::npos;
    if (as_float ? labels.slot_of(std::to_string(*number)) >= 0 : spelled_as_float_.contains(*number))
      place.fail("id {} is also written as {}; spell each node one way", excerpt(label),
                 as_float ? "an integer" : "a float");
    if (as_float) spelled_as_float_.insert(*number);
  }

  bool has_stray_separator(std::string_view label) const {
    if (layout_.separator == Separator::Blanks) return label.find_first_of(",;") != std::string_view::npos;
    const size_t last_blank = label.find_last_of(" \t");
    if (last_blank == std::string_view::npos || !is_number(label.substr(last_blank + 1))) return false;
    // "1 0.5" is an id and a weight. So is the "a b 0" of "a b 0,5", if what follows is a number.
    if (is_number(label.substr(0, label.find_first_of(" \t")))) return true;
    return layout_.separator == Separator::Commas && !layout_.has_header && fields_.size() == 2 &&
           std::ranges::count(label, ' ') == 2 && is_number(fields_[1]);
  }

  const Layout& layout_;
  const Columns& columns_ = layout_.columns;
  const Preamble& preamble_;
  const ReadGraphOptions& options_;
  Fields fields_{std::max(columns_.source, columns_.target) + 1};
  EdgeBuilder edges_{columns_.weight.has_value(), preamble_.bipartite};
  WeightParser weights_;
  int64_t rows_ = 0;
  std::array<int64_t, 2> sizes_{};  // Each is the largest id of its end, plus one.
  bool has_node_zero_ = false;
  bool has_tags_ = false;       // A name starts with "#".
  std::optional<Line> tagged_;  // This comment would be an edge if it started with a name.
  std::unordered_set<int64_t> spelled_as_float_;
};

}  // namespace

EdgeList read_edge_list(LineReader& lines, const Head& head, const ReadGraphOptions& options) {
  refuse_other_formats(head, !options.columns.empty());
  const Layout layout = find_layout(head, options);
  const Preamble preamble = read_preamble(head, layout, options);

  EdgeReader reader(layout, preamble, options);
  for (const Line& comment : head.comments) reader.read_comment(comment.text, comment.place);
  for (const Line& row : std::span(head.rows).subspan(layout.first_edge))
    reader.read_row(row.text, row.place);
  for (std::string_view line; lines.next(line);) {
    const LineKind kind = classify(line);
    if (kind == LineKind::Row) reader.read_row(line, lines.place());
    if (kind == LineKind::Comment) reader.read_comment(line, lines.place());
  }
  return std::move(reader).finish(head);
}

}  // namespace tilewright::detail::io
