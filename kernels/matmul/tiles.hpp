// One program's share of a matrix product: a run of rows, in one block of columns.
#pragma once

#include "kernels/support/call.hpp"
#include "kernels/support/spread.hpp"
#include "kernels/tuning/common.hpp"
#include "tilewright/kernel.hpp"

namespace tilewright::detail {

template <class T>
struct Matrix {
  // The last two dimensions of a view, from `start`.
  static Matrix of(const tl::View<T>& view, const tl::Ptr<T>& start) {
    return {start, view.size(-2), view.size(-1), view.stride(-2), view.stride(-1)};
  }
  static Matrix of(const tl::View<T>& view) { return of(view, view.data()); }

  Matrix rows_between(const tl::Scalar<int64_t>& begin, const tl::Scalar<int64_t>& end) const {
    return {data + begin * row_stride, end - begin, columns, row_stride, column_stride};
  }
  Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }

  tl::Window<T, 2> tile(const tl::Scalar<int64_t>& first_row, const tl::Scalar<int64_t>& first_column,
                        int height, int width) const {
    auto row = tl::expand_dims(first_row + tl::arange(0, height), 1);
    auto column = first_column + tl::arange(0, width);
    return {data + row * row_stride + column * column_stride, row < rows && column < columns};
  }

  tl::Ptr<T> data;
  tl::Scalar<int64_t> rows;
  tl::Scalar<int64_t> columns;
  tl::Scalar<int64_t> row_stride;
  tl::Scalar<int64_t> column_stride;
};

enum class Depth : uint8_t {
  Shallow,  // one tile has all of it, so the right operand is read once for a run of rows
  Usual,
  Long,  // too long for one sum in f32, so the sums of its spans are added up in f64
};

// The greatest depth that is not long. Where the operands have few bits, their rounding hides that of the
// sum.
int64_t longest_usual_depth(DType type, bool allow_tf32);

// The first parameters of a kernel.
struct Tiles {
  auto fields() const { return std::tuple(run, ROWS, COLUMNS, DEPTH, depth, precision, PROBES); }

  // out = a * b + bias, in the run of rows from `first_row`. `bias` gives a value for each of some columns.
  template <class T, class Result, class Bias>
  void multiply(const Matrix<const T>& a, const Matrix<const T>& b, const Bias& bias,
                const Matrix<Result>& out, const tl::Scalar<int64_t>& first_row,
                const tl::Scalar<int64_t>& first_column) const {
    const tl::Tile<Accumulator<T>, 1> offsets = bias(first_column + tl::arange(0, COLUMNS));
    const auto put = [&](const tl::Scalar<int64_t>& row, const auto& sums) {
      tl::store(out.tile(row, first_column, ROWS, COLUMNS), sums + offsets);
    };
    auto end_row = tl::minimum(first_row + run, a.rows);
    if (depth == Depth::Shallow) {
      auto right = tl::load(b.tile(0, first_column, DEPTH, COLUMNS));
      for (auto row : tl::range(first_row, end_row, ROWS))
        put(row, tl::dot(tl::load(a.tile(row, 0, ROWS, DEPTH)), right, precision));
      return;
    }
    const auto sums_between = [&](const tl::Scalar<int64_t>& begin, const tl::Scalar<int64_t>& end) {
      tl::Var sums = tl::zeros<Accumulator<T>>({ROWS, COLUMNS});
      for (auto k : tl::range(begin, end, DEPTH))
        sums = tl::dot(tl::load(a.tile(first_row, k, ROWS, DEPTH)),
                       tl::load(b.tile(k, first_column, DEPTH, COLUMNS)), sums, precision);
      return sums.get();
    };
    if (depth == Depth::Usual) return put(first_row, sums_between(0, a.columns));
    constexpr int kSpan = tuning::kGemmSpan;
    tl::Var totals = tl::zeros<double>({ROWS, COLUMNS});
    for (auto k : tl::range(0, a.columns, kSpan))
      totals += sums_between(k, tl::minimum(k + kSpan, a.columns));
    put(first_row, tl::cast<Accumulator<T>>(totals));
  }

  tl::Scalar<int64_t> run;  // ROWS, unless the product is shallow
  tl::Constexpr<int> ROWS;
  tl::Constexpr<int> COLUMNS;
  tl::Constexpr<int> DEPTH;
  tl::Constexpr<Depth> depth;
  tl::Constexpr<tl::InputPrecision> precision;
  tl::Constexpr<int> PROBES;  // for each step of the search for a program's group
};

// The sizes of a launch's products.
struct ProductSizes {
  int64_t rows;                        // of all together, which changes no tile and so compiles nothing
  int64_t columns;                     // the most
  std::optional<int64_t> depth;        // the most, unless that too is a number of rows
  std::optional<int64_t> height = {};  // the most rows, unless that varies from call to call
  bool is_long = false;                // although the depth is a number of rows
};

struct TilePlan {
  TilePlan(const tuning::Target& target, DType type, const ProductSizes& sizes, bool allow_tf32);

  template <class... Rest>
  void launch(const Stream& stream, const Kernel& kernel, const Grid& grid, const Rest&... rest) const {
    kernel.with(options).launch(stream, grid, run, rows, columns, depth, kind, precision, probes, rest...);
  }

  int64_t count_programs(int64_t height, int64_t width) const {
    const auto pieces = [](uint64_t size, uint64_t step) {
      return (size + step - 1) >> std::countr_zero(step);
    };
    return static_cast<int64_t>(pieces(height, run) * pieces(width, columns));
  }

  int64_t run;  // this and the next three are powers of two
  int rows;
  int columns;
  int depth;
  Depth kind;
  tl::InputPrecision precision;
  int probes;
  LaunchOptions options;

 private:
  void choose_tiles(const tuning::Target& target, DType type, const ProductSizes& sizes);
  bool fits(const tuning::Target& target, DType type) const;  // in a GPU's shared memory
};

// Calls `body.template operator()<T>()` for a floating type, and returns the kernel that it gives.
template <class Body>
const Kernel& kernel_for(DType type, const Body& body) {
  const Kernel* kernel = nullptr;
  visit_dtype(float_types, type, [&]<class T> { kernel = &body.template operator()<T>(); });
  return *kernel;
}

}  // namespace tilewright::detail
