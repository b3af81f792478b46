// Philox, and the distributions made from it.
#include <cmath>

#include "tests/support/devices.hpp"

namespace tilewright::testing {
namespace {

using Random = DeviceTest;
RUN_ON_ALL_DEVICES(Random);

using Words = std::array<uint32_t, 4>;

Words philox(Words c, uint64_t seed) {
  auto k0 = static_cast<uint32_t>(seed);
  auto k1 = static_cast<uint32_t>(seed >> 32);
  for (int round = 0; round < 10; ++round, k0 += 0x9E3779B9, k1 += 0xBB67AE85) {
    const uint64_t p0 = uint64_t{0xD2511F53} * c[0];
    const uint64_t p1 = uint64_t{0xCD9E8D57} * c[2];
    c = {static_cast<uint32_t>(p1 >> 32) ^ c[1] ^ k0, static_cast<uint32_t>(p1),
         static_cast<uint32_t>(p0 >> 32) ^ c[3] ^ k1, static_cast<uint32_t>(p0)};
  }
  return c;
}

// The known answers that its authors publish with Random123.
TEST(Philox, TheTestsOwnVersionIsRight) {
  EXPECT_EQ(philox({}, 0), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(philox({~0U, ~0U, ~0U, ~0U}, ~0UL), (Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
}

TEST_P(Random, EveryDeviceDrawsTheSameBits) {
  constexpr uint64_t kSeed = 0xfedcba9876543210;
  constexpr int64_t kFirst = (int64_t{1} << 32) - 20;
  const Kernel kernel{"draw", [](tl::Ptr<uint32_t> bits, tl::Ptr<float> units, tl::Scalar<uint64_t> seed,
                                 tl::Scalar<int64_t> first) {
                        auto i = tl::arange(0, 37);
                        for (int n = 0; n < 4; ++n)
                          tl::store(bits + i * 4 + n, tl::randint4x(seed, first + i)[n]);
                        tl::store(units + i, tl::rand(seed, first + i));
                      }};
  const Tensor bits = filled<uint32_t>({37, 4}, 0);
  const Tensor units = filled({37}, 0.0F);
  kernel.launch(device(), 1, bits, units, kSeed, kFirst);

  std::vector<uint32_t> expected_bits;
  std::vector<float> expected_units;
  for (int64_t offset = kFirst; offset < kFirst + 37; ++offset) {
    const Words words = philox({static_cast<uint32_t>(offset), static_cast<uint32_t>(offset >> 32)}, kSeed);
    expected_bits.insert(expected_bits.end(), words.begin(), words.end());
    expected_units.push_back(static_cast<float>(words[0] >> 31 != 0 ? ~words[0] : words[0]) *
                             std::nextafter(0x1p-31F, 0.0F));
  }
  EXPECT_EQ(bits.to_vector<uint32_t>(), expected_bits);
  EXPECT_EQ(units.to_vector<float>(), expected_units);
}

TEST_P(Random, TheDistributionsHaveTheirMoments) {
  constexpr int kCount = 20'000;
  const Kernel kernel{"moments", [](tl::View<float> out) {
                        auto i = tl::program_id(0) * 500 + tl::arange(0, 500);
                        tl::store(out.at(0, i), tl::rand(5, i));
                        tl::store(out.at(1, i), tl::randn(5, i));
                        tl::store(out.at(2, i), tl::randn4x(5, i)[3]);
                      }};
  const Tensor out = filled({3, kCount}, 0.0F);
  kernel.launch(device(), kCount / 500, out);
  const auto moment = [&](int row, int power) {
    double sum = 0;
    for (const double value : doubles_of(out.select(0, row))) sum += std::pow(value, power);
    return sum / kCount;
  };
  // Each within four standard errors.
  EXPECT_NEAR(moment(0, 1), 1.0 / 2, 0.008);
  EXPECT_NEAR(moment(0, 2), 1.0 / 3, 0.008);
  for (const int row : {1, 2}) {
    EXPECT_NEAR(moment(row, 1), 0, 0.03);
    EXPECT_NEAR(moment(row, 2), 1, 0.04);
    EXPECT_NEAR(moment(row, 4), 3, 0.28);
  }
}

}  // namespace
}  // namespace tilewright::testing
