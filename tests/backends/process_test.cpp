// Forks and interrupts, during compiles and launches. Each event is made to happen by construction, and what
// would hang runs in a child with an alarm.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <latch>
#include <thread>

#include "backends/runtime/daemon.hpp"
#include "backends/runtime/fork_safe_statics.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/environment.hpp"
#include "tilewright/detail/interrupt.hpp"

namespace tilewright::testing {
namespace {

namespace fs = std::filesystem;
using detail::InterruptScope;

struct Interrupt {};

void interrupt(bool is_deferred) {
  if (!is_deferred) throw Interrupt();
}

bool is_interrupted(const std::function<void()>& action, InterruptScope::Check check = interrupt) {
  const InterruptScope scope(check);
  try {
    action();
    return false;
  } catch (const Interrupt&) {
    return true;
  }
}

bool in_child(const std::function<bool()>& body) { return count_successes(1, body) == 1; }

Kernel new_setter() {
  return {"set", [](tl::Ptr<int32_t> cell, tl::Constexpr<int> value) { tl::store(cell, value); }};
}

bool sets(const Kernel& setter, int value) {
  const Tensor cell = Tensor::zeros<int32_t>({1});
  setter.launch(Device::cpu(), 1, cell, value);
  return cell.to_vector<int32_t>()[0] == value;
}

using Runs = std::pair<int64_t, int64_t>;  // for the header, and for kernels

// A cache, and a compiler that logs its runs and first runs `script`. Its precompiled header and its kernels
// are fakes.
class StandInCompiler {
 public:
  explicit StandInCompiler(const std::string& script) {
    detail::replace_file(file("compiler"), R"(#!/bin/sh
cd "${0%/*}"
case "$*" in *c++-header*) kind=header ;; *) kind=kernel ;; esac
echo $kind >> runs
)" + script + R"(
for last; do :; done
[ $kind = header ] && echo sound > "$last"
)",
                         fs::perms::owner_all);
    mkfifo(file("started").c_str(), 0600);
    mkfifo(file("resumed").c_str(), 0600);
  }

  StandInCompiler(const StandInCompiler&) = delete;
  StandInCompiler& operator=(const StandInCompiler&) = delete;
  ~StandInCompiler() { await(); }

  fs::path file(const char* name) const { return folder_.path() / name; }

  Runs runs() const {
    await();
    const std::string log = detail::read_file(file("runs")).value_or("");
    return {std::ranges::count(log, 'h'), std::ranges::count(log, 'k')};
  }
  std::vector<fs::path> precompiled() const { return folder_.files_ending(".gch"); }

 private:
  void await() const {
    for (const auto& entry : fs::directory_iterator(file("cache")))
      detail::await_daemon(entry.path() / "lock");
  }

  TemporaryFolder folder_;
  ScopedVariable cache_{"TILEWRIGHT_CACHE_DIR", file("cache")};
  ScopedVariable compiler_{"TILEWRIGHT_CXX", file("compiler")};
};

TEST(FailedCompile, KeepsAHeaderThatIsNotItsCause) {
  const StandInCompiler compiler("[ $kind = kernel ] && echo File size limit exceeded && exit 4");
  const auto error = [] { return message_of([] { sets(new_setter(), 1); }); };
  EXPECT_THAT(error(), HasSubstr("File size limit exceeded"));
  EXPECT_EQ(compiler.runs(), Runs(1, 1));
  EXPECT_THAT(error(), HasSubstr("File size limit exceeded"));
  EXPECT_EQ(compiler.runs(), Runs(1, 3));
  EXPECT_EQ(compiler.precompiled().size(), 1);
}

TEST(FailedCompile, NamesAFileSizeLimitAndBuildsNoHeaderUnderIt) {
  const StandInCompiler compiler("kill -XFSZ $$");
  EXPECT_TRUE(in_child([] {
    const rlimit limit{5'000'000, 5'000'000};
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_CORE, &no_core);
    return message_of([] { sets(new_setter(), 1); })
        .ends_with("under a file size limit of 5000000 bytes:\nFile size limit exceeded\n");
  }));
  EXPECT_EQ(compiler.runs(), Runs(0, 1));
}

