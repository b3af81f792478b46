// What the operators work along: edges, each from a source to a target. A scatter's edges lead from the rows
// of its input to its index, and those of an index_select from its index to the rows of its result.
#pragma once

#include "kernels/support/complaint.hpp"

namespace tilewright::detail {

enum class Side : uint8_t { Source, Target };

constexpr Side opposite(Side side) { return side == Side::Source ? Side::Target : Side::Source; }

// The groups from the longest to the shortest. Each chunk of a group but its first is a part.
struct Ranking {
  enum Field : uint8_t { kGroup, kBegin, kSize, kFirstPart, kFields };

  Tensor table;         // i32 [kFields, nodes]
  int64_t long_groups;  // the first ones, which are too long for one lane
  int64_t parts;
  int chunk_bits;
};

// The edges in the order of one of their ends. An end that is out of range counts as node 0. Such an edge is
// marked by the complement of its entry in `others`, or without those in `edges`.
struct Groups {
  Tensor starts;                      // [nodes + 1], in positions
  std::optional<Tensor> edges = {};   // at each position; if absent, the position itself
  std::optional<Tensor> others = {};  // the other end at each position; if absent, the edge itself
  std::optional<Tensor> owners = {};  // the group at each position
  int64_t longest = std::numeric_limits<int64_t>::max();
  std::optional<Ranking> ranking = {};
};

struct End {
  bool is_ranked() const { return groups && groups->ranking; }

  int64_t nodes;
  std::optional<Tensor> index = {};  // without it and without groups, edge e ends at node e
  std::optional<Groups> groups = {};
  // Of the index, or without one of the starts, if those are still to be checked. On a GPU the kernels that
  // follow them do that, which saves a launch and a pass.
  Complaint unchecked = Complaint::None;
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

// The edges in the order of one end's groups, which must have owners.
EdgeSet in_group_order(const EdgeSet& edges, Side side);

// Sorts the edges by one end, and otherwise keeps their order.
Groups sort_edges(const Call& call, EdgeSet& edges, Side side);

// The groups of one end, which are made if it has none, in any order that the mode allows.
const Groups& group_by(const Call& call, EdgeSet& edges, Side side);

// The number of edges at each node, as i64.
Tensor count_degrees(const Call& call, const End& end);

// The group of each of `count` positions: -1 before the first, and the number of groups after the last.
Tensor expand_starts(const Call& call, const Tensor& starts, int64_t count);

}  // namespace tilewright::detail
