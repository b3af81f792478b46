// The disk cache and the host compiler, when things go wrong.
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <thread>

#include "backends/cpu/headers.hpp"
#include "backends/runtime/cache.hpp"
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
  detail::cpu::await_precompiled_header();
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
  EXPECT_THAT(folder.files_ending(".gch"), ElementsAre());
  cut_in_half(folder.files_ending("/highway.h").at(0));
  EXPECT_TRUE(adds(4));
  EXPECT_EQ(folder.files_ending(".gch").size(), 1);
  EXPECT_THAT(folder.files_ending(".so"), ElementsAre());
}

TEST(DiskCache, AnUnusableFolderFallsBackAndSaysSo) {
  const TemporaryFolder folder;
  detail::replace_file(folder.path() / "file", "");
  fs::create_directory(folder.path() / "public");
  fs::permissions(folder.path() / "public", fs::perms::all);
  fs::create_directory(folder.path() / "team");
  fs::permissions(folder.path() / "team", fs::perms::owner_all | fs::perms::group_all);
  for (const auto& [name, cause] :
       {std::pair("file/cache", "Not a directory"), std::pair("public", "other users can write to it"),
        std::pair("team", "other users can write to it")}) {
    const ScopedVariable cache("TILEWRIGHT_CACHE_DIR", folder.path() / name);
    ::testing::internal::CaptureStderr();
    EXPECT_TRUE(adds(4));
    EXPECT_THAT(::testing::internal::GetCapturedStderr(),
                AllOf(HasSubstr("cannot use the kernel cache"), HasSubstr(cause)));
  }
  EXPECT_TRUE(fs::is_empty(folder.path() / "public"));
}

// The tests below need no compiler: any text will do as an entry.
bool is_cached(const std::string& name, size_t bytes = 1000) {
  bool was_made = false;
  const detail::CacheEntry entry = detail::find_or_compile(name, name, [&] {
    was_made = true;
    return std::string(bytes, 'x');
  });
  EXPECT_EQ(entry.code, std::string(bytes, 'x'));
  return !was_made;
}

void age(const fs::path& path, std::chrono::minutes by) {
  fs::last_write_time(path, fs::last_write_time(path) - by);
}

TEST(DiskCache, IsPrivateWhateverTheUmask) {
  const TemporaryFolder folder;
  const ScopedVariable cache("TILEWRIGHT_CACHE_DIR", folder.path() / "new/cache/");
  const mode_t old = umask(0);
  is_cached("entry");
  umask(old);
  EXPECT_EQ(fs::status(folder.path() / "new/cache").permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(folder.files_ending(".kernel").at(0)).permissions(), fs::perms{0600});
}

