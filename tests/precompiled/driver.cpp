// The CUDA back end's calls to the driver, against a stand-in. There is no NVRTC, so all code is precompiled.
#include <gmock/gmock.h>

#include <future>

#include "fake_driver.hpp"
#include "kernels.hpp"

namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Driver : public testing::Test {
 protected:
  void SetUp() override {
    if (HAS_CUBINS == 0) GTEST_SKIP() << "there are no cubins, since the build found no NVRTC";
    GTEST_FLAG_SET(death_test_style, "threadsafe");  // so such a test starts with no GPU open
  }

  static void launch_scale(tw::Device device, int block = 1024) {
    scale.launch(device, 1, tw::Tensor::zeros<float>({8}, device), tw::Tensor::zeros<float>({8}, device), 1,
                 block);
  }

  // While `function` fails, so does `action`, and it keeps nothing. Afterwards it works.
  static void expect_clean_failure(const char* function, const std::function<void()>& action,
                                   const char* message) {
    const std::set<void*> before = fake_driver().held;
    fake_driver().failing = function;
    EXPECT_THAT(action,
                ThrowsMessage<tw::Error>(testing::AllOf(HasSubstr(message), HasSubstr("out of memory"))))
        << function;
    fake_driver().failing.clear();
    EXPECT_EQ(fake_driver().held, before) << function;
    EXPECT_NO_THROW(action()) << function;
  }
};

TEST_F(Driver, EachGpuGetsTheCubinOfItsGeneration) {
  ASSERT_EQ(tw::Device::cuda().description(), "Fake");
  launch_scale(tw::Device::cuda(0));
  launch_scale(tw::Device::cuda(1));
  EXPECT_THAT(fake_driver().architectures, ElementsAre(90, 80));
  EXPECT_EQ(fake_driver().launches, 2);
}

TEST_F(Driver, AFailureThrowsAndLeaksNothing) {
  const tw::Device gpu = tw::Device::cuda();
  expect_clean_failure(
      "cuMemAllocFromPoolAsync", [&] { launch_scale(gpu); }, "cannot allocate 32 bytes on cuda:0");
  expect_clean_failure(
      "cuLaunchKernel", [&] { launch_scale(gpu); }, "scale: the launch failed");
  expect_clean_failure(
      "cuModuleLoadData", [&] { launch_scale(gpu, 64); }, "kernel scale cannot be loaded");
  expect_clean_failure(
      "cuStreamCreate", [&] { tw::Stream::create(gpu); }, "cannot create a stream");
  const auto profile = [&] {
    const tw::Profiler profiler;
    launch_scale(gpu);
  };
  expect_clean_failure("cuEventCreate", profile, "cannot time a kernel");
}

TEST_F(Driver, TheTableOfAListLeaksNothingEither) {
  const tw::Tensor sum = tw::Tensor::zeros<int64_t>({1}, tw::Device::cuda());
  std::vector<int64_t> values(1000);
  const auto launch = [&] { total.launch(sum.device(), 1, values, sum); };
  for (const char* function : {"cuMemAlloc_v2", "cuMemHostAlloc", "cuEventCreate"}) {
    values.resize(2 * values.size());  // so that no earlier table will do
    expect_clean_failure(function, launch, "cannot allocate the table of a list");
  }
  expect_clean_failure("cuLaunchKernel", launch, "total: the launch failed");
}

TEST_F(Driver, PropertiesAreAskedOfEachGpu) {
  EXPECT_THAT(tw::Device::cuda(0).properties(), testing::FieldsAre(90, 100, 227 << 10));
  EXPECT_THAT(tw::Device::cuda(1).properties(), testing::FieldsAre(86, 100, 99 << 10));
  EXPECT_THAT(tw::Device::cuda(2).properties(), testing::FieldsAre(80, 100, 163 << 10));
}

TEST_F(Driver, AGpuWithoutPoolsWorksAndReusesItsMemory) {
  const tw::Device gpu = tw::Device::cuda(2);
  EXPECT_THAT(tw::Tensor::from(std::vector{1, 2}, {2}, gpu).to_vector<int>(), ElementsAre(1, 2));
  launch_scale(gpu);
  const std::set<void*> before = fake_driver().held;
  for (int n = 0; n < 100; ++n) launch_scale(gpu);
  EXPECT_EQ(fake_driver().held, before);
}

TEST_F(Driver, CountingTheGpusOpensNone) {
  EXPECT_EXIT(std::exit(tw::Device::cuda_count() + 10 * static_cast<int>(fake_driver().opened.size())),
              testing::ExitedWithCode(3), "");
}

TEST_F(Driver, ACallLeavesTheThreadsContextAsItWas) {
  const auto context_after_a_call = [] {
    launch_scale(tw::Device::cuda(1));
    tw::Device::cuda(1).synchronize();
    return current_context();
  };
  EXPECT_EQ(std::async(std::launch::async, context_after_a_call).get(), nullptr);
}

