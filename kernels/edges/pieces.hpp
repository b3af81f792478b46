// How programs share out groups of very different sizes, with no atomics and in a fixed order.
//
// The positions are cut into chunks. A group's own program takes it as far as the end of the first chunk that
// starts within it, which is the whole of most groups. Each further chunk is a part, which a program of an
// earlier launch has reduced. So a chunk holds at most one part, and no list of them is needed.
//
// A Ranking does list the parts, and cuts each group from its own start. Only its long groups have a program
// each. The others go abreast: each lane of a tile has a group to itself, and its neighbours have groups of
// about the same size.
#pragma once

#include "kernels/edges/cells.hpp"
#include "kernels/edges/edge_set.hpp"
#include "tilewright/kernel.hpp"

namespace tilewright::detail {

// Which launch a kernel serves. One that both reads and writes the parts must allow for their changing under
// it, which keeps a GPU from holding copies of a value in several threads. So there each has its own kernel.
enum class Pass : uint8_t { Either, Parts, Groups };

// A group's start and its parts, or one part, or groups abreast.
struct Piece {
  struct Parts {
    Pass pass;
    tl::Scalar<bool> is_one;    // whether the piece is itself a part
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
  void finish(const Write& as_part, const Write& as_groups) const;

  // Each of these has one element, or one for each lane.
  tl::Tile<int64_t, 1> group;
  tl::Tile<int64_t, 1> group_size;
  tl::Tile<bool, 1> exists;

  // The positions of one group. For groups abreast, they count from each one's `begins`.
  tl::Scalar<int64_t> begin;
  tl::Scalar<int64_t> end;
  std::optional<tl::Tile<int64_t, 1>> begins = {};
  std::optional<Parts> parts = {};
};

// The first parameters of a kernel. A tile has LANES edges or parts.
struct Pieces {
  auto fields() const {
    return std::tuple(starts, edges, others, ranks, positions, chunk_bits, per_program, long_groups, is_first,
                      pass, complaint, bad_edges, side, PROBES, LANES, DEPTH, LEAD);
  }

  // For a pass that loads little for each edge, and so can wait for more edges at a time.
  Pieces widened() const {
    return with_tiles(LANES == 1 || ranks ? int{LANES} : std::min(4 * LANES, 32), DEPTH);
  }
  // For one that holds much for each edge, whose registers are better spent on more resident warps.
  Pieces shallow() const { return with_tiles(LANES, 1); }
  Pieces with_tiles(int lanes, int depth) const;

  tl::Scalar<bool> takes_parts() const {
    return pass == Pass::Either ? is_first : tl::Scalar<bool>(pass == Pass::Parts);
  }

  void for_each(const std::function<void(const Piece&)>& body) const;
  // This program's groups whose bounds are bad, if those are poisoned. They have a loop of their own, which
  // leaves the other all its registers.
  void for_bad_groups(const std::function<void(const tl::Tile<int64_t, 1>& group)>& body) const;
  void for_edges(const Piece& piece, const std::function<void(const EdgeTile&)>& body) const;
  void for_parts(const Piece& piece, const std::function<void(const tl::Tile<int64_t, 1>& chunk,
                                                              const tl::Tile<bool, 1>& present)>& body) const;

  // Adds `term(chunk, present)` for the parts. On the CPU one lane takes all, so it adds them up in f64.
  template <class T, int Rank, class Term>
  void add_parts(const Piece& piece, tl::Var<T, Rank>& totals, const Term& term) const {
    const auto add_to = [&](auto& sums) {
      for_parts(piece, [&](const auto& chunk, const auto& present) { sums += term(chunk, present); });
    };
    if (!std::same_as<T, float> || LANES > 1 || pass != Pass::Either || !piece.parts) return add_to(totals);
    tl::if_(piece.parts->first < piece.parts->end, [&] {
      tl::Var wide = tl::cast<double>(totals);
      add_to(wide);
      totals = tl::cast<T>(wide);
    });
  }

  Indices starts;
  std::optional<Indices> edges;
  std::optional<Indices> others;
  std::optional<tl::View<const int32_t>> ranks;  // a Ranking's table
  tl::Scalar<int64_t> positions;
  tl::Scalar<int> chunk_bits;
  tl::Scalar<int> per_program;
  tl::Scalar<int64_t> long_groups;
  tl::Scalar<bool> is_first;  // of the two launches
  tl::Constexpr<Pass> pass;
  tl::Constexpr<Complaint> complaint;  // about the starts, which the launch over the parts then checks
  tl::Constexpr<BadEdges> bad_edges;
  tl::Constexpr<Side> side;
  tl::Constexpr<int> PROBES;  // for each step of a search
  tl::Constexpr<int> LANES;
  tl::Constexpr<int> DEPTH;  // tiles for each turn of a loop, whose loads are then in flight together
  tl::Constexpr<int> LEAD;   // how many positions ahead rows are prefetched, or 0
};

class PiecePlan {
 public:
  // A program has `slice` of the `width` elements of each row.
  PiecePlan(const Call& call, EdgeSet& edges, Side side, int64_t width, int slice);

  // The rows of workspace that the parts need. They hold no more elements than there are edges, or with a
  // Ranking, a row for each 256 of them.
  int64_t chunks() const { return chunks_; }

  // Over the parts, and then over the groups. Grid axes 1 and 2 are the kernel's own.
  template <class... Rest>
  void launch(const Kernel& kernel, int64_t size_y, int64_t size_z, const Rest&... rest) const {
    const Kernel configured = kernel.with({.warps = warps_});
    for (const bool takes_parts : {true, false}) {
      const int per_program = takes_parts ? 1 : groups_per_program_;
      const int64_t programs =
          takes_parts ? chunks_ : long_groups_ + cdiv(groups_.starts.size(0) - 1 - long_groups_, per_program);
      const Pass pass = shares_kernel_ ? Pass::Either : takes_parts ? Pass::Parts : Pass::Groups;
      const auto with_arguments = [&](const auto& use) {
        use(groups_.starts, groups_.edges, groups_.others, ranks_, positions_, chunk_bits_, per_program,
            long_groups_, takes_parts, pass, complaint_, bad_edges_, side_, probes_, lanes_, depth_, lead_,
            rest...);
      };
      // So that a later graph with a hub compiles nothing.
      if (pass == Pass::Parts && programs == 0 && size_y * size_z > 0)
        with_arguments([&](const auto&... all) { configured.compile(stream_, all...); });
      with_arguments([&](const auto&... all) {
        configured.launch(stream_, {programs, size_y, size_z}, all...);
      });
    }
  }

 private:
  void go_by_rank(int slice, int padded);
  void go_by_chunks(const Call& call, EdgeSet& edges, int64_t width, int padded);

  const Stream& stream_;
  const Groups& groups_;
  BadEdges bad_edges_;
  Side side_;
  int64_t positions_;
  bool shares_kernel_;
  std::optional<Tensor> ranks_;
  int64_t long_groups_ = 0;
  int64_t chunks_ = 0;
  int chunk_bits_ = 0;
  int groups_per_program_ = 1;
  Complaint complaint_ = Complaint::None;
  int probes_ = 1;
  int lanes_ = 1;
  int depth_ = 1;
  int lead_ = 0;
  int warps_ = 1;
};

}  // namespace tilewright::detail
