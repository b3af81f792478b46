// What generated code includes in place of prelude.hpp if it multiplies tiles. backends/cuda/dot_plan.hpp has
// the layouts.
#pragma once

#include "backends/cuda/prelude/prelude.hpp"
//
#include "backends/cuda/prelude/ptx_dot.hpp"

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

  template <class T>
  static TW_INLINE uint32_t offset(uint32_t row_major) {
    return offset<T>(row_major / Columns, row_major % Columns);
  }
};

// Which way an operand's rows run.
constexpr bool kAlongDepth = true;
constexpr bool kAcrossDepth = false;

// Either operand, by its line, which is a row of the left one or a column of the right one, and by depth.
template <class T, class Tile, bool AlongDepth>
struct Operand {
  using Element = T;
  static constexpr bool kIsAlongDepth = AlongDepth;
  static constexpr int kLines = AlongDepth ? Tile::kRows : Tile::kColumns;
  static constexpr int kDepth = AlongDepth ? Tile::kColumns : Tile::kRows;
  static constexpr int kPiece = 16 / sizeof(T);

  TW_INLINE const T* at(uint32_t line, uint32_t depth) const {
    return data +
           (AlongDepth ? Tile::template offset<T>(line, depth) : Tile::template offset<T>(depth, line));
  }

  // A warp's fragments of 16 lines and 32 bytes of depth: the first 8 lines, the other 8, and both again
  // further on.
  TW_INLINE void load_fragments(uint32_t (&words)[4], uint32_t line, uint32_t depth) const {
    const uint32_t lane = uint32_t(thread_index()) % 32;
    if constexpr (AlongDepth) {
      load_matrices<false>(words, at(line + lane % 16, depth + lane / 16 * kPiece));
    } else if constexpr (sizeof(T) == 2) {
      load_matrices<true>(words, at(line + (lane & 8), depth + lane / 16 * 8 + lane % 8));
    } else {
      TW_EACH(n, 4) words[n] = raw(*at(line + n % 2 * 8 + lane / 4, depth + n / 2 * 4 + lane % 4));
    }
    if constexpr (kSame<T, float>) TW_EACH(n, 4) words[n] = round_to_tf32(words[n]);
  }

  // For a warpgroup: the address, the distances between panels and between groups of 8 rows, and the swizzle.
  TW_INLINE uint64_t describe(uint32_t line, uint32_t depth) const {
    constexpr uint64_t kRowBytes = Tile::kPanel * sizeof(T);
    constexpr uint64_t kSwizzle = kRowBytes == 128 ? 1 : kRowBytes == 64 ? 2 : 3;
    constexpr uint64_t kFields =
        Tile::kRows * kRowBytes / 16 << 16 | 8 * kRowBytes / 16 << 32 | kSwizzle << 62;
    return kFields | (shared_address(data) % (1 << 18) / 16 + uint32_t(at(line, depth) - data) / kPiece);
  }

  // A thread's values of `kPiece` steps of depth. It has `Vector` neighbouring lines in each round of
  // `Threads` threads.
  template <int Threads, int Vector, int Lines>
  TW_INLINE void load_lines(T (&values)[kPiece][Lines], uint32_t thread, uint32_t depth) const {
    const auto line = [=](int n) {
      const uint32_t own = n / Vector * (Threads * Vector) + thread * Vector + n % Vector;
      return Threads * Lines > kLines && own >= kLines ? 0 : own;
    };
    if constexpr (AlongDepth) {
      TW_EACH(n, Lines) {
        const Packet<T, kPiece> piece = load_packet<kPiece>(at(line(n), depth));
        TW_EACH(k, kPiece) values[k][n] = piece.elements[k];
      }
    } else {
      TW_EACH(k, kPiece) TW_EACH_BY(n, Lines, Vector) load<Vector>(&values[k][n], at(line(n), depth + k));
    }
  }

