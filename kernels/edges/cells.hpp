// What a kernel sees of some edges. A message is a function that gives a value for each edge and column:
//
//   template <class T>
//   tl::Tile<T, 2> difference(const Cells& at, In<T> x) {
//     return at.load(x, at.source) - at.load(x, at.target);
//   }
//
// Its parameters after the first are a kernel's. map.hpp and reduce.hpp make kernels of it.
#pragma once

#include "kernels/edges/edge_set.hpp"
#include "kernels/support/spread.hpp"
#include "kernels/support/types.hpp"
#include "kernels/tuning/cpu.hpp"

namespace tilewright::detail {

// A row for each edge of a tile.
struct Rows {
  // `start` gives the pointer to the first element that is wanted of a row.
  template <class Start>
  void prefetch(int count, const Start& start) const {
    if (!prefetched) return;
    tl::if_(*prefetched >= 0,
            [&] { tl::prefetch(start(*prefetched), std::min(count, tuning::cpu::kMostPrefetched)); });
  }

  tl::Tile<int64_t, 1> number;
  // The row of an edge that is to come, where that may be worth a prefetch. It is negative if not.
  std::optional<tl::Scalar<int64_t>> prefetched = {};
};

struct EdgeTile {
  struct Poisoning {
    tl::Tile<bool, 1> is_bad;  // among those that arrive
    tl::Tile<bool, 1> arrives;
  };

  const Rows& operator[](Side side) const { return side == Side::Source ? source : target; }

  // One value of a vector for each edge, as a column.
  template <class T>
  tl::Tile<T, 2> load_one(const In<T>& vector, const Rows& rows) const {
    rows.prefetch(1, [&](const auto& row) { return vector.at(row); });
    return tl::expand_dims(tl::load(vector.at(rows.number), present), 1);
  }

  // The edges whose messages reach the result.
  const tl::Tile<bool, 1>& arrives() const { return poisoning ? poisoning->arrives : present; }

  template <class T>
  tl::Tile<T, 2> poisoned(const tl::Tile<T, 2>& values) const {
    return poisoning ? tl::Tile<T, 2>(tl::where(tl::expand_dims(poisoning->is_bad, 1), kPoison<T>, values))
                     : values;
  }

  tl::Tile<bool, 1> present;  // the edge exists, and both its ends do
  Rows edge;
  Rows source;
  Rows target;
  std::optional<Poisoning> poisoning = {};  // only where bad edges are poisoned
};

// Slice `number` of the columns of rows.hpp's tensors. Grid axis 2 gives the batch.
struct Columns {
  // If it `overlaps`, the last slice ends at the last column, and needs no mask.
  Columns(const tl::Scalar<int64_t>& slice_number, const tl::Scalar<int64_t>& width, int slice,
          bool all_present, bool overlaps = false)
      : count(slice),
        first(overlaps ? tl::Scalar<int64_t>(tl::minimum(slice_number * slice, width - slice))
                       : tl::Scalar<int64_t>(slice_number * slice)),
        number(first + tl::arange(0, slice)),
        present(number < width || all_present || overlaps) {}

  template <class T, class Row, class Column>
  static auto pointers(const tl::View<T>& view, const Row& row, const Column& column) {
    return view.rank() == 2 ? view.at(row, column) : view.at(tl::program_id(2), row, column);
  }

  template <class T>
  tl::Window<T, 2> of(const tl::View<T>& view, const tl::Tile<int64_t, 1>& rows,
                      const tl::Tile<bool, 1>& mask) const {
    return {pointers(view, tl::expand_dims(rows, 1), number), tl::expand_dims(mask, 1) && present};
  }

  int count;
  tl::Scalar<int64_t> first;
  tl::Tile<int64_t, 1> number;
  tl::Tile<bool, 1> present;
};

// [edges, columns]
struct Cells : EdgeTile {
  template <class T>
  tl::Window<T, 2> of(const tl::View<T>& view, const Rows& rows) const {
    return columns.of(view, rows.number, present);
  }

  // Where the messages go.
  template <class T>
  tl::Window<T, 2> destination(const tl::View<T>& view, const Rows& rows) const {
    return columns.of(view, rows.number, arrives());
  }

  template <class T>
  auto load(const tl::View<T>& view, const Rows& rows) const {
    rows.prefetch(columns.count,
                  [&](const auto& row) { return Columns::pointers(view, row, columns.first); });
    return tl::load(of(view, rows));
  }

  Columns columns;
};

// A message with its parameters bound. That of a bad edge is poisoned.
template <class T>
using Message = std::function<tl::Tile<T, 2>(const Cells&)>;

// The body of a kernel that takes the parameters of `engine`, with the first one spread, and then those of
// `message`.
template <class T, class... Own, class... Parameters>
auto compose(void (*engine)(const Message<T>&, Own...),
             tl::Tile<T, 2> (*message)(const Cells&, Parameters...)) {
  return spread([=](Own... own, Parameters... parameters) {
    engine([&](const Cells& at) { return at.poisoned(message(at, parameters...)); }, own...);
  });
}

template <class T, class... Parameters>
T value_type_of(tl::Tile<T, 2> (*message)(const Cells&, Parameters...));

template <auto Function>
using ValueOf = decltype(value_type_of(Function));

}  // namespace tilewright::detail
