#include "tilewright/ops/ordering.hpp"

#include "kernels/primitives/radix_sort.hpp"
#include "kernels/primitives/scan.hpp"
#include "kernels/support/check_indices.hpp"

namespace tilewright {

Tensor ops::cumsum(const Tensor& input, const CumsumOptions& options) {
  const detail::Call call("cumsum", {"input", input}, options.stream);
  call.expect_vector({"input", input});
  const DType type = is_floating(input.dtype()) ? input.dtype() : DType::I64;
  if (options.out && options.out->dtype() != type)
    call.reject(ErrorKind::Type, "out holds {}, but the sums of {} are {}", options.out->dtype(),
                input.dtype(), type);
  Tensor out = call.output(options.out, type, input.shape(), {{"input", input}});
  detail::prefix_sum(call.stream(), input, out, options.exclusive);
  return out;
}

ops::Sorted ops::sort(const Tensor& keys, const SortOptions& options) {
  const detail::Call call("sort", {"keys", keys}, options.stream, detail::output_of(keys.dtype()));
  call.expect_vector({"keys", keys});
  if (const std::optional<int64_t>& limit = options.key_limit) {
    if (*limit < 0) call.reject(ErrorKind::Value, "key_limit is {}, but cannot be negative", *limit);
    call.expect_index({"with a key_limit, keys", keys});
    check_indices(call, {"keys", keys}, {*limit, "key_limit is {}"});
  }
  return radix_sort(call, keys, options.key_limit, options.descending);
}

}  // namespace tilewright
