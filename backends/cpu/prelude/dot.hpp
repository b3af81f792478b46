// Matrix products, as register-blocked micro-kernels.
#pragma once

namespace tw {

// The distances, in elements, between the rows of each tile, and between the columns of the left operand.
template <int TotalRow, int LeftRow, int LeftColumn, int RightRow>
struct Pitches {
  static constexpr int kTotalRow = TotalRow;
  static constexpr int kLeftRow = LeftRow;
  static constexpr int kLeftColumn = LeftColumn;
  static constexpr int kRightRow = RightRow;
};

// A block of the total stays in registers for the whole depth. Its last vector is masked if the columns do
// not fill it. Bytes may be multiplied as floats, which is faster, and exact up to some depth.
template <int Rows, int Columns, int Depth, class Pitch, class Sum, class T>
TW_INLINE void multiply_block(Sum* __restrict__ total, const T* __restrict__ left,
                              const T* __restrict__ right) {
  constexpr int kLanes = HWY_MAX_BYTES / sizeof(T);
  constexpr int kVectors = (Columns + kLanes - 1) / kLanes;
  const Tag<T, kLanes> tag;
  const auto load = []<class Lane>(const Lane* row, int n) TW_INLINE_LAMBDA {
    const Tag<Lane, kLanes> tag;
    const int left_over = Columns - n * kLanes;
    return left_over < kLanes ? hn::LoadN(tag, row + n * kLanes, left_over)
                              : hn::LoadU(tag, row + n * kLanes);
  };
  const auto each = [](auto body) TW_INLINE_LAMBDA {
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 16
      for (int n = 0; n < kVectors; ++n) body(row, n);
    }
  };

  hn::Vec<Tag<T, kLanes>> sums[Rows][kVectors];
  each([&](int row, int n) TW_INLINE_LAMBDA {
    if constexpr (kSame<Sum, T>) {
      sums[row][n] = load(total + row * Pitch::kTotalRow, n);
    } else {
      sums[row][n] = hn::Zero(tag);
    }
  });
#pragma GCC unroll 2
  for (int k = 0; k < Depth; ++k) {
    each([&](int row, int n) TW_INLINE_LAMBDA {
      sums[row][n] = hn::MulAdd(hn::Set(tag, left[row * Pitch::kLeftRow + k * Pitch::kLeftColumn]),
                                load(right + k * Pitch::kRightRow, n), sums[row][n]);
    });
  }
  each([&](int row, int n) TW_INLINE_LAMBDA {
    Sum* const place = total + row * Pitch::kTotalRow + n * kLanes;
    const Tag<Sum, kLanes> totals;
    auto sum = cast<Sum>(Vec<T, kLanes>{sums[row][n]}).raw;
    if constexpr (!kSame<Sum, T>) sum = hn::Add(sum, load(total + row * Pitch::kTotalRow, n));
    const int left_over = Columns - n * kLanes;
    left_over < kLanes ? hn::StoreN(sum, totals, place, left_over) : hn::StoreU(sum, totals, place);
  });
}

// The right operand's panel stays in the first cache, while the rows of the left one pass by.
template <int Rows, int Columns, int Depth, class Pitch, class Sum, class T>
[[gnu::noinline]] void multiply_panel(Sum* total, const T* left, const T* right) {
  // Six rows of sums, a row of the panel and one broadcast element fill the registers. A narrow panel leaves
  // room for more rows.
  constexpr int kBlock = Columns * sizeof(T) <= HWY_MAX_BYTES ? 12 : 6;
  int row = 0;
  for (; row + kBlock <= Rows; row += kBlock)
    multiply_block<kBlock, Columns, Depth, Pitch>(total + row * Pitch::kTotalRow,
                                                  left + row * Pitch::kLeftRow, right);
  if constexpr (Rows % kBlock != 0)
    multiply_block<Rows % kBlock, Columns, Depth, Pitch>(total + row * Pitch::kTotalRow,
                                                         left + row * Pitch::kLeftRow, right);
}

// From [Rows, Columns] with this pitch, to a dense [Columns, Rows].
template <int Rows, int Columns, int Pitch, class T>
[[gnu::noinline]] void transpose(T* __restrict__ to, const T* __restrict__ from) {
  constexpr int kWholeRows = sizeof(T) == 4 ? Rows / 4 * 4 : 0;
  constexpr int kWholeColumns = Columns / 4 * 4;
  const Tag<uint32_t, 4> words;
  const Tag<uint64_t, 2> pairs;
  for (int column = 0; column < kWholeColumns; column += 4) {
    for (int row = 0; row < kWholeRows; row += 4) {
      const auto line = [&](int n) TW_INLINE_LAMBDA {
        return hn::LoadU(words, reinterpret_cast<const uint32_t*>(from + (row + n) * Pitch + column));
      };
      const auto put = [&](int n, auto upper, auto lower) TW_INLINE_LAMBDA {
        auto* const place = reinterpret_cast<uint64_t*>(to + (column + n) * Rows + row);
        hn::StoreU(hn::InterleaveLower(pairs, hn::BitCast(pairs, upper), hn::BitCast(pairs, lower)), pairs,
                   place);
        hn::StoreU(hn::InterleaveUpper(pairs, hn::BitCast(pairs, upper), hn::BitCast(pairs, lower)), pairs,
                   reinterpret_cast<uint64_t*>(to + (column + n + 1) * Rows + row));
      };
      put(0, hn::InterleaveLower(words, line(0), line(1)), hn::InterleaveLower(words, line(2), line(3)));
      put(2, hn::InterleaveUpper(words, line(0), line(1)), hn::InterleaveUpper(words, line(2), line(3)));
    }
  }
  for (int row = 0; row < Rows; ++row) {
    for (int column = row < kWholeRows ? kWholeColumns : 0; column < Columns; ++column)
      to[column * Rows + row] = from[row * Pitch + column];
  }
}

// total += left * right, of [M, K] by [K, N]. A right operand that lies by columns is packed, a panel at a
// time.
template <int M, int N, int K, int LeftRow, int LeftColumn, int RightRow, int RightColumn, class Sum, class T>
TW_INLINE void dot(Sum* total, const T* left, const T* right) {
  constexpr int kRegisters = HWY_MAX_BYTES == 64 || HWY_ARCH_ARM_A64 ? 32 : 16;
  constexpr int kPanel = kRegisters / 8 * HWY_MAX_BYTES / int{sizeof(T)};
  const auto multiply = [&]<int Columns>(int first) TW_INLINE_LAMBDA {
    if constexpr (RightColumn == 1) {
      multiply_panel<M, Columns, K, Pitches<N, LeftRow, LeftColumn, RightRow>>(total + first, left,
                                                                               right + first);
    } else {
      alignas(64) T panel[K * Columns];
      transpose<Columns, K, RightColumn>(panel, right + first * RightColumn);
      multiply_panel<M, Columns, K, Pitches<N, LeftRow, LeftColumn, Columns>>(total + first, left, panel);
    }
  };
  int column = 0;
  if constexpr (N >= kPanel) {
    for (; column + kPanel <= N; column += kPanel) multiply.template operator()<kPanel>(column);
  }
  if constexpr (N % kPanel != 0) multiply.template operator()<N % kPanel>(column);
}

}  // namespace tw
