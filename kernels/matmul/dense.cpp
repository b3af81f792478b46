#include "kernels/matmul/dense.hpp"

#include "kernels/matmul/tiles.hpp"
#include "kernels/primitives/sum_rows.hpp"
#include "kernels/tuning/cpu.hpp"
#include "kernels/tuning/gpu.hpp"

namespace tilewright::detail {
namespace {

template <class T>
void multiply_block(const Tiles& tiles, tl::View<const T> left, tl::View<const T> right,
                    Out<Accumulator<T>> out) {
  tiles.multiply(
      Matrix<const T>::of(left), Matrix<const T>::of(right),
      [&](const auto& /*column*/) { return tl::zeros<Accumulator<T>>(tiles.COLUMNS); },
      Matrix<tl::As<Accumulator<T>>>::of(out), tl::program_id(0) * tiles.run,
      tl::program_id(1) * tiles.COLUMNS);
}

// Split-K: along grid axis 2, each program takes `span` of the rows.
template <class T>
void contract_span(const Tiles& tiles, tl::View<const T> left, tl::View<const T> right,
                   tl::View<Accumulator<T>> shares, tl::Scalar<int64_t> span) {
  auto begin = tl::program_id(2) * span;
  auto end = tl::minimum(begin + span, left.size(0));
  tiles.multiply(
      Matrix<const T>::of(left).rows_between(begin, end).transposed(),
      Matrix<const T>::of(right).rows_between(begin, end),
      [&](const auto& /*column*/) { return tl::zeros<Accumulator<T>>(tiles.COLUMNS); },
      Matrix<Accumulator<T>>::of(shares, shares.at(tl::program_id(2), 0, 0)), tl::program_id(1) * tiles.ROWS,
      tl::program_id(0) * tiles.COLUMNS);
}

}  // namespace

void multiply_matrices(const Call& call, const Tensor& left, const Tensor& right, const Tensor& out,
                       bool allow_tf32) {
  const Kernel& kernel = kernel_for(left.dtype(), []<class T>() -> const Kernel& {
    static const Kernel own{"multiply_matrices", spread(multiply_block<T>)};
    return own;
  });
  const TilePlan plan(call.target(), left.dtype(), {out.size(0), out.size(1), left.size(1)}, allow_tf32);
  plan.launch(call.stream(), kernel, {cdiv(out.size(0), plan.run), cdiv(out.size(1), plan.columns)}, left,
              right, out);
}

void contract_rows(const Call& call, const Tensor& left, const Tensor& right, const Tensor& out,
                   bool allow_tf32) {
  const Kernel& kernel = kernel_for(left.dtype(), []<class T>() -> const Kernel& {
    static const Kernel own{"contract_rows", spread(contract_span<T>)};
    return own;
  });
  const int64_t height = left.size(1);
  const int64_t width = right.size(1);
  const TilePlan plan(call.target(), left.dtype(), {height, width, {}, height}, allow_tf32);
  const Grid tiles{cdiv(width, plan.columns), cdiv(height, plan.rows)};
  const int64_t programs =
      call.target().pick(call.target().scaled(tuning::gpu::kSplitPrograms), tuning::cpu::kSplitPrograms);
  const int64_t span =
      std::clamp(next_power_of_two(left.size(0) * tiles.x * tiles.y / programs), tuning::kShortestSplit,
                 longest_usual_depth(left.dtype(), allow_tf32 && call.on_gpu()));
  const Tensor shares = call.empty(product_type(left.dtype()), {cdiv(left.size(0), span), height, width});
  plan.launch(call.stream(), kernel, {tiles.x, tiles.y, shares.size(0)}, left, right, shares, span);
  sum_rows(call, shares.reshape({shares.size(0), height * width}), out);
}

}  // namespace tilewright::detail
