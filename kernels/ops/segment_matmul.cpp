#include "kernels/edges/aggregate.hpp"
#include "kernels/matmul/segments.hpp"
#include "kernels/support/check_indices.hpp"
#include "tilewright/ops/matmul.hpp"

namespace tilewright {
namespace {

using detail::Call;

// The segments, which on a GPU are still to be checked.
detail::End check_arguments(const Call& call, const Tensor& inputs, const Tensor& ptr, const Tensor& other) {
  call.expect_floats({"inputs", inputs});
  if (inputs.rank() != 2)
    call.reject(ErrorKind::Value, "inputs has shape {}, but must have shape [rows, K]", inputs.shape());
  if (other.rank() != 3)
    call.reject(ErrorKind::Value, "other has shape {}, but must have shape [groups, K, N]", other.shape());
  expect_pointer_vector(call, {"ptr", ptr});
  if (ptr.size(0) - 1 != other.size(0))
    call.reject(ErrorKind::Value, "ptr bounds {} groups, but other has {}", ptr.size(0) - 1, other.size(0));
  if (other.size(1) != inputs.size(1))
    call.reject(ErrorKind::Value, "inputs has {} columns, but each matrix of other has {} rows",
                inputs.size(1), other.size(1));
  call.expect_like({"other", other}, inputs.dtype(), other.shape());
  return checked_segments(call, {"ptr", ptr}, {inputs.size(0), "inputs has {} rows"});
}

}  // namespace

Tensor ops::segment_matmul(const Tensor& inputs, const Tensor& ptr, const Tensor& other,
                           const SegmentMatmulOptions& options) {
  const Call call("segment_matmul", {"inputs", inputs}, options.stream);
  const detail::End segments = check_arguments(call, inputs, ptr, other);
  call.expect_like({"bias", options.bias}, inputs.dtype(), {other.size(0), other.size(2)});
  Tensor out = call.output(options.out, inputs.dtype(), {inputs.size(0), other.size(2)},
                           {{"inputs", inputs}, {"ptr", ptr}, {"other", other}, {"bias", options.bias}});
  multiply_segments(call, inputs, ptr, segments.unchecked, other, options.bias, out, options.allow_tf32);
  return out;
}

ops::SegmentMatmulGradients ops::segment_matmul_backward(const Tensor& grad, const Tensor& inputs,
                                                         const Tensor& ptr, const Tensor& other,
                                                         const SegmentMatmulBackwardOptions& options) {
  const Call call("segment_matmul_backward", {"inputs", inputs}, options.stream);
  const detail::End segments = check_arguments(call, inputs, ptr, other);
  const int64_t rows = inputs.size(0);
  call.expect_like({"grad", grad}, inputs.dtype(), {rows, other.size(2)});
  const detail::EdgeSet edges{
      rows, {rows}, {.nodes = segments.nodes, .csr = segments.csr, .may_be_bad = call.on_gpu()}};

  SegmentMatmulGradients gradients;
  if (options.needs_inputs) {
    multiply_segments(call, grad, ptr, segments.unchecked, other.transpose(1, 2), {},
                      gradients.inputs.emplace(call.result_like(inputs)), options.allow_tf32);
  }
  if (options.needs_other)
    contract_segments(call, inputs, grad, ptr, gradients.other.emplace(call.result_like(other)),
                      options.allow_tf32);
  if (options.needs_bias) {
    aggregate(detail::Aggregation{call, edges, grad, {}, Reduce::Sum},
              gradients.bias.emplace(call.result(grad.dtype(), {other.size(0), other.size(2)})));
  }
  if (call.on_gpu()) launch_pointer_check(call.stream(), segments.unchecked, ptr, rows, gradients.other);
  return gradients;
}

}  // namespace tilewright
