#include "kernels/edges/reduce_csr.hpp"

namespace tilewright::detail {

using ops::Reduce;

template <class T>
struct Fold {
  T identity() const {
    using Limits = std::numeric_limits<T>;
    if (reduce == Reduce::Min) return Limits::has_infinity ? kInfinity<T> : Limits::max();
    if (reduce == Reduce::Max) return Limits::has_infinity ? -kInfinity<T> : Limits::min();
    return reduce == Reduce::Mul ? 1 : 0;
  }

  template <int Rank>
  tl::Tile<T, Rank> operator()(const tl::Tile<T, Rank>& a, const tl::Tile<T, Rank>& b) const {
    switch (reduce) {
      case Reduce::Min: return tl::minimum(a, b);
      case Reduce::Max: return tl::maximum(a, b);
      case Reduce::Mul: return a * b;
      default: return a + b;
    }
  }

  tl::Tile<T, 1> of_lanes(const tl::Tile<T, 2>& lanes) const {
    switch (reduce) {
      case Reduce::Min: return tl::min(lanes, 0);
      case Reduce::Max: return tl::max(lanes, 0);
      case Reduce::Mul: return tl::reduce(lanes, 0, *this);
      default: return tl::sum(lanes, 0);
    }
  }

  Reduce reduce;
};

template <class T>
void reduce_work_items(const Message<T>& message, const WorkItems& items, Out<T> out, tl::View<T> partials,
                       tl::Constexpr<Reduce> reduce, tl::Constexpr<Writing> writing, tl::Constexpr<int> SLICE,
                       tl::Constexpr<bool> is_even, tl::Constexpr<bool> overlaps) {
  const Fold<T> fold{reduce};
  const Columns columns(tl::program_id(1), out.size(-1), SLICE, is_even, overlaps);
  items.for_each([&](const WorkItem& item) {
    tl::Var totals = tl::full<T>({items.LANES, SLICE}, fold.identity());
    const auto take = [&](const tl::Tile<T, 2>& values, const tl::Tile<bool, 1>& present) {
      totals =
          fold(totals.get(), tl::Tile<T, 2>(tl::where(tl::expand_dims(present, 1), values, fold.identity())));
    };
    items.for_edges(item, [&](const EdgeTile& edges) { take(message({edges, columns}), edges.arrives()); });
    const auto partial = [&](const auto& chunk, const auto& present) {
      return tl::load(columns.of(partials, chunk, present));
    };
    if (reduce == Reduce::Sum || reduce == Reduce::Mean) {
      items.add_partials(item, totals, partial);
    } else {
      items.for_partials(
          item, [&](const auto& chunk, const auto& present) { take(partial(chunk, present), present); });
    }
    auto total = item.total(totals.get(), [&](const auto& lanes) { return fold.of_lanes(lanes); });

    item.finish(
        [&](const auto& chunk, const auto& mask) { tl::store(columns.of(partials, chunk, mask), total); },
        [&](const auto& group, const auto& mask) {
          auto rows = columns.of(out, group, mask);
          auto size = tl::expand_dims(item.group_size, 1);
          if (writing == Writing::Add) {
            tl::store(rows, tl::load(rows, size > 0) + total, size > 0);
          } else if (reduce == Reduce::Mean) {
            tl::store(rows, total / tl::maximum(size, 1));
          } else {
            tl::store(rows, tl::where(size > 0 || reduce == Reduce::Sum || reduce == Reduce::Mul, total, 0));
          }
        });
  });
  items.for_bad_groups(
      [&](const auto& group) { tl::store(columns.of(out, group, tl::full<bool>(1, true)), kPoison<T>); });
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TILEWRIGHT_INSTANTIATE(T)                                                                    \
  template void reduce_work_items(const Message<T>&, const WorkItems&, Out<T>, tl::View<T>,          \
                                  tl::Constexpr<Reduce>, tl::Constexpr<Writing>, tl::Constexpr<int>, \
                                  tl::Constexpr<bool>, tl::Constexpr<bool>);
TILEWRIGHT_INSTANTIATE(float)
TILEWRIGHT_INSTANTIATE(double)
TILEWRIGHT_INSTANTIATE(int64_t)
TILEWRIGHT_INSTANTIATE(uint64_t)
#undef TILEWRIGHT_INSTANTIATE
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace tilewright::detail
