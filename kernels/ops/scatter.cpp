#include "kernels/edges/aggregate.hpp"
#include "kernels/support/check_indices.hpp"
#include "kernels/support/rows.hpp"
#include "tilewright/ops/aggregation.hpp"

namespace tilewright {
namespace {

using detail::Call;
using detail::EdgeSet;

// Returns `dim`, counted from the front.
int check_arguments(const Call& call, const Tensor& src, const Tensor& index, int dim) {
  const int axis = call.expect_dim("src", src.shape(), dim);
  call.expect_index_vector({"index", index});
  if (index.size(0) != src.size(axis)) {
    call.reject(ErrorKind::Value, "index has {} entries, but dimension {} of src has size {}", index.size(0),
                axis, src.size(axis));
  }
  return axis;
}

EdgeSet edges_to(const Call& call, const Tensor& index, detail::Limit targets) {
  return {index.size(0), {index.size(0)}, checked_end(call, {"index", index}, targets)};
}

int64_t find_dim_size(const Call& call, const Tensor& index, int rank, const ops::ScatterOptions& options) {
  if (options.dim_size) return *options.dim_size;
  if (options.out && options.out->rank() == rank) return options.out->size(options.dim);
  return count_indexed(call, index, "finding an omitted dim_size");
}

}  // namespace

Tensor ops::scatter(const Tensor& src, const Tensor& index, const ScatterOptions& options) {
  const DType type = detail::result_type(src.dtype(), options.reduce);
  const Call call("scatter", {"src", src}, options.stream, detail::output_of(type));
  call.expect_numbers({"src", src});
  const int dim = check_arguments(call, src, index, options.dim);
  const int64_t size = find_dim_size(call, index, src.rank(), options);
  call.expect_size("dim_size", size);
  const Tensor out = call.output(options.out, type, detail::with_size(src.shape(), dim, size),
                                 {{"src", src}, {"index", index}});
  const EdgeSet edges = edges_to(call, index, {size, "dim_size is {}"});
  return write_rows(call, out, dim, [&](const Tensor& rows) {
    aggregate(detail::Aggregation{call, edges, as_rows(call, src, dim), {}, options.reduce}, rows);
  });
}

Tensor ops::scatter_backward(const Tensor& grad, const Tensor& src, const Tensor& index,
                             const ScatterBackwardOptions& options) {
  const Call call("scatter_backward", {"src", src}, options.stream);
  call.expect_floats({"src", src});
  const int dim = check_arguments(call, src, index, options.dim);
  const int64_t size = grad.size(call.expect_dim("grad", grad.shape(), dim));
  call.expect_like({"grad", grad}, src.dtype(), detail::with_size(src.shape(), dim, size));
  call.expect_like({"result", options.result}, src.dtype(), grad.shape());
  const EdgeSet edges = edges_to(call, index, {size, detail::size_of_dimension(dim, "grad")});
  return write_rows(call, call.result_like(src), dim, [&](const Tensor& rows) {
    aggregate_backward(detail::Aggregation{call, edges, as_rows(call, src, dim), {}, options.reduce},
                       as_rows(call, grad, dim), as_rows(call, options.result, dim), {rows, {}});
  });
}

}  // namespace tilewright
