#include "kernels/edges/aggregate.hpp"

#include "kernels/edges/messages.hpp"
#include "kernels/edges/reduce.hpp"

namespace tilewright::detail {
namespace {

using ops::Reduce;

// An i64 is low + 2^32 * high. The low word has a sign, so the high word of a small number is 0.
tl::Tile<double, 2> word_of(const Cells& at, In<int64_t> x, tl::Constexpr<bool> is_high) {
  auto value = at.load(x, at.source);
  auto low = tl::cast<int32_t>(value);
  return tl::cast<double>(tl::where(is_high, (value >> 32) + (low < 0), low));
}

tl::Tile<double, 2> mean_of_words(const Cells& at, In<double> low, In<double> high, In<double> counts) {
  return (at.load(high, at.edge) * 0x1p32 + at.load(low, at.edge)) /
         tl::maximum(at.load_one(counts, at.edge), 1);
}

// The sum of i64 would wrap, and in f64 large terms that cancel would lose the rest. Their words do neither.
void average_by_words(Aggregation& job, const Tensor& out) {
  const Tensor low = empty_rows(job.call, DType::F64, out, out.size(-2));
  reduce_edges<word_of>(job.call, job.edges, Side::Target, Reduce::Sum, low, job.x, false);
  const Tensor high = reduced<word_of>(job.call, job.edges, Side::Target, Reduce::Sum, out, job.x, true);
  map_rows<mean_of_words>(job.call, out, low, high, count_degrees(job.call, job.edges.target));
}

}  // namespace

void aggregate(Aggregation job, const Tensor& out) {
  const bool averages_integers = job.reduce == Reduce::Mean && !is_floating(job.x.dtype());
  if (averages_integers && job.x.dtype() == DType::I64) return average_by_words(job, out);
  with_number(averages_integers ? DType::F64 : job.x.dtype(), [&]<class T> {
    reduce_edges<weighted_source<T>>(job.call, job.edges, Side::Target, job.reduce, out, job.x, job.weights);
  });
}

}  // namespace tilewright::detail
