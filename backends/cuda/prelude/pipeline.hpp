// Tiles in shared memory, and the asynchronous copies that fill them. backends/cuda/pipeline.hpp has the
// schedule.
#pragma once

namespace tw {

// Where the elements of a staged tile lie. It is cut into panels of `Panel` columns, or is plain if that is
// 0. In each 128 bytes of a panel, the pieces of 16 are permuted as wgmma expects, which also spreads a
// column over all banks.
template <int Rows, int Columns, int Panel>
struct Staged {
  static constexpr int kRows = Rows;
  static constexpr int kColumns = Columns;
  static constexpr int kPanel = Panel;

  template <class T>
  static TW_INLINE uint32_t offset(uint32_t row, uint32_t column) {
    if constexpr (Panel == 0) {
      return row * Columns + column;
    } else {
      constexpr uint32_t kPiece = 16 / sizeof(T);
      const uint32_t permutation = row / (8 * kPiece / Panel) % (Panel / kPiece) * kPiece;
      return column / Panel * (Rows * Panel) + row * Panel + (column % Panel ^ permutation);
    }
  }

  // The same within the slot at `start`, where a register adds constants to a thread's row and column, in
  // bits of their own. Most of that becomes an instruction's immediate offset.
  template <class T>
  static TW_INLINE uint32_t offset(uint32_t start, uint32_t row, uint32_t column, uint32_t more_rows,
                                   uint32_t more_columns) {
    const uint32_t more = offset<T>(more_rows, more_columns);
    const uint32_t permuted = more % Panel / (16 / sizeof(T)) * (16 / sizeof(T));
    return ((start + offset<T>(row, column)) ^ permuted) + (more - permuted);
  }
};

template <int N, class T>
TW_INLINE void start_copy(T* to, const T* from, bool mask = true) {
  copy_async<N * sizeof(T)>(to, from, mask);
}

template <int N, class T>
TW_INLINE void start_copy(T* to, const T* from, const bool* masks) {
  bool is_even = true;
  TW_EACH(n, N) is_even &= masks[n] == masks[0];
  if (is_even) return start_copy<N>(to, from, masks[0]);
  TW_EACH(n, N) to[n] = masks[n] ? from[n] : T();
}

#ifdef TW_HAS_WARPGROUPS

// A slot is full after so many `Arrivals`: one for each tensor copy, and one for each warp if threads copy
// too. A barrier must follow the constructor.
template <int Stages, int Warps, int Arrivals>
class Ring {
 public:
  TW_INLINE explicit Ring(uint64_t* barriers) : barriers_(barriers) {
    if (thread_index() < 2 * Stages)
      mbarrier_init(barriers + thread_index(), thread_index() < Stages ? Arrivals : Warps);
  }

  TW_INLINE uint64_t* full(int slot) const { return barriers_ + slot; }

  TW_INLINE void wait(int slot) {
    mbarrier_wait(full(slot), fills_ >> slot & 1);
    fills_ ^= 1 << slot;
  }

  TW_INLINE void release(int slot) {
    arrive_as_warp(empty(slot));
    releases_ ^= 1 << slot;
  }

  TW_INLINE void acquire(int slot) const { mbarrier_wait(empty(slot), ~releases_ >> slot & 1); }

  TW_INLINE void commit(int slot) const {
    mbarrier_await_copies(full(slot));
    arrive_as_warp(full(slot));
  }

 private:
  TW_INLINE uint64_t* empty(int slot) const { return barriers_ + Stages + slot; }

  static TW_INLINE void arrive_as_warp(uint64_t* mbarrier) {
    regroup_warp();
    if (thread_index() % 32 == 0) mbarrier_arrive(mbarrier);
  }

  uint64_t* barriers_;
  // These have the parity of each slot's count.
  uint32_t fills_ = 0;
  uint32_t releases_ = 0;
};

template <class T>
struct Box {
  const T* base;
  int64_t origin;
  int64_t stride;
  int row_begin;
  int row_end;
  int column_begin;  // at the start of a piece of 16 bytes
  int column_end;
};

// A warp does this for a box that no coordinates can express.
template <class Tile, class T>
TW_INLINE void copy_panel_by_lanes(T* to, const Box<T>& box, int first_column, int columns) {
  constexpr int kPiece = 16 / sizeof(T);
  TW_NO_UNROLL
  for (int n = opaque(thread_index()) % 32 * kPiece; n < Tile::kRows * columns; n += 32 * kPiece) {
    const int row = n / columns;
    const int column = first_column + n % columns;
    const bool exists = row >= box.row_begin && row < box.row_end && column >= box.column_begin;
    copy_part_async(to + Tile::template offset<T>(row, column),
                    box.base + box.origin + row * box.stride + column,
                    exists ? maximum(0, minimum(box.column_end - column, kPiece)) * sizeof(T) : 0);
  }
  commit_group();
  wait_groups<0>();
  fence_async_proxy();
  regroup_warp();
}

// A whole warp calls this. A map has the rows and the columns of one panel. Starting at `extent - end` cuts
// off what lies from `end`, and starting at `-begin` what lies before `begin`. The third coordinate makes up
// for that.
template <class Tile, class T>
TW_INLINE void copy_box(T* to, uint64_t* full, const TensorMap& map, const Box<T>& box) {
  constexpr int kPiece = 16 / sizeof(T);
  constexpr int kRows = Tile::kRows;
  constexpr int kColumns = Tile::kPanel > 0 ? Tile::kPanel : Tile::kColumns;
  constexpr int kPanels = Tile::kColumns / kColumns;
  const bool is_leader = elect_one();
  const int y = box.row_begin > 0 ? -box.row_begin : kRows - box.row_end;
  const uint64_t start = box.origin - y * box.stride + TensorMap::kStepsBack * kPiece;
  // An empty box may be that of a tensor without memory.
  const bool is_expressible = uint64_t(box.stride) < TensorMap::kLongestStride &&
                              start / kPiece - Tile::kColumns < TensorMap::kSteps - 2 * Tile::kColumns &&
                              box.row_begin < box.row_end && box.column_begin < box.column_end &&
                              (box.row_begin == 0 || box.row_end == kRows);
  if (is_expressible && box.column_begin == 0 && box.column_end == Tile::kColumns) {
    if (is_leader) {
      TW_EACH(n, kPanels)
      copy_tensor_async(to + n * kRows * kColumns, map, 0, y, int(start / kPiece) + n * kColumns / kPiece,
                        full);
      mbarrier_arrive_expecting(full, kRows * Tile::kColumns * sizeof(T));
    }
    return;
  }

  int bytes = 0;
  TW_NO_UNROLL
  for (int n = 0; n < kPanels; ++n) {
    const int begin = maximum(0, minimum(box.column_begin - n * kColumns, kColumns));
    const int end = maximum(0, minimum(box.column_end - n * kColumns, kColumns));
    const int x = begin > 0 ? -begin : kColumns - end;
    if (is_expressible && x % kPiece == 0 && (begin == 0 || end == kColumns)) {
      if (is_leader)
        copy_tensor_async(to + n * kRows * kColumns, map, x, y,
                          int(start / kPiece) + (n * kColumns - x) / kPiece, full);
      bytes += kRows * kColumns * sizeof(T);
    } else {
      copy_panel_by_lanes<Tile>(to, box, n * kColumns, kColumns);
    }
  }
  if (is_leader) mbarrier_arrive_expecting(full, bytes);
}

#endif

}  // namespace tw
