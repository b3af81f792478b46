// What generated code includes in place of prelude.hpp if it stages or multiplies tiles.
// backends/cuda/dot_plan.hpp has the layouts.
#pragma once

#include "backends/cuda/prelude/prelude.hpp"
//
#include "backends/cuda/prelude/ptx_dot.hpp"
//
#include "backends/cuda/prelude/pipeline.hpp"

namespace tw {

// Converts two bytes at once. Each goes into the mantissa of a power of two, which is then subtracted. In a
// bf16 only seven bits fit, so the sign goes into what is subtracted.
template <class T>
TW_INLINE void cast_pair(T* to, const int8_t* from) {
  const uint32_t bytes = spread_bytes(from_bits<uint16_t>(pack<2>(from)));
  const uint32_t pair = kSame<T, f16> ? subtract_pairs(T(), bytes ^ 0x64806480, 0x64806480)
                                      : subtract_pairs(T(), and_or(bytes, 0x007f007f, 0x43004300),
                                                       and_or(bytes, 0x00800080, 0x43004300));
  TW_EACH(n, 2) to[n] = from_bits<T>(uint16_t(pair >> 16 * n));
}

// Which way an operand's rows run.
constexpr bool kAlongDepth = true;
constexpr bool kAcrossDepth = false;

// Either operand in shared memory, by its line, which is a row of A or a column of B, and by depth.
template <class T, class Tile, bool AlongDepth>
struct Operand {
  using Element = T;
  static constexpr bool kIsAlongDepth = AlongDepth;
  static constexpr int kLines = AlongDepth ? Tile::kRows : Tile::kColumns;
  static constexpr int kDepth = AlongDepth ? Tile::kColumns : Tile::kRows;
  static constexpr int kPiece = 16 / sizeof(T);

  // Those of the parts that follow one line, which starts a panel or a group of 8 rows.
  struct Descriptors {
    TW_INLINE uint64_t of(uint32_t line, uint32_t depth) const {
      return uint64_t(high) << 32 | (low + offset(line, depth) / kPiece);
    }
    TW_INLINE MatrixA as_a(int /*pair*/, uint32_t line, int depth) const { return {of(line, depth), {}}; }

    uint32_t low;
    uint32_t high;
  };

  static TW_INLINE uint32_t offset(uint32_t line, uint32_t depth) {
    return AlongDepth ? Tile::template offset<T>(line, depth) : Tile::template offset<T>(depth, line);
  }

  TW_INLINE const T* at(uint32_t line, uint32_t depth) const { return data + offset(line, depth); }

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
  TW_INLINE Descriptors describe(uint32_t first_line) const {
    constexpr uint32_t kRowBytes = Tile::kPanel * sizeof(T);
    constexpr uint32_t kSwizzle = kRowBytes == 128 ? 1 : kRowBytes == 64 ? 2 : 3;
    return {uint32_t(opaque(shared_address(at(first_line, 0)) % (1 << 18) / 16 | Tile::kRows * kRowBytes / 16
                                                                                     << 16)),
            8 * kRowBytes / 16 | kSwizzle << 30};
  }