TEST(DiskCache, EvictsWhatIsLongestUnusedAndNothingOfTheUsers) {
  const TemporaryFolder folder;
  const ScopedVariable cache("TILEWRIGHT_CACHE_DIR", folder.path());
  const ScopedVariable limit("TILEWRIGHT_CACHE_LIMIT", "10K");
  const std::array own{folder.path() / "notes.kernel", folder.path() / "tmp-results",
                       folder.path() / "photo-0123456789abcdef.png"};
  for (const fs::path& file : own) detail::replace_file(file, std::string(20'000, 'x'));
  for (int n = 0; n < 30; ++n) {
    for (const fs::path& file : folder.files_ending("")) age(file, std::chrono::minutes(100));
    EXPECT_EQ(is_cached("favourite"), n > 0);
    EXPECT_FALSE(is_cached("entry" + std::to_string(n)));
    EXPECT_LE(folder.files_ending(".kernel").size(), 1 + 10);
  }
  EXPECT_TRUE(is_cached("entry25"));
  EXPECT_FALSE(is_cached("entry0"));
  for (const fs::path& file : own) EXPECT_TRUE(fs::exists(file)) << file;
}

TEST(DiskCache, ABadLimitIsNamed) {
  for (const char* text : {"lots", "-1", "5T", "G", "1.5G", "99999999999G"}) {
    const TemporaryFolder folder;
    const ScopedVariable cache("TILEWRIGHT_CACHE_DIR", folder.path());
    const ScopedVariable limit("TILEWRIGHT_CACHE_LIMIT", text);
    for (int call = 0; call < 2; ++call)
      EXPECT_THAT(message_of([] { is_cached("entry"); }), HasSubstr("must be a number of bytes, as in 500M"))
          << text;
  }
}

TEST(DiskCache, WorksWithoutAHomeFolder) {
  const ScopedVariable cache("TILEWRIGHT_CACHE_DIR", "");
  const ScopedVariable xdg("XDG_CACHE_HOME", "");
  // Not even root can write to /proc.
  for (const auto& [home, cause] :
       {std::pair("", "HOME is not set"), std::pair("/proc", "/proc/.cache/tilewright")}) {
    const ScopedVariable variable("HOME", home);
    ::testing::internal::CaptureStderr();
    EXPECT_FALSE(is_cached(cause));
    EXPECT_TRUE(is_cached(cause));
    EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr(cause));
  }
}

// No file can grow beyond `bytes` in this process, or in the compilers that it starts.
void fill_the_disk(rlim_t bytes) {
  std::signal(SIGXFSZ, SIG_IGN);
  const rlimit limit{bytes, bytes};
  setrlimit(RLIMIT_FSIZE, &limit);
}

TEST(DiskCache, AFullDiskIsNamedOrPassedOverAndTheNextRunWorks) {
  const TemporaryFolder folder;
  const ScopedVariable cache("TILEWRIGHT_CACHE_DIR", folder.path());
  const auto with_room = [](rlim_t bytes, const std::function<bool()>& body) {
    return count_successes(1, [&] {
             fill_the_disk(bytes);
             return body();
           }) == 1;
  };
  EXPECT_TRUE(with_room(100, [] { return !is_cached("entry") && !is_cached("entry"); }));
  for (const rlim_t bytes : {0, 100, 10'000})
    EXPECT_TRUE(with_room(bytes, [] { return message_of([] { adds(6); }).ends_with("File too large"); }))
        << bytes;
  EXPECT_THAT(folder.files_ending(".kernel"), ElementsAre());
  EXPECT_TRUE(with_room(5'000'000, [] { return adds(6); })) << "too little only for the precompiled header";
  EXPECT_THAT(folder.files_ending(".gch"), ElementsAre());
  EXPECT_TRUE(adds(6));
}

TEST(DiskCache, AProcessThatIsKilledWhileItCompilesLeavesNothingForGood) {
  const TemporaryFolder folder;
  const TemporaryFolder tools;
  const ScopedVariable cache("TILEWRIGHT_CACHE_DIR", folder.path());
  const ScopedVariable limit("TILEWRIGHT_CACHE_LIMIT", "300M");
  // For the first kernel, it writes part of its output and kills its caller.
  const fs::path compiler = tools.path() / "compiler";
  detail::replace_file(compiler, R"(#!/bin/sh
case "$*" in *c++-header*) exit 1 ;; esac
[ -e "$0.ran" ] && exec c++ "$@"
for word; do case "$word" in *.so) echo part > "$word" ;; esac; done
touch "$0.ran"
kill -KILL $PPID
)",
                       fs::perms::owner_all);
  const ScopedVariable chosen("TILEWRIGHT_CXX", compiler);
  ASSERT_EQ(count_successes(1, [] { return adds(7); }), 0);
  const auto leftovers = [&] {
    std::vector<fs::path> paths = folder.files_ending("");
    std::erase_if(paths, [](const fs::path& path) { return !detail::is_temporary(path); });
    return paths;
  };
  ASSERT_FALSE(leftovers().empty());
  for (const fs::path& path : leftovers()) age(path, std::chrono::hours(2));
  EXPECT_TRUE(adds(7));
  EXPECT_THAT(leftovers(), ElementsAre());
}

TEST_P(Cache, ManyThreadsCompileAndLaunchAtOnce) {
  const Kernel kernel{"add_constant", [](tl::Ptr<int64_t> cells, tl::Constexpr<int> amount) {
                        tl::atomic_add(cells + tl::arange(0, 64), amount, tl::relaxed);
                      }};
  const Tensor cells = Tensor::zeros<int64_t>({64}, device());
  const int fresh = 10 + static_cast<int>(std::random_device()() % 1'000'000);  // so that the cache has none
  std::atomic<int> right = 0;
  {
    std::vector<std::jthread> threads(8);
    for (int n = 0; n < 8; ++n) {
      threads[n] = std::jthread([&, n] {
        right += adds(fresh + n % 2, device()) ? 1 : 0;
        for (int launch = 0; launch < 100; ++launch)
          kernel.launch(device(), 600, cells, 1 + (n + launch) % 2);
      });
    }
  }
  EXPECT_EQ(right, 8);
  EXPECT_THAT(cells.to_vector<int64_t>(), Each(8 * 600 * 150));
}

TEST_P(Cache, NamesAndMessagesStayText) {
  const TemporaryFolder folder("a \"$(folder)\"");
  const ScopedVariable dump("TILEWRIGHT_DUMP", folder.path());
  const std::string text = "../it's \"$(exit 1)\" `x` */ %s\\\n#error no";
  const Kernel kernel{text, [&](tl::Ptr<int32_t> cell) {
                        tl::store(cell, 1);
                        tl::check(tl::load(cell) == 0, text);
                      }};
  const Tensor cell = filled({1}, 0);
  EXPECT_THAT(error_of([&] { kernel.launch(device(), 1, cell); }), ::testing::StartsWith(text + ": " + text));
  EXPECT_THAT(cell.to_vector<int32_t>(), ElementsAre(1));
  const std::vector<fs::path> sources = folder.files_ending(device() == Device::cpu() ? ".cpp" : ".cu");
  ASSERT_EQ(sources.size(), 1);
  EXPECT_THAT(detail::read_file(sources[0]).value_or(""),
              AllOf(Not(HasSubstr("$(")), Not(HasSubstr("#error"))));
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