  const T* data;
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

template <int RowThreads, int RowVector, int ColumnThreads, int ColumnVector, class T, int Rows, int Columns,
          class Left, class Right>
TW_INLINE void multiply_in_threads(T (&sums)[Rows][Columns], Left left, Right right) {
  // So many steps are unrolled that the loop still fits in the instruction cache.
  constexpr int kPiece = Left::kPiece;
  constexpr int kUnrolled = Left::kDepth % (8 * kPiece) == 0 && Rows * Columns <= 64 ? 8
                            : Left::kDepth % (4 * kPiece) == 0                       ? 4
                                                                                     : 1;
  const uint32_t thread = thread_index();
  TW_NO_UNROLL
  for (uint32_t round = 0; round < Left::kDepth / (kUnrolled * kPiece); ++round) {
    TW_EACH(step, kUnrolled) {
      T a[kPiece][Rows];
      T b[kPiece][Columns];
      const uint32_t depth = (round * kUnrolled + step) * kPiece;
      left.template load_lines<RowThreads, RowVector>(a, thread / ColumnThreads % RowThreads, depth);
      right.template load_lines<ColumnThreads, ColumnVector>(b, thread % ColumnThreads, depth);
      TW_EACH(k, kPiece) TW_EACH(i, Rows) TW_EACH(j, Columns) sums[i][j] = fma(a[k][i], b[k][j], sums[i][j]);
    }
  }
}

// Of a thread's register, where `Warps` share the rows, and `thread` counts groups of four.
template <int Warps>
TW_INLINE int fragment_row(int slot, uint32_t thread) {
  return slot / 2 * 16 * Warps + thread / 8 * 16 + slot % 2 * 8 + thread % 8;
}

template <int Warps, class Sum, int Rows, int Columns, class Left, class Right>
TW_INLINE void multiply_in_warps(Sum (&sums)[Rows][Columns], Left left, Right right) {
  const uint32_t warp = uint32_t(thread_index()) / 32 % Warps;
  TW_EACH_BY(depth, Left::kDepth, 2 * Left::kPiece) {
    uint32_t a[Rows / 2][4];
    TW_EACH(i, Rows / 2) left.load_fragments(a[i], (i * Warps + warp) * 16, depth);
    TW_EACH_BY(j, Columns, 4) {
      uint32_t b[4];
      right.load_fragments(b, j * 4, depth);
      TW_EACH(i, Rows / 2) TW_EACH(half, 2) {
        multiply_fragments(typename Left::Element(), &sums[2 * i][j + 2 * half],
                           &sums[2 * i + 1][j + 2 * half], a[i], b[half], b[half + 2]);
      }
    }
  }
}

// The sums may be used once wait_dots has named them.
template <int Warps, int Rows, int Columns, class Left, class Right>
TW_INLINE void multiply_in_warpgroups(float (&sums)[Rows][Columns], Left left, Right right) {
#ifdef TW_HAS_WARPGROUPS
  constexpr int kWidth = Columns % 64 == 0   ? 256
                         : Columns % 32 == 0 ? 128
                                             : 64;  // a thread has a quarter of those
  const uint32_t group = known_uniform(uint32_t(thread_index()) / 128 % (Warps / 4));
  TW_EACH(i, Rows) TW_EACH(j, Columns) pin(sums[i][j]);
  wgmma_fence();
  TW_EACH_BY(depth, Left::kDepth, 16) TW_EACH(i, Rows / 2) TW_EACH_BY(j, Columns, kWidth / 4) {
    multiply_described<typename Left::Element, kWidth, !Left::kIsAlongDepth, !Right::kIsAlongDepth>(
        &sums[2 * i][j], &sums[2 * i + 1][j], left.describe(i * Warps * 16 + group * 64, depth),
        right.describe(j * 4, depth));
  }
  wgmma_commit_group();
#else
  multiply_in_warps<Warps>(sums, left, right);
#endif
}

template <int Left, int... Rows, int... Columns>
TW_INLINE void wait_dots([[maybe_unused]] float (&... sums)[Rows][Columns]) {
#ifdef TW_HAS_WARPGROUPS
  wgmma_wait_groups<Left>();
  [[maybe_unused]] const auto pin_all = [](auto& tile, int rows, int columns) {
    TW_EACH(i, rows) TW_EACH(j, columns) pin(tile[i][j]);
  };
  (pin_all(sums, Rows, Columns), ...);
#endif
}

TW_INLINE void publish_operands() {
#ifdef TW_HAS_WARPGROUPS
  publish_to_warpgroups();
#endif
}

}  // namespace tw
