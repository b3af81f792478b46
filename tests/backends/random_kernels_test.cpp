// The compiled back ends against the interpreter. TILEWRIGHT_RANDOM_KERNELS=FIRST:COUNT runs other seeds.
#include <cmath>

#include "tests/support/devices.hpp"
#include "tests/support/random_kernel.hpp"
#include "tests/support/seeds.hpp"

namespace tilewright::testing {
namespace {

std::vector<detail::Word> words_of(const Tensor& tensor) {
  const DType type = tensor.dtype();
  std::vector<char> bytes(tensor.numel() * size_of(type));
  tensor.copy_to_host(bytes.data());
  std::vector<detail::Word> words;
  for (size_t at = 0; at < bytes.size(); at += size_of(type)) {
    const detail::Word word = detail::read_word(type, &bytes[at]);
    words.push_back(is_floating(type) && std::isnan(detail::real_of(word)) ? -1
                                                                           : word);  // any NaN is as good
  }
  return words;
}

using RandomKernels = DeviceTest;
RUN_ON_COMPILED_DEVICES(RandomKernels);

TEST_P(RandomKernels, AgreeWithTheInterpreter) {
  std::vector<unsigned> seeds = seeds_from("TILEWRIGHT_RANDOM_KERNELS", 16);
  // Without regroup_warp, a warp of these reaches a barrier in pieces. Only a real GPU shows that.
  if (GetParam() == "gpu") seeds.insert(seeds.end(), {1629, 2230});
  // Without the barrier in the prelude's `extend`, GCC 12 crashes over this one for AVX-512.
  if (GetParam() == "cpu") seeds.push_back(1183);
  for (const unsigned seed : seeds) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const std::vector<Tensor> expected = run_random_kernel(seed, Device::interpreter());
    std::vector<Tensor> actual;
    EXPECT_EQ(message_of([&] { actual = run_random_kernel(seed, device()); }), "no error");
    for (size_t n = 0; n < actual.size(); ++n) {
      const std::vector<detail::Word> want = words_of(expected[n]);
      const std::vector<detail::Word> got = words_of(actual[n]);
      const auto [left, right] = std::ranges::mismatch(want, got);
      const DType type = actual[n].dtype();
      EXPECT_TRUE(left == want.end())
          << "output " << n << " of " << to_string(type) << ", element " << left - want.begin() << " is "
          << detail::word_text(type, *right) << ", not " << detail::word_text(type, *left);
    }
  }
}

}  // namespace
}  // namespace tilewright::testing
