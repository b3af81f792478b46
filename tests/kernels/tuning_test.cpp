// The pure functions by which operators choose their methods and tiles.
#include <set>

#include "backends/cuda/architecture.hpp"
#include "kernels/tuning/methods.hpp"
#include "kernels/tuning/tiles.hpp"
#include "tests/support/devices.hpp"

namespace tilewright::testing {
namespace {

using namespace detail::tuning;

constexpr Target kCpu{.threads = 8};
constexpr Target kGpu{.is_gpu = true, .properties = detail::cuda::properties_of(90)};
constexpr Target kGenericGpu{.is_gpu = true, .is_shape_generic = true, .properties = kGpu.properties};
constexpr Target kDeterministicGpu{.is_gpu = true, .is_deterministic = true, .properties = kGpu.properties};

TEST(Methods, OnlyManyWideUpdatesOfEachRowAreSortedIntoRuns) {
  const EdgeSizes dense{10'000'000, 100'000, 100'000};
  EXPECT_TRUE(should_use_runs(kGpu, dense, 1, 64, false));
  EXPECT_FALSE(should_use_runs(kGpu, dense, 1, 8, false));
  EXPECT_FALSE(should_use_runs(kGpu, {10'000'000, 9'000'000, 100'000}, 1, 64, false));
  EXPECT_FALSE(should_use_runs(kGpu, {10'000, 100, 100}, 1, 64, false));
  for (const Target& other : {kCpu, kGenericGpu, kDeterministicGpu})
    EXPECT_FALSE(should_use_runs(other, dense, 1, 64, false));
}

TEST(Methods, IndexAddHasOneOwnerForEachElementWhereItCan) {
  using enum IndexAddMethod;
  IndexAddSizes rows{DType::F32, 0, 100'000, 1, 100'000, 256, true, true, false};
  EXPECT_EQ(choose_index_add_method(kGpu, rows), ByInverse);
  EXPECT_EQ(choose_index_add_method(kCpu, rows), AlongChains);
  EXPECT_EQ(choose_index_add_method(kGenericGpu, rows), Atomics);
  rows.entries *= 100;
  EXPECT_EQ(choose_index_add_method(kGpu, rows), Atomics);
  EXPECT_EQ(choose_index_add_method(kCpu, rows), Atomics);
}

TEST(Methods, NumbersOfProgramsFollowTheMultiprocessors) {
  Target half = kGpu;
  half.properties.multiprocessors /= 2;
  EXPECT_EQ(kGpu.scaled(512), 512);
  EXPECT_EQ(half.scaled(512), 256);
}

TEST(Methods, SlicesCoverEveryWidthAndAreFewWhereShapeGeneric) {
  std::set<int> generic;
  for (int64_t width = 1; width < 700; ++width) {
    for (const Target& target : {kCpu, kGpu, kGenericGpu}) {
      const EdgeTiling tile = tile_edges(target, EdgeKernel::Atomics, width);
      ASSERT_EQ(tile.slices, cdiv(width, tile.slice)) << width;
      ASSERT_TRUE(!tile.is_even || width % tile.slice == 0) << width;
      if (target.is_shape_generic) generic.insert(tile.slice);
    }
  }
  EXPECT_LE(generic.size(), 4);
}

}  // namespace
}  // namespace tilewright::testing
