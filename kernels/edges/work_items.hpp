// Load balancing over a CSR: how programs share out rows of very different degrees, with no atomics and in a
// fixed order. A row is the group of edges at one node.
//
// The positions are cut into chunks. A group's own work item takes it as far as the end of the first chunk
// that starts within it, which is the whole of most groups. Each further chunk gives a partial result, in a
// work item of an earlier launch. So a chunk holds at most one partial result, and no list of them is needed.
//
// A DegreeOrder does list the partial results, and cuts each group from its own start. Only its long groups
// have a program each. The others take a row per lane: each lane of a tile has a group to itself, and its
// neighbours have groups of about the same degree.
#pragma once

#include "kernels/edges/cells.hpp"
#include "kernels/edges/edge_set.hpp"
#include "kernels/tuning/tiles.hpp"
#include "tilewright/kernel.hpp"

namespace tilewright::detail {

// Which launch a kernel serves. One that both reads and writes the partial results must allow for their
// changing under it, which keeps a GPU from holding copies of a value in several threads. So there each has
// its own kernel.
enum class Pass : uint8_t { Either, Partials, Rows };

// A group's first chunk and its partial results, or one further chunk, or a row per lane.
struct WorkItem {
  struct Partials {
    Pass pass;
    tl::Scalar<bool> is_one;    // whether the item gives a partial result
    tl::Scalar<int64_t> own;    // its chunk, if so
    tl::Scalar<int64_t> first;  // the chunks that it takes, if not
    tl::Scalar<int64_t> end;
  };

  // A row for each group, from one for each lane. `reduce` is as in `[](auto x) { return tl::sum(x, 0); }`.
  template <class T, int Rank, class Reduce>
  tl::Tile<T, Rank> total(const tl::Tile<T, Rank>& lanes, const Reduce& reduce) const {
    if (lanes.shape()[0] == group.shape()[0]) return lanes;
    return tl::expand_dims(reduce(lanes), 0);
  }

  template <class T, int Rank>
  tl::Tile<T, Rank> sum(const tl::Tile<T, Rank>& lanes) const {
    return total(lanes, [](const auto& x) { return tl::sum(x, 0); });
  }

  // Calls one of the two, with the rows to write.
  using Write = std::function<void(const tl::Tile<int64_t, 1>& rows, const tl::Tile<bool, 1>& mask)>;
  void finish(const Write& as_partial, const Write& as_groups) const;

  // Each of these has one element, or one for each lane.
  tl::Tile<int64_t, 1> group;
  tl::Tile<int64_t, 1> group_size;
  tl::Tile<bool, 1> exists;

  // The positions of one group. With a row per lane, they count from each one's `begins`.
  tl::Scalar<int64_t> begin;
  tl::Scalar<int64_t> end;
  std::optional<tl::Tile<int64_t, 1>> begins = {};
  std::optional<Partials> partials = {};
};

// The first parameters of a kernel. A tile has LANES edges or partial results.
struct WorkItems {
  auto fields() const {
    return std::tuple(row_ptr, edges, col, nodes, by_degree, positions, chunk_bits, per_program, long_groups,
                      is_first, prefetches, pass, error_id, bad_edges, side, PROBES, LANES, DEPTH, LEAD);
  }

  // For a pass that loads little for each edge, and so can wait for more edges at a time.
  WorkItems widened() const {
    return with_tiles(LANES == 1 || by_degree ? int{LANES} : std::min(4 * LANES, 32), DEPTH);
  }
  // For one that holds much for each edge, whose registers are better spent on more resident warps.
  WorkItems shallow() const { return with_tiles(LANES, 1); }
  WorkItems with_tiles(int lanes, int depth) const;

  tl::Scalar<bool> takes_partials() const {
    return pass == Pass::Either ? is_first : tl::Scalar<bool>(pass == Pass::Partials);
  }

  void for_each(const std::function<void(const WorkItem&)>& body) const;
  // This program's groups whose bounds are bad, if those are poisoned. They have a loop of their own, which
  // leaves the other all its registers.
  void for_bad_groups(const std::function<void(const tl::Tile<int64_t, 1>& group)>& body) const;
  void for_edges(const WorkItem& item, const std::function<void(const EdgeTile&)>& body) const;
  void for_partials(const WorkItem& item,
                    const std::function<void(const tl::Tile<int64_t, 1>& chunk,
                                             const tl::Tile<bool, 1>& present)>& body) const;

