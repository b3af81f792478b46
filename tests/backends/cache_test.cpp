// The disk cache and the host compiler, when things go wrong.
#include <csignal>

#include "tests/support/devices.hpp"
#include "tests/support/environment.hpp"

namespace tilewright::testing {
namespace {

namespace fs = std::filesystem;

// A new Kernel each time, so only the disk can remember it.
bool adds(int amount, Device device = Device::cpu()) {
  const auto helper = [amount](auto x) { return x + amount; };
  const Kernel kernel{"increment",
                      [helper](tl::Ptr<int32_t> cell) { tl::store(cell, helper(tl::load(cell))); }};
  const Tensor cell = Tensor::from(std::vector{40}, {1}, device);
  kernel.launch(device, 1, cell);
  return cell.to_vector<int32_t>()[0] == 40 + amount;
}

void cut_in_half(const fs::path& file) { fs::resize_file(file, fs::file_size(file) / 2); }

using Cache = DeviceTest;
RUN_ON(Cache, "cpu", "gpu");

TEST_P(Cache, AChangedHelperIsCompiledAnewAndAnUnchangedOneIsNot) {
  EXPECT_TRUE(adds(1, device()));
  EXPECT_TRUE(adds(2, device()));
  const CompileStats before = compile_stats();
  EXPECT_TRUE(adds(1, device()));
  EXPECT_EQ(compile_stats().compiled, before.compiled);
  EXPECT_EQ(compile_stats().loaded, before.loaded + 1);
}

TEST(DiskCache, SurvivesRacesAndDamage) {
  const TemporaryFolder folder("it's a $(cache) \"folder\"");
  const ScopedVariable cache("TILEWRIGHT_CACHE_DIR", folder.path());
  EXPECT_EQ(count_successes(8, [] { return adds(1); }), 8);
  ASSERT_EQ(folder.files_ending(".kernel").size(), 1);
  const fs::path entry = folder.files_ending(".kernel")[0];
  const auto is_read_back = [] {
    const int64_t before = compile_stats().compiled;
    return adds(1) && compile_stats().compiled == before;
  };

  cut_in_half(entry);
  EXPECT_EQ(count_successes(8, [] { return adds(1); }), 8);
  EXPECT_EQ(count_successes(1, is_read_back), 1);

  std::string content = detail::read_file(entry).value_or("");
  content[content.size() / 3] ^= 1;
  detail::replace_file(entry, content);
  EXPECT_EQ(count_successes(1, is_read_back), 0);
  EXPECT_EQ(count_successes(1, is_read_back), 1);

  ASSERT_EQ(folder.files_ending(".gch").size(), 1);
  cut_in_half(folder.files_ending(".gch")[0]);
  EXPECT_TRUE(adds(3));
  EXPECT_THAT(folder.files_ending(".so"), ElementsAre());
}

TEST(DiskCache, AnUnusableFolderFallsBackAndSaysSo) {
  const TemporaryFolder folder;
  detail::replace_file(folder.path() / "file", "");
  fs::create_directory(folder.path() / "public");
  fs::permissions(folder.path() / "public", fs::perms::all);
  for (const auto& [name, cause] :
       {std::pair("file/cache", "Not a directory"), std::pair("public", "other users can write to it")}) {
    const ScopedVariable cache("TILEWRIGHT_CACHE_DIR", folder.path() / name);
    ::testing::internal::CaptureStderr();
    EXPECT_TRUE(adds(4));
    EXPECT_THAT(::testing::internal::GetCapturedStderr(),
                AllOf(HasSubstr("cannot use the kernel cache"), HasSubstr(cause)));
  }
  EXPECT_TRUE(fs::is_empty(folder.path() / "public"));
}

TEST(HostCompiler, AMissingOrFailingOneIsNamed) {
  {
    const ScopedVariable unset("TILEWRIGHT_CXX", "");
    const ScopedVariable path("PATH", "/nonexistent");
    EXPECT_THAT(message_of([] { adds(5); }),
                HasSubstr("no host compiler: CPU kernels need c++, g++ or clang++"));
    EXPECT_TRUE(adds(5, Device::interpreter()));
  }
  {
    const ScopedVariable compiler("TILEWRIGHT_CXX", "no such compiler");
    EXPECT_THAT(message_of([] { adds(5); }), HasSubstr("TILEWRIGHT_CXX is 'no such compiler'"));
  }
  const ScopedVariable compiler("TILEWRIGHT_CXX", "false");
  EXPECT_THAT(message_of([] { adds(5); }), HasSubstr("false could not compile it"));
}

TEST(HostCompiler, WorksWhereSigchldIsIgnored) {
  EXPECT_EQ(count_successes(1,
                            [] {
                              std::signal(SIGCHLD, SIG_IGN);
                              return adds(static_cast<int>(std::random_device()() % 1000000));
                            }),
            1);
}

}  // namespace
}  // namespace tilewright::testing
