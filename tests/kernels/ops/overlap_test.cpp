#include "kernels/support/overlap.hpp"

#include <set>

#include "tests/support/devices.hpp"

namespace tilewright::testing {
namespace {

std::multiset<int64_t> bytes_of(const Tensor& tensor) {
  std::multiset<int64_t> bytes;
  const int width = size_of(tensor.dtype());
  for (int64_t n = 0; n < tensor.numel() * width; ++n) {
    int64_t address = reinterpret_cast<int64_t>(tensor.data()) + n % width;
    int64_t rest = n / width;
    for (int dim = 0; dim < tensor.rank(); rest /= tensor.size(dim++))
      address += rest % tensor.size(dim) * tensor.stride(dim) * width;
    bytes.insert(address);
  }
  return bytes;
}

TEST(Overlap, AgreesWithListingEveryByte) {
  std::mt19937 random(9);
  const Tensor memory = Tensor::empty<int32_t>({1024});
  const auto random_view = [&] {
    const int rank = static_cast<int>(random() % 4);
    return Tensor::wrap(memory.data<int32_t>() + 500 + random() % 20,
                        random() % 2 == 0 ? DType::I32 : DType::I16, random_integers<int>(random, rank, 0, 4),
                        random_integers<int>(random, rank, -12, 12), Device::cpu());
  };
  for (int trial = 0; trial < 3000; ++trial) {
    const Tensor a = random_view();
    const Tensor b = random_view();
    const std::multiset<int64_t> bytes = bytes_of(a);
    ASSERT_EQ(detail::overlap(a, b),
              std::ranges::any_of(bytes_of(b), [&](int64_t byte) { return bytes.contains(byte); }))
        << trial;
    ASSERT_EQ(detail::overlaps_itself(a), std::ranges::adjacent_find(bytes) != bytes.end()) << trial;
  }
}

TEST(Overlap, LongInterleavedViewsAreApart) {
  const Tensor memory = Tensor::empty<float>({1'000'000});
  EXPECT_FALSE(detail::overlap(memory.slice(0, 1, 1'000'000, 4), memory.slice(0, 0, 1'000'000, 2)));
  EXPECT_TRUE(detail::overlap(memory.slice(0, 2, 1'000'000, 4), memory.slice(0, 0, 1'000'000, 2)));
}

}  // namespace
}  // namespace tilewright::testing