TEST(FailedCompile, IsNotRetriedAfterASignal) {
  const StandInCompiler compiler("kill -TERM $$");
  EXPECT_THAT(message_of([] { sets(new_setter(), 1); }), HasSubstr("was stopped by a signal: Terminated"));
  EXPECT_EQ(compiler.runs(), Runs(1, 1));
  EXPECT_TRUE(compiler.precompiled().empty());
}

TEST(PrecompiledHeader, IsBuiltOnceAndNoCompileWaitsForIt) {
  const StandInCompiler compiler("[ $kind = header ] && cat resumed");
  const auto compiles = [] { return !message_of([] { sets(new_setter(), 1); }).empty(); };
  EXPECT_TRUE(compiles() && compiles() && in_child(compiles));
  close(open(compiler.file("resumed").c_str(), O_WRONLY));
  EXPECT_EQ(compiler.runs(), Runs(1, 3));
  EXPECT_EQ(compiler.precompiled().size(), 1);
}

TEST(PrecompiledHeader, IsNoChildHoldsNoPipeAndOutlivesTheProgram) {
  const StandInCompiler compiler("[ $kind = header ] && cat resumed");
  EXPECT_TRUE(in_child([] {
    std::array<int, 2> ends{};
    const bool has_pipe = pipe(ends.data()) == 0;
    message_of([] { sets(new_setter(), 1); });
    close(ends[1]);
    char byte = 0;
    return has_pipe && read(ends[0], &byte, 1) == 0 && waitpid(-1, nullptr, WNOHANG) < 0;
  }));
  close(open(compiler.file("resumed").c_str(), O_WRONLY));
  EXPECT_EQ(compiler.runs(), Runs(1, 1));
  EXPECT_EQ(compiler.precompiled().size(), 1);
}

TEST(Interrupt, EndsACompilerThatIgnoresSignals) {
  const StandInCompiler compiler("trap '' INT TERM; [ $kind = kernel ] && cat resumed");
  EXPECT_TRUE(in_child(
      [] { return is_interrupted([] { sets(new_setter(), 1); }) && waitpid(-1, nullptr, WNOHANG) < 0; }));
}

TEST(Interrupt, EndsTheWaitForAnotherThreadsCompile) {
  const StandInCompiler compiler("[ $kind = kernel ] && echo > started && cat resumed");
  EXPECT_TRUE(in_child([&] {
    const Kernel setter = new_setter();
    const std::jthread compiling([&] { message_of([&] { sets(setter, 1); }); });
    detail::read_file(compiler.file("started"));
    const bool has_ended = is_interrupted([&] { sets(setter, 1); });
    close(open(compiler.file("resumed").c_str(), O_WRONLY));
    return has_ended;
  }));
}

TEST(Fork, AChildCompilesTheKernelThatAnotherThreadWasCompiling) {
  const Kernel setter = new_setter();
  const std::string cache = detail::environment("TILEWRIGHT_CACHE_DIR").value_or("");
  const StandInCompiler compiler("[ $kind = kernel ] && echo > started && cat resumed");
  const std::jthread compiling([&] { message_of([&] { sets(setter, 1); }); });
  detail::read_file(compiler.file("started"));
  EXPECT_TRUE(in_child([&] {
    const ScopedVariable usual_cache("TILEWRIGHT_CACHE_DIR", cache);
    const ScopedVariable usual_compiler("TILEWRIGHT_CXX", "");
    return sets(setter, 1);
  }));
  close(open(compiler.file("resumed").c_str(), O_WRONLY));
}

TEST(Fork, WaitsForAStaticThatAnotherThreadIsInitialising) {
  static std::latch entered(1);
  static std::atomic<bool> is_forking = false;
  const auto value = [] {
    static const int slow = [] {
      entered.count_down();
      while (!is_forking) std::this_thread::yield();
      // A fork that does not wait is over by then. One that waits passes however long this takes.
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      return 7;
    }();
    return slow;
  };
  const std::jthread first(value);
  entered.wait();
  is_forking = true;
  EXPECT_TRUE(in_child([&] { return value() == 7; }));
}

