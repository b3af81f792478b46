#include "kernels/edges/aggregate.hpp"
#include "kernels/support/check_indices.hpp"
#include "kernels/support/rows.hpp"
#include "tilewright/ops/aggregation.hpp"

namespace tilewright {
namespace {

using detail::Aggregation;
using detail::Call;
using detail::EdgeSet;

// From each row to its segment.
EdgeSet take_segments(const Call& call, const Tensor& src, const Tensor& ptr) {
  call.expect_rows({"src", src});
  const int64_t rows = src.size(0);
  return {rows, {rows}, checked_segments(call, {"ptr", ptr}, {rows, "src has {} rows"}), {}, true};
}

}  // namespace

Tensor ops::segment_reduce(const Tensor& src, const Tensor& ptr, const SegmentReduceOptions& options) {
  const DType type = detail::result_type(src.dtype(), options.reduce);
  const Call call("segment_reduce", {"src", src}, options.stream, detail::output_of(type));
  call.expect_numbers({"src", src});
  const EdgeSet edges = take_segments(call, src, ptr);
  const Tensor out = call.output(options.out, type, detail::with_size(src.shape(), 0, edges.target.nodes),
                                 {{"src", src}, {"ptr", ptr}});
  return write_rows(call, out, 0, [&](const Tensor& rows) {
    aggregate(Aggregation{call, edges, as_rows(call, src), {}, options.reduce}, rows);
  });
}

Tensor ops::segment_reduce_backward(const Tensor& grad, const Tensor& src, const Tensor& ptr,
                                    const SegmentReduceBackwardOptions& options) {
  const Call call("segment_reduce_backward", {"src", src}, options.stream);
  call.expect_floats({"src", src});
  EdgeSet edges = take_segments(call, src, ptr);
  call.expect_like({"grad", grad}, src.dtype(), detail::with_size(src.shape(), 0, edges.target.nodes));
  call.expect_like({"result", options.result}, src.dtype(), grad.shape());
  const detail::ErrorId error_id = std::exchange(edges.target.unchecked, detail::ErrorId::None);
  edges.target.index = expand_row_ptr(call, ptr, edges.count);
  Tensor gradient = write_rows(call, call.result_like(src), 0, [&](const Tensor& rows) {
    aggregate_backward(Aggregation{call, edges, as_rows(call, src), {}, options.reduce}, as_rows(call, grad),
                       as_rows(call, options.result), {rows, {}});
  });
  if (call.on_gpu()) launch_pointer_check(call.stream(), error_id, ptr, edges.count, gradient);
  return gradient;
}

}  // namespace tilewright
