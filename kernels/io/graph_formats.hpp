// The steps in which a graph file is read. The head of an edge list yields its columns, a layout and a
// preamble. The rows follow, and the result is checked for signs that the file meant something else.
#pragma once

#include "kernels/io/edge_builder.hpp"
#include "kernels/io/fields.hpp"
#include "kernels/io/lines.hpp"

namespace tilewright::detail::io {

struct Columns {
  size_t source = 0;
  size_t target = 1;
  std::optional<size_t> weight = {};
  bool weight_is_assumed = false;        // Nothing but its place says that this column holds weights.
  std::optional<size_t> direction = {};  // Gephi's "Type" holds "Directed" or "Undirected".
};

// The roles up to Ignored are those of whole names. The next two follow from any word within a name.
enum class Role {
  Source,     // "from", "src_id"
  Target,     // "to", "Target Node"
  Weight,     // "value"
  Node,       // "node1", "user"
  Filler,     // "id", or no name
  Ignored,    // "timestamp"
  Measure,    // "travel_time"
  Attribute,  // "createdAt"
  Unknown,
};

Role role_of(std::string_view name);

// Whether exactly one name is a source's and exactly one a target's.
bool names_both_ends(const Words& names);

// Finds two names that belong together as the ends of an edge: "node1" and "node2", or "head" and "tail".
std::optional<Columns> find_pair(const Words& names);

// Returns the columns that the caller has `chosen`, or else those that the header `names` states.
Columns columns_under(const Words& names, const std::vector<Column>& chosen, const Place& place);

// The top of a file, without its blank lines.
struct Head {
  static constexpr size_t kMostRows = 100;  // These outvote the titles, and show what the names look like.

  std::vector<Line> rows;
  std::vector<Line> comments;
  bool starts_with_edge = false;  // skip_rows has settled a first row that might be something else.
};

struct Layout {
  Separator separator = Separator::Blanks;
  Columns columns;
  size_t width = 2;       // A row has this many fields, with those that are ignored.
  size_t first_edge = 0;  // The rows before this one are titles and the header.
  Line model = {};        // The header, or else the first edge, has settled the columns.
  bool has_header = false;
  size_t margin = 0;  // Without a header, these many columns on the left are empty.
};

// A row is passed over only on evidence that it is no edge. With evidence both ways, this throws.
Layout find_layout(const Head& head, const ReadGraphOptions& options);

// What the options, and the comments and titles above the edges, state about the graph.
struct Preamble {
  bool undirected = false;
  bool bipartite = false;
  bool is_konect = false;          // The KONECT collection counts its nodes from 1.
  std::array<int64_t, 2> nodes{};  // These count the sources and the targets.
  int64_t edges = 0;
  Place edges_place = {};
};

Preamble read_preamble(const Head& head, const Layout& layout, const ReadGraphOptions& options);

// These refuse what would read well as an edge list, but as another graph than the file means.
void refuse_other_formats(const Head& head, bool columns_chosen);
void refuse_cut_short(const EdgeBuilder& edges, int64_t rows, const Preamble& preamble);
void refuse_counts_as_edge(EdgeBuilder& edges, const Line& first);
void refuse_times_as_weights(const std::vector<double>& weights, const Line& model);

// `lines` stands just after the `head`.
EdgeList read_edge_list(LineReader& lines, const Head& head, const ReadGraphOptions& options);

bool is_matrix_market_banner(std::string_view line);
// `banner` is the line last read.
EdgeList read_matrix_market(LineReader& lines, std::string_view banner, const ReadGraphOptions& options);

}  // namespace tilewright::detail::io