  // For an mma with this as A, of which a thread has several pairs of rows.
  TW_INLINE void take_fragments(uint32_t (&words)[4], int /*pair*/, uint32_t line, int depth) const {
    load_fragments(words, line, depth);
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

// A as a thread's fragments, from its registers for each row.
template <class T, int Rows, int Count>
struct Fragments {
  using Element = T;
  static constexpr bool kIsAlongDepth = true;
  static constexpr int kInAWord = 4 / sizeof(T);
  static constexpr int kSteps = Count / kInAWord / 2;

  TW_INLINE explicit Fragments(const T (&tile)[Rows][Count]) {
    TW_EACH(i, Rows) TW_EACH(n, 2 * kSteps) {
      uint32_t word = from_bits<uint32_t>(pack<kInAWord>(&tile[i][n * kInAWord]));
      if constexpr (kSame<T, float>) word = round_to_tf32(word);
      pin(word);
      words[i / 2][n / 2][n % 2 * 2 + i % 2] = word;
    }
  }

  TW_INLINE void take_fragments(uint32_t (&own)[4], int pair, uint32_t /*line*/, int depth) const {
    TW_EACH(n, 4) own[n] = words[pair][depth / (8 * kInAWord)][n];
  }

  TW_INLINE const Fragments& describe(uint32_t /*first_line*/) const { return *this; }

  TW_INLINE MatrixA as_a(int pair, uint32_t line, int depth) const {
    MatrixA a{};
    take_fragments(a.words, pair, line, depth);
    return a;
  }

  uint32_t words[Rows / 2][kSteps][4];
};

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

constexpr bool kUpright = false;
constexpr bool kTransposed = true;

// A thread's sums, by the rows of A and the columns of B.
template <class Sum, int Rows, int Columns, bool Transposed>
struct Sums {
  static constexpr int kRows = Rows;
  static constexpr int kColumns = Columns;

  TW_INLINE Sum& operator()(int row, int column) const {
    return data[Transposed ? column * Rows + row : row * Columns + column];
  }
  TW_INLINE Sums from(int row, int column) const { return {&(*this)(row, column)}; }

  Sum* data;
};

template <bool Transposed, class Sum, int Outer, int Inner>
TW_INLINE auto sums_of(Sum (&tile)[Outer][Inner]) {
  return Sums < Sum, Transposed ? Inner : Outer, Transposed ? Outer : Inner, Transposed > {&tile[0][0]};
}

template <int RowWarps, int ColumnWarps, class D, class A, class B>
TW_INLINE void multiply_in_warps(D sums, const A& a, B b) {
  const uint32_t warp = uint32_t(thread_index()) / 32;
  const uint32_t first_column = warp / RowWarps % ColumnWarps * 4 * D::kColumns;
  TW_EACH_BY(depth, B::kDepth, 2 * B::kPiece) {
    uint32_t of_a[D::kRows / 2][4];
    TW_EACH(i, D::kRows / 2) a.take_fragments(of_a[i], i, (i * RowWarps + warp % RowWarps) * 16, depth);
    TW_EACH_BY(j, D::kColumns, 4) {
      uint32_t of_b[4];
      b.load_fragments(of_b, first_column + j * 4, depth);
      TW_EACH(i, D::kRows / 2)
      TW_EACH(half, 2)
      multiply_fragments(typename B::Element(), sums.from(2 * i, j + 2 * half), of_a[i], of_b[half],
                         of_b[half + 2]);
    }
  }
}

#ifdef TW_HAS_WARPGROUPS

constexpr bool kAdd = true;
constexpr bool kOverwrite = false;

// The sums may be used once wait_dots has named them.
template <class Wgmma, int RowWarps, int ColumnWarps, bool Adds, class D, class A, class B>
TW_INLINE void multiply_in_warpgroups(D sums, const A& a, B b, uint32_t warp) {
  const auto& rows = a.describe(warp % RowWarps / 4 * 64);
  const auto columns = b.describe(warp / RowWarps % ColumnWarps * 4 * D::kColumns);
  TW_EACH(i, D::kRows) TW_EACH(j, D::kColumns) Adds ? pin(sums(i, j)) : forget(sums(i, j));
  wgmma_fence();
  TW_EACH_BY(depth, B::kDepth, 2 * B::kPiece)
  TW_EACH(i, D::kRows / 2) TW_EACH_BY(j, D::kColumns, Wgmma::kColumns / 4) {
    const MatrixA of_a = rows.as_a(i, i * RowWarps * 16, depth);
    const uint64_t of_b = columns.of(j * 4, depth);
    if (Adds || depth > 0) {
      Wgmma::template start<typename B::Element, true, !A::kIsAlongDepth, !B::kIsAlongDepth>(
          sums.from(2 * i, j), of_a, of_b);
    } else {
      Wgmma::template start<typename B::Element, Adds, !A::kIsAlongDepth, !B::kIsAlongDepth>(
          sums.from(2 * i, j), of_a, of_b);
    }
  }
  wgmma_commit_group();
}

template <int Left, class... Sum, int... Rows, int... Columns>
TW_INLINE void wait_dots(Sum (&... sums)[Rows][Columns]) {
  wgmma_wait_groups<Left>();
  [[maybe_unused]] const auto pin_all = [](auto& tile, int rows, int columns) {
    TW_EACH(i, rows) TW_EACH(j, columns) pin(tile[i][j]);
  };
  (pin_all(sums, Rows, Columns), ...);
}

#endif

}  // namespace tw
