#include "kernels/support/check_indices.hpp"

#include "kernels/support/own_block.hpp"
#include "kernels/support/strided.hpp"
#include "kernels/tuning/common.hpp"
#include "tilewright/kernel.hpp"

namespace tilewright::detail {
namespace {

constexpr int kEntries = tuning::kCheckBlock;

// Each program that finds a bad entry fills its own share of the result, so the work stays bounded.
void poison_if(const tl::Tile<bool, 1>& is_bad, const Out<float>& result) {
  tl::if_(tl::any(is_bad), [&] {
    tl::Var elements = 1;
    for (int dim = 0; dim < result.rank(); ++dim) elements *= result.size(dim);
    auto share = tl::cdiv(elements, tl::num_programs(0));
    auto begin = tl::minimum(tl::program_id(0) * share, elements - share);
    for (auto first : tl::range(0, share, kEntries)) {
      auto own = first + tl::arange(0, kEntries);
      tl::Var rest = begin + own;
      tl::Var offset = tl::zeros_like(own);
      for (int dim = result.rank() - 1; dim >= 0; --dim) {
        offset += rest % result.size(dim) * result.stride(dim);
        rest /= result.size(dim);
      }
      tl::store(result.data() + offset, kPoison<float>, own < share);
    }
  });
}

using Result = std::optional<Out<float>>;

void index_check(tl::Constexpr<ErrorId> error_id, Indices index, tl::Scalar<int64_t> limit, Result result) {
  if (result) poison_if(are_bad_indices(index, own_block(kEntries), limit), *result);
  expect_indices(error_id, index, own_block(kEntries), limit);
}

void pointer_check(tl::Constexpr<ErrorId> error_id, Indices ptr, tl::Scalar<int64_t> limit, Result result) {
  if (result) poison_if(are_bad_pointers(ptr, own_block(kEntries), limit), *result);
  expect_pointers(error_id, ptr, own_block(kEntries), limit);
}

// With as few dimensions as it can have.
std::optional<Tensor> merged(const std::optional<Tensor>& result) {
  return result && result->numel() > 0 ? std::optional(align(*result, *result).to) : std::nullopt;
}

void find_largest(Indices index, tl::Ptr<int64_t> count) {
  auto largest = tl::max(tl::load(index(own_block(kEntries)), true, -1));
  tl::atomic_max(count, tl::minimum(largest, std::numeric_limits<int64_t>::max() - 1) + 1, tl::relaxed);
}

}  // namespace

void launch_index_check(const Stream& stream, ErrorId error_id, const Tensor& index, int64_t limit,
                        const std::optional<Tensor>& result) {
  static const Kernel kernel{"check_indices", index_check};
  kernel.launch(stream, cdiv(index.size(0), kEntries), error_id, index, limit, merged(result));
}

void launch_pointer_check(const Stream& stream, ErrorId error_id, const Tensor& ptr, int64_t limit,
                          const std::optional<Tensor>& result) {
  static const Kernel kernel{"check_pointers", pointer_check};
  kernel.launch(stream, cdiv(ptr.size(0), kEntries), error_id, ptr, limit, merged(result));
}

void check_indices(const Call& call, Named index, Limit limit) {
  launch_index_check(call.stream(), error_id_of(call, index.name, limit), index.tensor, limit.size);
}

void expect_pointer_vector(const Call& call, Named ptr) {
  call.expect_index_vector(ptr);
  if (ptr.tensor.numel() == 0)
    call.reject(ErrorKind::Value, "{} is empty, but must have at least one entry", ptr.name);
}

void check_pointers(const Call& call, Named ptr, Limit limit) {
  expect_pointer_vector(call, ptr);
  launch_pointer_check(call.stream(), error_id_of(call, ptr.name, limit), ptr.tensor, limit.size);
}

int64_t count_indexed(const Call& call, const Tensor& index, std::string_view purpose) {
  static const Kernel kernel{"find_largest", find_largest};
  call.expect_not_capturing(purpose);
  const Tensor count = Tensor::zeros<int64_t>({1}, call.stream());
  kernel.launch(call.stream(), cdiv(index.size(0), kEntries), index, count);
  if (call.on_gpu()) await_earlier_failure(call.stream(), call.name());
  return count.to_vector<int64_t>(call.stream())[0];
}

}  // namespace tilewright::detail