TEST_F(Driver, AnNvrtcThatIsNewerThanTheDriverIsNotUsed) {
  const auto compile_under_cuda_11 = [] {
    fake_driver().version = 11080;
    setenv("TILEWRIGHT_NVRTC", NVRTC_FILE, 1);
    tw::set_jit_enabled(true);
    try {
      tw::Kernel("fresh", [](tl::Ptr<int> x) {
        tl::store(x, 1);
      }).launch(tw::Device::cuda(), 1, tw::Tensor::zeros<int>({1}, tw::Device::cuda()));
    } catch (const tw::Error& error) {
      std::fputs(error.what(), stderr);
    }
    std::exit(0);
  };
  EXPECT_EXIT(compile_under_cuda_11(), testing::ExitedWithCode(0), "but the driver runs only CUDA 11");
}

class FailedCheck : public Driver {
 protected:
  static void launch_failing() {
    fake_driver().fails_check_after = 5;  // the address and size of each view, and the factor
    launch_scale(tw::Device::cuda());
  }
};

TEST_F(FailedCheck, IsBlamedOnTheEarlierCall) {
  launch_failing();
  const int launches = fake_driver().launches;
  EXPECT_THAT([] { launch_scale(tw::Device::cuda()); },
              ThrowsMessage<tw::Error>(
                  HasSubstr("scale did not run, because an earlier call failed: scale: the factor is 0")));
  EXPECT_EQ(fake_driver().launches, launches);
  EXPECT_NO_THROW(launch_scale(tw::Device::cuda()));
}

TEST_F(FailedCheck, ThatNothingRaisedFailsTheProcess) {
  const auto fail_and_exit = [](int status) {
    launch_failing();
    std::exit(status);
  };
  EXPECT_EXIT(fail_and_exit(0), testing::ExitedWithCode(1),
              "nothing has raised its error: scale: the factor is 0");
  EXPECT_EXIT(fail_and_exit(7), testing::ExitedWithCode(7), "the factor is 0");
}

class Captured : public Driver {
 protected:
  void capture(const std::function<void(const tw::Stream&)>& work) {
    stream_.emplace(tw::Stream::create(tw::Device::cuda()));
    fake_driver().capturing = stream_->handle();
    work(*stream_);
    fake_driver().capturing = nullptr;
  }

  static void destroy_graphs() {
    fake_driver().destroy_graphs();
    tw::Device::cuda().synchronize();
  }

  std::optional<tw::Stream> stream_;
};

TEST_F(Captured, MemoryIsNotHandedOutWhileItsGraphLives) {
  const auto captured_address = [&] {
    void* address = nullptr;
    capture([&](const tw::Stream& stream) { address = tw::Tensor::empty<float>({12345}, stream).data(); });
    return address;
  };
  void* const first = captured_address();
  ++fake_driver().capture_id;
  void* const second = captured_address();
  EXPECT_NE(second, first);
  destroy_graphs();
  EXPECT_THAT(captured_address(), testing::AnyOf(first, second));
  destroy_graphs();
}

TEST_F(Captured, ATensorThatIsDroppedMeanwhileLivesAsLongAsTheGraph) {
  const tw::Stream stream = tw::Stream::create(tw::Device::cuda());
  std::optional earlier = tw::Tensor::empty<float>({8}, stream);
  void* const address = earlier->data();
  fake_driver().capturing = stream.handle();
  earlier.reset();
  fake_driver().capturing = nullptr;
  tw::Device::cuda().synchronize();
  EXPECT_TRUE(fake_driver().held.contains(address));
  destroy_graphs();
  EXPECT_FALSE(fake_driver().held.contains(address));
}

TEST_F(Captured, TablesAreUsedAgainOnceTheirGraphIsDestroyed) {
  const tw::Tensor sum = tw::Tensor::zeros<int64_t>({1}, tw::Device::cuda());
  const auto capture_and_destroy = [&] {
    capture([&](const tw::Stream& stream) { total.launch(stream, 1, std::vector<int64_t>{1}, sum); });
    destroy_graphs();
  };
  capture_and_destroy();
  const size_t before = fake_driver().held.size();
  for (int n = 0; n < 20; ++n) capture_and_destroy();
  EXPECT_EQ(fake_driver().held.size(), before);
}

TEST_F(Driver, TrackedMemoryWaitsForOtherStreams) {
  const tw::Device gpu = tw::Device::cuda();
  const tw::Stream other = tw::Stream::create(gpu);
  std::weak_ptr<tw::Tensor> watched;
  {
    const auto memory = std::make_shared<tw::Tensor>(tw::Tensor::empty<float>({8}, gpu));
    watched = memory;
    fake_driver().busy = other.handle();
    tw::detail::UseTracker::create(gpu, memory)->record_use(other);
  }
  launch_scale(gpu);
  EXPECT_FALSE(watched.expired());
  fake_driver().busy = nullptr;
  launch_scale(gpu);
  EXPECT_TRUE(watched.expired());
}

}  // namespace
