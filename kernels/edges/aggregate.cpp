#include "kernels/edges/aggregate.hpp"

#include "kernels/edges/messages.hpp"
#include "kernels/edges/reduce.hpp"

namespace tilewright::detail {

void aggregate(Aggregation job, const Tensor& out) {
  with_number(job.x.dtype(), [&]<class T> {
    reduce_edges<weighted_source<T>>(job.call, job.edges, Side::Target, job.reduce, out, job.x, job.weights);
  });
}

}  // namespace tilewright::detail
