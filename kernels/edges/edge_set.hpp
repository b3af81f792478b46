// What the operators work along: edges, each from a source to a target. A scatter's edges lead from the rows
// of its input to its index, and those of an index_select from its index to the rows of its result.
#pragma once

#include "kernels/support/index_errors.hpp"
#include "kernels/tuning/methods.hpp"

namespace tilewright::detail {

enum class Side : uint8_t { Source, Target };

constexpr Side opposite(Side side) { return side == Side::Source ? Side::Target : Side::Source; }

// The rows of a CSR, sorted by falling degree. With locality, the short ones are sorted only within windows
// of its order, as in SELL-C-sigma. Each chunk of a row but its first gives a partial result.
struct DegreeOrder {
  enum Field : uint8_t { kGroup, kBegin, kSize, kFirstPartial, kFields };

  Tensor table;         // i32 [kFields, nodes]
  int64_t long_groups;  // the first ones, which are too long for one lane
  int64_t partials;
  int chunk_bits;
  bool is_local;
};

// The edges as a CSR, with a row for the group of edges at each node of one end. An end that is out of range
// counts as node 0. Such an edge is marked by the complement of its entry in `col`, or without those in
// `edges`.
struct Csr {
  Tensor row_ptr;                    // [nodes + 1], in positions
  std::optional<Tensor> edges = {};  // at each position; if absent, the position itself
  std::optional<Tensor> col = {};    // the other end at each position; if absent, the edge itself
  std::optional<Tensor> row = {};    // the group at each position
  int64_t max_degree = std::numeric_limits<int64_t>::max();
  std::optional<DegreeOrder> by_degree = {};
  // On the CPU, a copy with the rows in the order of their locality. That lists the node of each row.
  std::shared_ptr<const Csr> reordered = {};
  std::optional<Tensor> nodes = {};
};

struct End {
  bool is_sorted_by_degree() const { return csr && csr->by_degree; }
  bool is_local() const { return is_sorted_by_degree() && csr->by_degree->is_local; }

  int64_t nodes;
  std::optional<Tensor> index = {};  // without it and without a CSR, edge e ends at node e
  std::optional<Csr> csr = {};
  // Of the index, or without of `row_ptr`, if those are still to be checked. On a GPU the kernels that
  // follow them do that, which saves a launch and a pass.
  ErrorId unchecked = ErrorId::None;
  bool may_be_bad = false;  // a GPU goes on after it has reported a bad entry
};

// What a kernel does with an edge that has an end out of range.
enum class BadEdges : uint8_t {
  None,  // there are none
  Skipped,
  Poisoned,  // its message is NaN; if its destination is bad, node 0 gets a NaN
};

// In a kernel: the node that an end counts as.
inline tl::Tile<int64_t, 1> node_or_first(const tl::Tile<int64_t, 1>& end, const tl::Scalar<int64_t>& nodes) {
  return tl::where(end >= 0 && end < nodes, end, 0);
}

// Ends at the entries of a vector, or at each edge's own number if it is left out.
End checked_end(const Call& call, MaybeNamed index, Limit nodes);
// Ends at the segments that `ptr` bounds.
End checked_segments(const Call& call, Named ptr, Limit edges);

struct EdgeSet {
  // Edge e leads from node e to node e.
  static EdgeSet loops(int64_t count) { return {count, {count}, {count}}; }

  End& operator[](Side side) { return side == Side::Source ? source : target; }
  const End& operator[](Side side) const { return side == Side::Source ? source : target; }

  tuning::EdgeSizes sizes(Side side) const {
    return {count, (*this)[side].nodes, (*this)[opposite(side)].nodes};
  }

  BadEdges bad_edges(const Call& call) const {
    if (!source.may_be_bad && !target.may_be_bad) return BadEdges::None;
    return call.poisons() && !skips_bad_edges ? BadEdges::Poisoned : BadEdges::Skipped;
  }

  int64_t count;
  End source;
  End target;
  std::optional<Tensor> numbers = {};  // of the edges, if they are not in the caller's order
  bool has_gaps = false;  // an end that is out of range is no mistake, but says that the edge is not there
  bool skips_bad_edges = false;  // since what is being computed is no result yet
};

// None of these waits for the device.

// For work that is about to be skipped, or will not check the ends itself.
void launch_pending_checks(const Call& call, EdgeSet& edges);

// The edges in the order of one end's CSR, which must have `row`.
EdgeSet in_csr_order(const EdgeSet& edges, Side side);

// Sorts the edges by one end, and otherwise keeps their order.
Csr sort_edges(const Call& call, EdgeSet& edges, Side side);

// The CSR of one end, which is made if it has none, in any order that the mode allows.
const Csr& csr_of(const Call& call, EdgeSet& edges, Side side);

// The number of edges at each node, as i64.
Tensor count_degrees(const Call& call, const End& end);

// The group of each of `count` positions: -1 before the first, and the number of groups after the last.
Tensor expand_row_ptr(const Call& call, const Tensor& row_ptr, int64_t count);

}  // namespace tilewright::detail
