// A lane walks from one seed. Its random numbers depend on the walk, the step and the trial alone, and no
// float operation here may be fused differently, so every device takes the same walks.
#include "tilewright/ops/random_walk.hpp"
#include "kernels/support/seeds.hpp"

#include "kernels/ops/sorted_rows.hpp"
#include "kernels/support/check_indices.hpp"
#include "kernels/support/own_block.hpp"
#include "kernels/tuning/common.hpp"
#include "tilewright/kernel.hpp"

namespace tilewright {
namespace detail {
namespace {

using Lanes = tl::Tile<int64_t, 1>;
using Mask = tl::Tile<bool, 1>;

using tuning::kWalks;

// Rejections, after which a step counts its edges instead.
constexpr int kTrials = 31;

// Positions in `col`.
struct Span {
  Lanes size() const { return end - begin; }

  Lanes begin;
  Lanes end;
};

Span edges_of(const Indices& rowptr, const Indices& col, const Lanes& node) {
  // A GPU goes on after it has reported a bad entry.
  auto begin = tl::clamp(tl::load(rowptr(node)), 0, col.size(0));
  return {begin, tl::clamp(tl::load(rowptr(node + 1)), begin, col.size(0))};
}

class Draw {
 public:
  Draw(const tl::Scalar<uint64_t>& seed, const Lanes& step, const Lanes& trial)
      : bits_(tl::randint4x(seed, step * (kTrials + 1) + trial)) {}

  // Two independent numbers: from 0 up to `count`, and from 0 up to 1.
  Lanes below(const Lanes& count) const {
    return tl::cast<int64_t>(tl::umulhi(word(0), tl::cast<uint64_t>(count)));
  }
  tl::Tile<double, 1> fraction() const {
    return tl::cast<double>(tl::cast<int64_t>(word(1) >> 11)) * 0x1p-53;
  }

 private:
  tl::Tile<uint64_t, 1> word(size_t n) const {
    return tl::cast<uint64_t>(bits_[2 * n]) << 32 | bits_[2 * n + 1];
  }

  std::array<tl::Tile<uint32_t, 1>, 4> bits_;
};

// The first position in `span` whose node is at least `node`.
Lanes search(const Indices& sorted, const Span& span, const Lanes& node, const Mask& is_wanted) {
  tl::Var low = span.begin;
  tl::Var candidates = tl::where(is_wanted, tl::maximum(span.size(), 0) + 1, 1);
  tl::while_([&] { return tl::any(candidates > 1); },
             [&] {
               auto half = candidates >> 1;
               low += tl::where(tl::load(sorted.at(low + half - 1), half > 0, node) < node, half, 0);
               candidates -= half;
             });
  return low;
}

// A step that depends on the previous node. Its edges lead back, or near, or far.
struct BiasedStep {
  Span run_of(const Lanes& node, const Lanes& from, const Mask& is_wanted) const {
    const Lanes first = search(sorted, {from, edges.end}, node, is_wanted);
    return {first, search(sorted, {first, edges.end}, node + 1, is_wanted)};
  }

  // Calls `body(run)` for the near edges, in rising order. The two lists leap over each other, so the shorter
  // one bounds the work.
  template <class Body>
  void for_near_runs(const Mask& is_wanted, const Body& body) const {
    tl::Var own = edges.begin;
    tl::Var theirs = previous_edges.begin;
    const auto is_left = [&]() -> Mask {
      return is_wanted && own < edges.end && theirs < previous_edges.end;
    };
    tl::while_([&] { return tl::any(is_left()); },
               [&] {
                 const Mask is_active = is_left();
                 const Lanes node = tl::load(sorted.at(theirs), is_active);
                 const Span run = run_of(node, own, is_active);
                 body(Span{run.begin, tl::where(node == previous, run.begin, run.end)});
                 own = run.end;
                 const Mask has_more = is_active && run.end < edges.end;
                 theirs = search(sorted, {theirs + 1, previous_edges.end},
                                 tl::load(sorted.at(run.end), has_more), has_more);
               });
  }

