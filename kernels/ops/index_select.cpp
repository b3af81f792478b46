#include "kernels/edges/aggregate.hpp"
#include "kernels/edges/map.hpp"
#include "kernels/support/rows.hpp"
#include "kernels/support/strided.hpp"
#include "tilewright/ops/indexing.hpp"

namespace tilewright {
namespace detail {
namespace {

template <class Bits>
tl::Tile<Bits, 2> source_bits(const Cells& at, tl::View<const Bits> input) {
  return at.load(input, at.source);
}

// Checks the index. A tensor of rank 0 counts as one of shape [1].
struct Selection {
  Selection(const Call& call, const Shape& input_shape, int any_dim, const Tensor& any_index)
      : index(at_least_vector(any_index)),
        dim(call.expect_dim("input", input_shape.empty() ? Shape{1} : input_shape, any_dim)),
        size(input_shape.empty() ? 1 : input_shape[dim]) {
    call.expect_index_vector({"index", index});
    if (input_shape.empty() && index.size(0) != 1)
      call.reject(ErrorKind::Value, "index has {} entries, but an input of shape [] takes one",
                  index.size(0));
    if (!input_shape.empty()) shape = with_size(input_shape, dim, index.size(0));
    selected = checked_end(call, {"index", index}, {size, size_of_dimension(dim, "input")});
  }

  Tensor index;
  int dim;
  int64_t size;
  Shape shape;  // of the result
  End selected{};
};

}  // namespace
}  // namespace detail

Tensor ops::index_select(const Tensor& input, int dim, const Tensor& index,
                         const IndexSelectOptions& options) {
  using namespace detail;
  const Call call("index_select", {"input", input}, options.stream, output_of(input.dtype()));
  const Selection selection(call, input.shape(), dim, index);
  Tensor out = call.output(options.out, input.dtype(), selection.shape, {{"input", input}, {"index", index}});
  const int64_t count = selection.index.size(0);
  EdgeSet edges{count, selection.selected, {count}};
  const Tensor from = as_rows(call, at_least_vector(input), selection.dim);
  write_rows(call, at_least_vector(out), selection.dim, [&](const Tensor& rows) {
    visit_dtype(unsigned_types, as_unsigned(from).dtype(), [&]<class Bits> {
      map_edges<source_bits<Bits>>(call, edges, as_unsigned(rows), as_unsigned(from));
    });
  });
  return out;
}

Tensor ops::index_select_backward(const Tensor& grad, const Shape& input_shape, int dim, const Tensor& index,
                                  const IndexSelectBackwardOptions& options) {
  using namespace detail;
  const Call call("index_select_backward", {"grad", grad}, options.stream);
  call.expect_floats({"grad", grad});
  for (const int64_t size : input_shape) call.expect_size("a size of input_shape", size);
  const Selection selection(call, input_shape, dim, index);
  call.expect_like({"grad", grad}, grad.dtype(), selection.shape);
  Tensor out = call.result(grad.dtype(), input_shape);
  const int64_t count = selection.index.size(0);
  const EdgeSet edges{count, {count}, selection.selected};
  write_rows(call, at_least_vector(out), selection.dim, [&](const Tensor& rows) {
    aggregate({call, edges, as_rows(call, at_least_vector(grad), selection.dim), {}, Reduce::Sum}, rows);
  });
  return out;
}

}  // namespace tilewright
