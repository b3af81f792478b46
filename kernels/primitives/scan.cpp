#include "kernels/primitives/scan.hpp"

#include <utility>

#include "kernels/tuning/gpu.hpp"

namespace tilewright::detail {
namespace {

constexpr int kBlock = tuning::kScanBlock;
using tuning::gpu::kMostSummedBlocks;

template <class T>
using Result = std::conditional_t<is_floating(dtype_of<T>), T, int64_t>;
template <class T>
using Total = Accumulator<Result<T>>;

template <class T>
void sum_blocks(tl::View<const T> input, tl::Ptr<Total<T>> sums) {
  auto block = tl::program_id(0);
  tl::store(sums + block, tl::sum(tl::cast<Total<T>>(tl::load(input.tile({block * kBlock}, {kBlock})))));
}

// `totals` holds the sum of each block. If those are many, they are running sums already. An exclusive scan
// writes each sum one place further on.
template <class T>
void scan_blocks(tl::View<const T> input, tl::Ptr<const Total<T>> totals, tl::Scalar<bool> are_running,
                 tl::View<Result<T>> out, tl::Constexpr<bool> exclusive) {
  auto block = tl::program_id(0);
  constexpr auto kZero = Total<T>(-0.0);
  tl::Var start = tl::load(totals + block - 1, block > 0, kZero);
  tl::if_(!are_running && block > 1, [&] {
    auto earlier = tl::arange(0, kMostSummedBlocks);
    start = tl::sum(tl::load(totals + earlier, earlier < block, kZero));
  });
  auto sums = tl::cumsum(tl::cast<Total<T>>(tl::load(input.tile({block * kBlock}, {kBlock})))) + start;
  tl::store(out.tile({block * kBlock + (exclusive ? 1 : 0)}, {kBlock}), sums);
  if (exclusive) tl::store(out.data(), 0, block == 0);
}

template <class T>
void scan(const Stream& stream, const Tensor& input, const Tensor& out, bool exclusive) {
  static const Kernel sum_kernel{"sum_blocks", sum_blocks<T>};
  static const Kernel scan_kernel{"scan_blocks", scan_blocks<T>};
  const int64_t blocks = cdiv(input.size(0), kBlock);
  Tensor totals = Tensor::empty<Total<T>>({blocks > 1 ? blocks : 0}, stream);
  if (blocks > 1) sum_kernel.launch(stream, blocks, input, totals);
  const bool are_many = blocks > (stream.device().kind() == DeviceKind::Cuda ? kMostSummedBlocks : 1);
  if (are_many) {
    const Tensor sums = std::exchange(totals, Tensor::empty<Total<T>>({blocks}, stream));
    scan<Total<T>>(stream, sums, totals, false);
  }
  scan_kernel.launch(stream, blocks, input, totals, are_many, out, exclusive);
}

}  // namespace

void prefix_sum(const Stream& stream, const Tensor& input, const Tensor& out, bool exclusive) {
  visit_dtype(element_types, input.dtype(), [&]<class T> {
    if constexpr (!is_fp8(dtype_of<T>)) scan<T>(stream, input, out, exclusive);
  });
}

Tensor inclusive_sum(const Call& call, const Tensor& input) {
  Tensor sums = call.empty(DType::I64, input.shape());
  prefix_sum(call.stream(), input, sums, false);
  return sums;
}

Tensor exclusive_sum(const Call& call, const Tensor& input) {
  Tensor sums = call.empty(DType::I64, input.shape());
  prefix_sum(call.stream(), input, sums, true);
  return sums;
}

}  // namespace tilewright::detail