// Program `slow` runs until the cell is set. Each of the others updates the sums.
const Kernel kEndless{
    "endless", [](tl::Ptr<int32_t> cell, tl::Ptr<float> sums, tl::Scalar<int64_t> slow) {
      auto id = tl::program_id(0);
      tl::while_([&] { return id == slow && tl::atomic_add(cell, 0, tl::relaxed) == 0; }, [] {});
      tl::atomic_add(sums + (id * 7919 + tl::arange(0, 64) * 4099) % (1 << 22), 1.0F, tl::relaxed);
    }};

double total_of(const Tensor& sums) {
  const std::vector<float> values = sums.to_vector<float>();
  return std::accumulate(values.begin(), values.end(), 0.0);
}

TEST(Interrupt, EndsAProgramOnAnyThreadAndLeavesNothingForTheNextLaunch) {
  const Tensor cell = Tensor::zeros<int32_t>({1});
  const auto new_sums = [] { return Tensor::zeros<float>({1 << 22}); };
  kEndless.compile(Device::cpu(), cell, new_sums(), 0);
  for (const auto& setting : {std::pair(1, 500), std::pair(3, 0), std::pair(3, 400), std::pair(3, 999)}) {
    EXPECT_TRUE(in_child([&] {
      set_num_threads(setting.first);
      if (!is_interrupted([&] { kEndless.launch(Device::cpu(), 1000, cell, new_sums(), setting.second); }))
        return false;
      const Tensor sums = new_sums();
      kEndless.launch(Device::cpu(), 1000, cell, sums, -1);
      return total_of(sums) == 64'000;
    })) << setting.first
        << " threads, program " << setting.second;
  }
}

TEST(Interrupt, EndsAGridWithoutLoopsAndASeriesOfTinyLaunches) {
  const Kernel setter = new_setter();
  const Tensor cell = Tensor::zeros<int32_t>({1});
  ASSERT_TRUE(sets(setter, 1));
  EXPECT_TRUE(in_child([&] {
    set_num_threads(1);
    return is_interrupted([&] {
             setter.launch(Device::cpu(), {1 << 30, 1 << 30}, cell, 1);
           }) &&
           is_interrupted([&] {
             while (true) setter.launch(Device::cpu(), 1, cell, 1);
           });
  }));
}

TEST(Interrupt, AHandlerThatDoesNotThrowMayLaunchAndTheLaunchGoesOn) {
  static const Tensor cell = Tensor::zeros<int32_t>({1});
  const Tensor sums = Tensor::zeros<float>({1 << 22});
  kEndless.compile(Device::cpu(), cell, sums, 0);
  const auto handler = [](bool /*is_deferred*/) {
    kEndless.launch(Device::cpu(), 1000, Tensor::zeros<int32_t>({1}), Tensor::zeros<float>({1 << 22}), -1);
    std::atomic_ref(*cell.data<int32_t>()) = 1;
  };
  EXPECT_TRUE(in_child([&] {
    set_num_threads(3);
    return !is_interrupted([&] { kEndless.launch(Device::cpu(), 1000, cell, sums, 700); }, handler) &&
           total_of(sums) == 64'000;
  }));
}

TEST(Interrupt, WaitsForALaunchThatMustStayWhole) {
  static const Tensor cell = Tensor::zeros<int32_t>({1});
  const Tensor sums = Tensor::zeros<float>({1 << 22});
  kEndless.compile(Device::cpu(), cell, sums, 0);
  const auto handler = [](bool is_deferred) {
    std::atomic_ref(*cell.data<int32_t>()) = 1;
    interrupt(is_deferred);
  };
  const auto update = [&] {
    const detail::DeferInterrupts whole(detail::byte_range(sums));
    kEndless.launch(Device::cpu(), 1000, cell, sums, 500);
  };
  EXPECT_TRUE(in_child([&] { return !is_interrupted(update, handler) && total_of(sums) == 64'000; }));
}

}  // namespace
}  // namespace tilewright::testing