  // Counts the edges of each kind, picks a kind by its weight, and then one of its edges.
  Lanes pick_exactly(const Draw& draw, const Mask& is_wanted) const {
    const Span back = run_of(previous, edges.begin, is_wanted);
    tl::Var near = tl::zeros_like(previous);
    for_near_runs(is_wanted, [&](const Span& run) { near += run.size(); });
    auto far = edges.size() - back.size() - near;
    auto up_to_far = tl::fma(tl::cast<double>(back.size()), back_weight, tl::cast<double>(near));
    auto height = draw.fraction() * tl::fma(tl::cast<double>(far), far_weight, up_to_far);
    const Mask goes_back = height < tl::cast<double>(back.size()) * back_weight;
    const Mask goes_far = height >= up_to_far;
    const Lanes rank = draw.below(tl::where(goes_back, back.size(), tl::where(goes_far, far, near)));

    tl::Var near_left = rank;
    tl::Var near_at = edges.begin;
    tl::Var far_at = edges.begin + rank;  // as if the edges back were not there
    for_near_runs(is_wanted && !goes_back, [&](const Span& run) {
      near_at = tl::where(near_left >= 0 && near_left < run.size(), run.begin + near_left, near_at);
      near_left -= run.size();
      far_at +=
          tl::where(run.begin - tl::where(run.begin >= back.end, back.size(), 0) <= far_at, run.size(), 0);
    });
    auto position = tl::where(goes_far, far_at + tl::where(far_at >= back.begin, back.size(), 0), near_at);
    return tl::load(sorted(position), is_wanted && !goes_back, previous);
  }

  Mask accepts(const Lanes& node, const Draw& draw, const Mask& is_wanted) const {
    auto height = draw.fraction() * tl::maximum(tl::maximum(back_weight, far_weight), 1);
    const Mask depends = is_wanted && node != previous && (height < 1) != (height < far_weight);
    const Lanes position = search(sorted, previous_edges, node, depends);
    auto is_near = tl::load(sorted.at(position), depends && position < previous_edges.end, -1) == node;
    return height < tl::where(node == previous, back_weight, tl::where(is_near, 1, far_weight));
  }

  Indices sorted;
  Span edges;
  Lanes previous;
  Span previous_edges;
  tl::Scalar<double> back_weight;
  tl::Scalar<double> far_weight;
};

// The node at the end of one of `edges`, each as likely as another.
Lanes propose(const Indices& col, const Span& edges, const Draw& draw, const Lanes& without_edges) {
  return tl::load(col.at(edges.begin + draw.below(edges.size())), edges.size() > 0, without_edges);
}

void walk_uniformly(Indices rowptr, Indices col, Indices seeds, Out<int64_t> out,
                    tl::Scalar<uint64_t> rng_seed, std::optional<Indices> rng_offset) {
  auto walker = own_block(kWalks);
  tl::Var node = tl::load(seeds(walker));
  tl::store(out(walker, 0), node);
  for (auto step : tl::range(1, out.size(1))) {
    const Draw draw(whole_seed(rng_seed, rng_offset), walker * out.size(1) + step, tl::zeros_like(walker));
    node = propose(col, edges_of(rowptr, col, node), draw, node);
    tl::store(out(walker, step), node);
  }
}

// A node, and its edges.
struct Place {
  Place(const Lanes& first, const Span& its_edges)
      : node(first), begin(its_edges.begin), end(its_edges.end) {}

  Span edges() const { return {begin, end}; }

  void move(const Mask& moves, const Lanes& to, const Span& its_edges) {
    begin = tl::where(moves, its_edges.begin, begin);
    end = tl::where(moves, its_edges.end, end);
    node = tl::where(moves, to, node);
  }

