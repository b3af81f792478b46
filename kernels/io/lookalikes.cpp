// Refuses files that would read well as an edge list, but as another graph than they mean.
#include <cmath>
#include <set>

#include "kernels/io/graph_formats.hpp"

namespace tilewright::detail::io {
namespace {

// Whether `value` may be a Unix time since 1980, in seconds down to nanoseconds, or a date such as 20240131.
bool is_like_time(double value) {
  for (const double unit : {1.0, 1e3, 1e6, 1e9}) {
    if (value >= 3e8 * unit && value <= 2.5e9 * unit) return true;
  }
  const double date = value > 1e13 ? value / 1e6 : value;  // A time of day may follow in six digits.
  return date > 1.9e7 && date < 2.1e7 && std::fmod(date, 1e4) > 100 && std::fmod(date, 1e4) < 1232;
}

// METIS writes "NODES EDGES", and then a row with the neighbours of each node.
bool is_metis(const std::vector<Words>& rows) {
  if (rows.size() < 2 || rows[0].size() < 2) return false;
  std::set<size_t> widths;
  int64_t neighbours = 0;
  for (const Words& row : std::span(rows).subspan(1)) {
    if (!std::ranges::all_of(row, [](const std::string& id) { return parse_whole(id) > 0; })) return false;
    widths.insert(row.size());
    neighbours += std::ssize(row);
  }
  const bool has_row_per_node = parse_whole(rows[0][0]) == std::ssize(rows) - 1;
  const bool has_edges_twice = neighbours % 2 == 0 && parse_whole(rows[0][1]) == neighbours / 2;
  if (widths.size() > 1) return widths.size() > 2 || has_row_per_node || has_edges_twice;
  return has_row_per_node && has_edges_twice && !widths.contains(rows[0].size());
}

}  // namespace

void refuse_other_formats(const Head& head, bool columns_chosen) {
  std::vector<Words> rows;
  bool has_problem_line = false;
  for (const Line& row : head.rows) {
    const Words& words = rows.emplace_back(cells_of(row.text, Separator::Blanks));
    if (has_problem_line && words.size() > 2 && is_one_of(words[0], "e a n") && is_number(words[1]))
      row.place.fail("this is a DIMACS file, which is not read; convert it to an edge list");
    has_problem_line |= words.size() == 4 && words[0] == "p" && is_number(words[2]);
  }
  if (!columns_chosen && is_metis(rows))
    head.rows[0].place.fail("this looks like a METIS file, which is not read; convert it to an edge list");
}

void refuse_cut_short(const EdgeBuilder& edges, int64_t rows, const Preamble& preamble) {
  if (rows == preamble.edges || edges.size() == preamble.edges || rows >= 2 * preamble.edges) return;
  // A file that lists each edge in both directions has twice the rows, less its self loops. It is no such
  // file if it joins more pairs of nodes than it declares.
  int64_t loops = 0;
  std::set<std::pair<int64_t, int64_t>> pairs;
  for (int64_t edge = 0; edge < edges.size(); ++edge) {
    loops += edges.ends[kSource][edge] == edges.ends[kTarget][edge] ? 1 : 0;
    pairs.insert(std::minmax(edges.ends[kSource][edge], edges.ends[kTarget][edge]));
  }
  // An undirected graph may also count both directions, and list one.
  if (preamble.undirected && 2 * rows - loops == preamble.edges) return;
  if ((rows > preamble.edges && rows + loops >= 2 * preamble.edges) || std::ssize(pairs) > preamble.edges)
    return;
  preamble.edges_place.fail(
      "the file is cut short: this line declares {} edges, but {} rows follow{}; pass skip_rows={} if that "
      "is meant",
      preamble.edges, rows, rows > preamble.edges ? ", too few for both directions" : "",
      preamble.edges_place.line);
}

void refuse_counts_as_edge(EdgeBuilder& edges, const Line& first) {
  const Words words = cells_of(first.text);
  if (words.size() > 3) return;
  std::array<int64_t, 3> counts{-1, -1, -1};
  std::ranges::transform(words, counts.begin(),
                         [](const auto& word) { return parse_whole(word).value_or(-1); });
  const int64_t below = edges.size() - 1;
  // Whether the edges below the first are among this many nodes, whose ids start at `least` or above.
  const auto are_among = [&](int64_t nodes, int64_t least = -1) {
    std::set<int64_t> ids;
    for (const End end : {kSource, kTarget}) {
      const Words& labels = edges.table(end).labels;
      for (const int64_t node : std::span(edges.ends[end]).subspan(1))
        ids.insert(labels.empty() ? node : parse_whole(labels[node]).value_or(-1));
    }
    const bool within = *ids.begin() >= least && *ids.rbegin() <= nodes;
    return std::ssize(ids) <= nodes && (within || (least < 0 && std::ssize(ids) == nodes));
  };
  const bool is_long = below >= 8;  // In a shorter file, the rarer forms fit by chance.
  const bool is_size_line = counts[2] == below && are_among(std::max(counts[0], counts[1]), is_long ? 0 : 1);
  const bool counts_edges = is_long ? counts[1] == below || (below % 2 == 0 && counts[1] == below / 2)
                                    : counts[1] == below && words.size() == 2;
  const bool are_counts =
      (counts_edges && are_among(counts[0])) || (is_long && counts[0] == below && are_among(counts[1]));
  if (!is_size_line && !are_counts) return;
  first.place.fail(
      is_size_line ? "{} may be an edge or a MatrixMarket size line; put the %%MatrixMarket banner above it, "
                     "or pass skip_rows=0 for an edge"
                   : "{} may be an edge or the counts of nodes and edges; pass skip_rows=0 for an edge, or "
                     "skip_rows={} for counts above a row per edge (METIS adjacency lists are not read)",
      excerpt(first.text), first.place.line);
}

void refuse_times_as_weights(const std::vector<double>& weights, const Line& model) {
  const auto is_year = [](double year) { return year >= 1900 && year <= 2040 && year == std::trunc(year); };
  const bool vary = std::ranges::adjacent_find(weights, std::not_equal_to{}) != weights.end();
  // Real logs have a few times that are missing or wrong.
  const bool are_times = 2 * std::ranges::count_if(weights, is_like_time) > std::ssize(weights);
  if (!are_times && !(vary && std::ranges::all_of(weights, is_year))) return;
  model.place.fail("the last column of {} may hold times or weights; choose with columns: 0,1 or 0,1,2",
                   excerpt(model.text));
}

}  // namespace tilewright::detail::io