  // Adds `term(chunk, present)` for the partial results. On the CPU one lane takes all, so it adds them up in
  // f64.
  template <class T, int Rank, class Term>
  void add_partials(const WorkItem& item, tl::Var<T, Rank>& totals, const Term& term) const {
    const auto add_to = [&](auto& sums) {
      for_partials(item, [&](const auto& chunk, const auto& present) { sums += term(chunk, present); });
    };
    if (!std::same_as<T, float> || LANES > 1 || pass != Pass::Either || !item.partials) return add_to(totals);
    tl::if_(item.partials->first < item.partials->end, [&] {
      tl::Var wide = tl::cast<double>(totals);
      add_to(wide);
      totals = tl::cast<T>(wide);
    });
  }

  Indices row_ptr;
  std::optional<Indices> edges;
  std::optional<Indices> col;
  std::optional<Indices> nodes;                      // of the rows, if those are reordered
  std::optional<tl::View<const int32_t>> by_degree;  // a DegreeOrder's table
  tl::Scalar<int64_t> positions;
  tl::Scalar<int> chunk_bits;
  tl::Scalar<int> per_program;
  tl::Scalar<int64_t> long_groups;
  tl::Scalar<bool> is_first;  // of the two launches
  tl::Scalar<bool> prefetches;
  tl::Constexpr<Pass> pass;
  tl::Constexpr<ErrorId> error_id;  // about `row_ptr`, which the launch over the partial results then checks
  tl::Constexpr<BadEdges> bad_edges;
  tl::Constexpr<Side> side;
  tl::Constexpr<int> PROBES;  // for each step of a search
  tl::Constexpr<int> LANES;
  tl::Constexpr<int> DEPTH;  // tiles for each iteration of a loop, whose loads are then in flight together
  tl::Constexpr<int> LEAD;   // how many positions ahead rows are prefetched, or 0
};

class WorkPlan {
 public:
  // A program has `slice` of the elements of each row.
  WorkPlan(const Call& call, EdgeSet& edges, Side side, const tuning::Gathering& gathering, int slice);

  // The rows of workspace that the partial results need. They hold no more elements than there are edges, or
  // with a DegreeOrder, a row for each 256 of them.
  int64_t chunks() const { return chunks_; }

  // Over the partial results, and then over the groups. Grid axes 1 and 2 are the kernel's own.
  template <class... Rest>
  void launch(const Kernel& kernel, int64_t size_y, int64_t size_z, const Rest&... rest) const {
    const Kernel configured = kernel.with({.warps = schedule_.warps, .occupancy = schedule_.occupancy});
    for (const bool takes_partials : {true, false}) {
      const int per_program = takes_partials ? 1 : schedule_.rows_of_a_program;
      const int64_t programs =
          takes_partials ? chunks_
                         : long_groups_ + cdiv(csr_.row_ptr.size(0) - 1 - long_groups_, per_program);
      const Pass pass = shares_kernel_ ? Pass::Either : takes_partials ? Pass::Partials : Pass::Rows;
      const auto with_arguments = [&](const auto& use) {
        use(csr_.row_ptr, csr_.edges, csr_.col, csr_.nodes, by_degree_, positions_, chunk_bits_, per_program,
            long_groups_, takes_partials, prefetches_, pass, error_id_, bad_edges_, side_, schedule_.probes,
            schedule_.lanes, schedule_.depth, schedule_.lead, rest...);
      };
      // So that a later graph with a hub compiles nothing.
      if (pass == Pass::Partials && programs == 0 && size_y * size_z > 0)
        with_arguments([&](const auto&... all) { configured.compile(stream_, all...); });
      with_arguments([&](const auto&... all) {
        configured.launch(stream_, {programs, size_y, size_z}, all...);
      });
    }
  }

 private:
  const Stream& stream_;
  const Csr& csr_;
  BadEdges bad_edges_;
  Side side_;
  int64_t positions_;
  bool shares_kernel_;
  bool prefetches_ = false;
  std::optional<Tensor> by_degree_;
  int64_t long_groups_ = 0;
  int64_t chunks_ = 0;
  int chunk_bits_ = 0;
  ErrorId error_id_ = ErrorId::None;
  tuning::CsrSchedule schedule_;
};

}  // namespace tilewright::detail
