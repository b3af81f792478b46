// What comments and titles state about a graph, in the forms of the SNAP and KONECT collections.
#include "kernels/io/graph_formats.hpp"

namespace tilewright::detail::io {
namespace {

// Returns the line as pairs of a noun and a count, if it is "Nodes: 4 Edges: 5" or "4 nodes and 5 edges".
Words counts_in(const Line& line) {
  Words words = words_of(line.text);
  std::erase_if(words, [](const std::string& word) {
    return is_one_of(word, "and with of number total graph digraph directed undirected");
  });
  // Prose may stand before labelled counts, but "removed 5 edges" states nothing.
  if (lower_case(line.text).find("edges:") != std::string::npos)
    words.erase(words.begin(), std::ranges::find_if(words, [](const std::string& word) {
                  return is_one_of(word, "nodes vertices edges");
                }));
  for (size_t at = 0; at + 1 < words.size(); at += 2) {
    if (is_number(words[at])) std::swap(words[at], words[at + 1]);
    if (!is_one_of(words[at], "nodes vertices edges") || !parse_whole(words[at + 1]))
      return at >= 4 ? Words(words.begin(), words.begin() + 4) : Words{};
  }
  return words.size() % 2 == 0 || words.size() > 4 ? words : Words{};
}

void read_line(const Line& line, Preamble& preamble) {
  const Words words = words_of(line.text);
  // KONECT writes "% bip unweighted", and then "% EDGES SOURCES TARGETS".
  const std::string first = words.empty() ? "" : words[0];
  preamble.is_konect |= line.text.find('%') <= 1 && words.size() <= 3 && is_one_of(first, "sym asym bip");
  preamble.bipartite |= preamble.is_konect && first == "bip";
  preamble.undirected |= preamble.is_konect && first == "sym";
  // SNAP writes "# Undirected graph: NAME".
  preamble.undirected |= first == "undirected" && (words.size() == 1 || words[1] == "graph");
  if (preamble.undirected && preamble.bipartite)
    line.place.fail("a graph cannot be both undirected and bipartite; drop the option, or pass skip_rows");
  const bool is_konect_size =
      preamble.is_konect && words.size() == 3 && std::ranges::all_of(words, is_number);
  const Words counts =
      is_konect_size ? Words{"edges", words[0], "sources", words[1], "targets", words[2]} : counts_in(line);
  for (size_t at = 0; at + 1 < counts.size(); at += 2) {
    const int64_t count = expect_size(counts[at + 1], counts[at], line.place);
    if (counts[at] == "edges") std::tie(preamble.edges, preamble.edges_place) = std::pair(count, line.place);
    if (is_one_of(counts[at], "nodes vertices sources")) preamble.nodes[kSource] = count;
    if (is_one_of(counts[at], "nodes vertices targets")) preamble.nodes[kTarget] = count;
  }
}

}  // namespace

Preamble read_preamble(const Head& head, const Layout& layout, const ReadGraphOptions& options) {
  Preamble preamble{options.undirected, options.bipartite};
  const int64_t end =
      layout.first_edge < head.rows.size() ? head.rows[layout.first_edge].place.line : INT64_MAX;
  for (const Line& comment : head.comments) {
    if (comment.place.line < end) read_line(comment, preamble);
  }
  for (const Line& title : std::span(head.rows).first(layout.first_edge)) read_line(title, preamble);
  return preamble;
}

}  // namespace tilewright::detail::io