  tl::Var<int64_t, 1> node;
  tl::Var<int64_t, 1> begin;
  tl::Var<int64_t, 1> end;
};

// In each round every lane has one trial, at whichever step it has reached. So none waits for another's luck.
void walk_with_bias(Indices rowptr, Indices col, Indices sorted, Indices seeds, Out<int64_t> out,
                    tl::Scalar<uint64_t> rng_seed, std::optional<Indices> rng_offset,
                    tl::Scalar<double> back_weight, tl::Scalar<double> far_weight) {
  auto walker = own_block(kWalks);
  const Lanes seed = tl::load(seeds(walker));
  Place here(seed, edges_of(rowptr, col, seed));
  Place previous = here;
  tl::Var step = tl::where(walker < seeds.size(0), 1, out.size(1));
  tl::Var trial = tl::zeros_like(walker);
  tl::store(out(walker, 0), seed);
  const auto one_trial = [&] {
    const BiasedStep biased{sorted, here.edges(), previous.node, previous.edges(), back_weight, far_weight};
    const Draw draw(whole_seed(rng_seed, rng_offset), walker * out.size(1) + step, trial);
    const Mask is_walking = step < out.size(1);
    const Mask has_bias = is_walking && step > 1 && biased.edges.size() > 1;
    const Mask gives_up = trial == kTrials;
    tl::Var next = propose(col, biased.edges, draw, here.node);
    tl::if_(tl::any(gives_up),
            [&] { next = tl::where(gives_up, biased.pick_exactly(draw, gives_up), next); });
    const Mask stays = has_bias && !gives_up && !biased.accepts(next, draw, has_bias);
    trial = tl::where(stays, trial + 1, 0);

    const Mask moves = is_walking && trial == 0;
    tl::store(out(walker, step), next, moves);
    previous.move(moves, here.node, here.edges());
    here.move(moves, next, edges_of(rowptr, col, next));
    step += moves;
  };
  tl::while_([&] { return tl::any(step < out.size(1)); }, one_trial);
}

// Beyond these bounds, a sum of weights could overflow.
double weight_for(const Call& call, std::string_view name, double parameter) {
  if (!(parameter > 0)) call.reject(ErrorKind::Value, "{} is {}, but must be positive", name, parameter);
  return 1 / std::clamp(parameter, 1e-280, 1e280);
}

}  // namespace
}  // namespace detail

Tensor ops::random_walk(const Tensor& rowptr, const Tensor& col, const Tensor& seed, int64_t walk_length,
                        const RandomWalkOptions& options) {
  using namespace detail;
  static const Kernel uniform_kernel = Kernel{"walk_uniformly", walk_uniformly}.with({.warps = 1});
  static const Kernel biased_kernel = Kernel{"walk_with_bias", walk_with_bias}.with({.warps = 1});
  const Call call("random_walk", {"col", col}, options.stream, Output::Integers);
  call.expect_index_vector({"col", col});
  call.expect_index_vector({"seed", seed});
  expect_offset(call, options.rng_offset);
  call.expect_size("walk_length", walk_length);
  const double back_weight = weight_for(call, "p", options.p);
  const double far_weight = weight_for(call, "q", options.q);
  check_pointers(call, {"rowptr", rowptr}, {col.size(0), "col has {} entries"});
  const Limit nodes{rowptr.size(0) - 1, "rowptr has {} nodes"};
  check_indices(call, {"col", col}, nodes);
  check_indices(call, {"seed", seed}, nodes);
  Tensor out = call.output(options.out, std::max(col.dtype(), seed.dtype()), {seed.size(0), walk_length + 1},
                           {{"rowptr", rowptr}, {"col", col}, {"seed", seed}});

  const Grid grid = cdiv(seed.size(0), kWalks);
  const auto [rng_seed, rng_offset] = take_seed(call, options.rng_seed, options.rng_offset);
  if ((back_weight == 1 && far_weight == 1) || walk_length <= 1) {
    uniform_kernel.launch(call.stream(), grid, rowptr, col, seed, out, rng_seed, rng_offset);
  } else {
    biased_kernel.launch(call.stream(), grid, rowptr, col,
                         sort_rows(call, rowptr, col, options.col_is_sorted), seed, out, rng_seed, rng_offset,
                         back_weight, far_weight);
  }
  return out;
}

}  // namespace tilewright
