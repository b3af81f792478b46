#include "kernels/edges/messages.hpp"
#include "kernels/edges/reduce.hpp"
#include "kernels/edges/softmax.hpp"
#include "kernels/support/check_indices.hpp"
#include "tilewright/ops/attention.hpp"

namespace tilewright {
namespace detail {
namespace {

template <class T>
tl::Tile<T, 2> exponential(const Cells& at, In<T> scores, In<T> peaks) {
  return tl::exp(at.load(scores, at.edge) - softmax_shift(at.load(peaks, at.target)));
}

template <class T>
tl::Tile<T, 2> probability(const Cells& at, In<T> scores, In<T> peaks, In<T> sums) {
  return exponential(at, scores, peaks) * softmax_scale(at.load(sums, at.target));
}

template <class T>
tl::Tile<T, 2> score_gradient(const Cells& at, In<T> grad, In<T> result, In<T> expected) {
  return at.load(result, at.edge) * (at.load(grad, at.edge) - at.load(expected, at.target));
}

template <class T>
tl::Tile<T, 2> normalized(const Cells& at, In<T> values, In<T> sums) {
  return at.load(values, at.edge) * softmax_scale(at.load(sums, at.edge));
}

// From each row to its node.
EdgeSet take_rows(const Call& call, Named rows, const Tensor& index, std::optional<int64_t> num_nodes) {
  call.expect_floats(rows);
  call.expect_rows(rows);
  call.expect_index_vector({"index", index});
  const int64_t count = rows.tensor.size(0);
  if (index.size(0) != count)
    call.reject(ErrorKind::Value, "index has {} entries, but {} has {} rows", index.size(0), rows.name,
                count);
  const int64_t nodes = num_nodes ? *num_nodes : count_indexed(call, index, "finding an omitted num_nodes");
  call.expect_size("num_nodes", nodes);
  return {count, {count}, checked_end(call, {"index", index}, {nodes, "num_nodes is {}"})};
}

}  // namespace
}  // namespace detail

Tensor ops::edge_softmax(const Tensor& src, const Tensor& index, const EdgeSoftmaxOptions& options) {
  using namespace detail;
  const Call call("edge_softmax", {"src", src}, options.stream);
  EdgeSet edges = take_rows(call, {"src", src}, index, options.num_nodes);
  const Tensor out = call.output(options.out, src.dtype(), src.shape(), {{"src", src}, {"index", index}});
  const Tensor scores = as_rows(call, src);
  return write_rows(call, out, 0, [&](const Tensor& rows) {
    with_real(src.dtype(), [&]<class T> {
      const Tensor peaks = reduced<edge_value<T>>(call, edges, Side::Target, Reduce::Max, scores, scores);
      const Tensor sums =
          reduced<exponential<T>>(call, edges, Side::Target, Reduce::Sum, scores, scores, peaks);
      map_edges<probability<T>>(call, edges, rows, scores, peaks, sums);
    });
  });
}

Tensor ops::edge_softmax_backward(const Tensor& grad, const Tensor& result, const Tensor& index,
                                  const EdgeSoftmaxBackwardOptions& options) {
  using namespace detail;
  const Call call("edge_softmax_backward", {"result", result}, options.stream);
  EdgeSet edges = take_rows(call, {"result", result}, index, options.num_nodes);
  call.expect_like({"grad", grad}, result.dtype(), result.shape());
  const Tensor slopes = as_rows(call, grad);
  const Tensor weights = as_rows(call, result);
  return write_rows(call, call.result_like(result), 0, [&](const Tensor& rows) {
    with_real(result.dtype(), [&]<class T> {
      const Tensor expected =
          reduced<edge_product<T>>(call, edges, Side::Target, Reduce::Sum, weights, slopes, weights);
      // Rounded to 16 bits, a group no longer sums to 1, and a gradient that all its rows share would not
      // cancel.
      if (is_half(result.dtype())) {
        map_rows<normalized<T>>(
            call, expected, expected,
            reduced<edge_value<T>>(call, edges, Side::Target, Reduce::Sum, weights, weights));
      }
      map_edges<score_gradient<T>>(call, edges, rows, slopes, weights, expected);
    });
  });
}

}  // namespace tilewright
