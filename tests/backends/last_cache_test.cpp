// Which cache a core reaches, from folders like those of sysfs.
#include "backends/cpu/last_cache.hpp"

#include <gtest/gtest.h>

#include "tests/support/environment.hpp"

namespace tilewright::testing {
namespace {

using detail::cpu::LastCache;
constexpr size_t kMiB = 1 << 20;

void describe(const std::filesystem::path& cache, const char* size, const char* cpus) {
  detail::update_file(cache / "size", size);
  detail::update_file(cache / "shared_cpu_map", cpus);
}

TEST(LastCache, GrowsOnlyWithThreadsThatCannotShareOne) {
  const TemporaryFolder folder;
  describe(folder.path() / "index0", "32K\n", "00000001,00000000,00000001\n");
  describe(folder.path() / "index1", "1024K\n", "00000001,00000000,00000001\n");
  describe(folder.path() / "index2", "98304K\n", "0000003f,00000000,0000003f\n");
  const LastCache cache = LastCache::read(folder.path());
  EXPECT_EQ(cache.bytes_for(1), 96 * kMiB);
  EXPECT_EQ(cache.bytes_for(12), 96 * kMiB);
  EXPECT_EQ(cache.bytes_for(13), 192 * kMiB);
}

TEST(LastCache, HasAUsualSizeWithoutADescription) {
  const TemporaryFolder folder;
  EXPECT_EQ(LastCache::read(folder.path() / "absent").bytes_for(2), 32 * kMiB);
  describe(folder.path() / "index0", "unknown\n", "3\n");
  EXPECT_EQ(LastCache::read(folder.path()).bytes_for(2), 32 * kMiB);
  describe(folder.path() / "index0", "1024K\n", "0\n");
  EXPECT_EQ(LastCache::read(folder.path()).bytes_for(2), 32 * kMiB);
}

}  // namespace
}  // namespace tilewright::testing
