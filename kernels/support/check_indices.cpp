#include "kernels/support/check_indices.hpp"

#include <map>
#include <mutex>

#include "tilewright/kernel.hpp"

namespace tilewright::detail {
namespace {

constexpr int kEntries = 2048;

using Wording = std::array<std::string, 2>;

// A check's text and its kernel's name are fixed in the trace, so each wording has a kernel. They share their
// code.
template <class Body>
const Kernel& worded_kernel(const Call& call, const Wording& wording, Body (*make_body)(const Wording&)) {
  static std::mutex mutex;
  static std::map<std::pair<std::string_view, Wording>, Kernel> kernels;
  const std::lock_guard lock(mutex);
  const auto found = kernels.find({call.name(), wording});
  if (found != kernels.end()) return found->second;
  return kernels.try_emplace({call.name(), wording}, std::string(call.name()), make_body(wording))
      .first->second;
}

std::string out_of_range(std::string_view name, const Limit& limit) {
  return std::string(name).append("[{}] is {}, but ").append(limit.reason);
}

tl::Tile<int64_t, 1> own_entries() { return tl::program_id(0) * kEntries + tl::arange(0, kEntries); }

auto index_checks(const Wording& wording) {
  return [wording](std::optional<Indices> first, tl::Scalar<int64_t> first_limit,
                   std::optional<Indices> second, tl::Scalar<int64_t> second_limit) {
    const auto check = [](const Indices& index, const tl::Scalar<int64_t>& limit, const std::string& text) {
      auto entry = own_entries();
      auto value = tl::load(index(entry));
      tl::check(entry >= index.size(0) || (value >= 0 && value < limit), text, entry, value, limit);
    };
    if (first) check(*first, first_limit, wording[0]);
    if (second) check(*second, second_limit, wording[1]);
  };
}

auto pointer_checks(const Wording& wording) {
  return [wording](Indices ptr, tl::Scalar<int64_t> limit) {
    auto entry = own_entries();
    auto value = tl::load(ptr(entry));
    auto before = tl::load(ptr(entry - 1));
    auto absent = entry >= ptr.size(0);
    tl::check(absent || (value >= 0 && value <= limit), wording[0], entry, value, limit);
    tl::check(absent || value >= before || value < 0 || before > limit, wording[1], entry, value, before);
  };
}

void find_largest(Indices index, tl::Ptr<int64_t> count) {
  auto largest = tl::max(tl::load(index(own_entries()), true, -1));
  tl::atomic_max(count, tl::minimum(largest, std::numeric_limits<int64_t>::max() - 1) + 1, tl::relaxed);
}

}  // namespace

void check_indices(const Call& call, const BoundedIndex& first, const std::optional<BoundedIndex>& second) {
  Wording wording;
  std::array<std::optional<Tensor>, 2> indices;
  int64_t entries = 0;
  for (int n = 0; n < (second ? 2 : 1); ++n) {
    const auto& [index, limit] = n == 0 ? first : *second;
    if (index.tensor == nullptr) continue;
    wording[n] = out_of_range(index.name, limit);
    entries = std::max(entries, indices[n].emplace(*index.tensor).size(0));
  }
  worded_kernel(call, wording, index_checks)
      .launch(call.stream(), cdiv(entries, kEntries), indices[0], first.limit.size, indices[1],
              second ? second->limit.size : 0);
}

void check_pointers(const Call& call, Named ptr, Limit limit) {
  call.expect_index_vector(ptr);
  if (ptr.tensor.numel() == 0)
    call.reject(ErrorKind::Value, "{} is empty, but must have at least one entry", ptr.name);
  const Wording wording{out_of_range(ptr.name, limit), out_of_range(ptr.name, {0, "must not fall from {}"})};
  worded_kernel(call, wording, pointer_checks)
      .launch(call.stream(), cdiv(ptr.tensor.size(0), kEntries), ptr.tensor, limit.size);
}

int64_t count_indexed(const Call& call, const Tensor& index, std::string_view purpose) {
  static const Kernel kernel{"find_largest", find_largest};
  call.expect_not_capturing(purpose);
  const Tensor count = Tensor::zeros<int64_t>({1}, call.stream());
  kernel.launch(call.stream(), cdiv(index.size(0), kEntries), index, count);
  return count.to_vector<int64_t>(call.stream())[0];
}

}  // namespace tilewright::detail
