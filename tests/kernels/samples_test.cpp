// That an operator's samples reach every kernel that other shapes, alignments and strides ask for.
#include "backends/precompile/recorder.hpp"
#include "backends/runtime/executable.hpp"
#include "kernels/samples/calls.hpp"
#include "tests/support/devices.hpp"

namespace tilewright::testing {
namespace {

using namespace detail;

// A device that has just what `library` has recorded.
template <class Base>
class Replay final : public Base {
 public:
  template <class Target>
  Replay(Target target, const Recorder* library)
      : Base({target}, detail::Coverage::ShapeGeneric), library_(library) {}

  std::unique_ptr<Executable> find_precompiled(const Specialization& kernel) override {
    this->forget();
    Base::find_precompiled(kernel);
    const auto& [target, sources] = *this->sources().begin();
    return library_->sources().at(target).contains(sources.begin()->first) ? this->compile(kernel) : nullptr;
  }

 private:
  const Recorder* library_;
};

class AheadOfTime : public ::testing::Test {
 protected:
  ~AheadOfTime() override {
    set_jit_enabled(true);
    set_deterministic(false);
  }

  // One with what the operator's samples have reached, and no JIT. Kernels remember a device by its address,
  // so it is never destroyed.
  template <class Base, class Target>
  static Device device_for(std::string_view name, Target target, DType type, DType index_type) {
    static std::vector<std::unique_ptr<Recorder>> devices;
    Recorder& library = *devices.emplace_back(new Base({target}, detail::Coverage::ShapeGeneric));
    set_jit_enabled(true);
    sample_operator(name, Device(library), type, index_type);
    set_jit_enabled(false);
    return Device(*devices.emplace_back(new Replay<Base>(target, &library)));
  }

  static Device gpu_for(std::string_view name, DType type) {
    return device_for<GpuRecorder>(name, 90, type, DType::I32);
  }
};

class OperatorSamples : public AheadOfTime, public ::testing::WithParamInterface<std::string_view> {
 protected:
  template <class Base, class Target>
  void check(Target target, DType type, DType index_type) {
    const Device strict = device_for<Base>(GetParam(), target, type, index_type);
    std::mt19937 random(std::hash<std::string_view>()(GetParam()));
    const auto up_to = [&](int most) {
      const uint64_t limit = 1 + random() % most;
      return 1 + static_cast<int64_t>(random() % limit);
    };
    const char* count = std::getenv("TILEWRIGHT_RANDOM_SAMPLES");
    for (int n = 0; n < (count != nullptr ? std::stoi(count) : 3); ++n) {
      const SampleInputs inputs{strict,       type,
                                index_type,   up_to(n % 2 == 0 ? 20 : 300),
                                up_to(30),    up_to(n % 3 == 2 ? 300 : 20),
                                up_to(4) - 1, n % 3 == 1 ? 2 : 1};
      EXPECT_EQ(message_of([&] { call_operator(GetParam(), inputs); }), "no error")
          << "width " << inputs.width << ", " << inputs.nodes << " nodes, " << inputs.edges
          << " edges, offset " << inputs.offset << ", step " << inputs.step;
    }
  }
};

// The samples' own calls cannot show that they lack an option.
TEST_F(AheadOfTime, RareOptionsAndShapesAreServed) {
  using enum DType;
  const auto expect_served = [](const char* name, DType type,
                                const std::function<void(const SampleInputs&)>& call) {
    const SampleInputs in{gpu_for(name, type), type, I32, 0};
    EXPECT_EQ(message_of([&] { call(in); }), "no error") << name;
  };
  expect_served("segment_reduce_backward", BF16, [](const SampleInputs& in) {
    ops::segment_reduce_backward(in.numbers({2, 5}), in.numbers({3, 5}), in.indices({3}),
                                 {.reduce = ops::Reduce::Max, .result = in.numbers({2, 5})});
  });
  expect_served("spmm_atomic_backward", F32, [](const SampleInputs& in) {
    ops::spmm_atomic_backward(in.numbers({2, 5}), in.indices({2, 3}), in.numbers({2, 5}),
                              {.edge_weight = in.numbers({3}), .needs_x = false});
  });
  expect_served("spmm_atomic", F32, [](const SampleInputs& in) {
    ops::spmm_atomic(in.indices({2, 3}), in.numbers({4, 1}), {.out = in.numbers({4, 3}).slice(1, 0, 1)});
  });
  expect_served("segment_matmul_backward", F32, [](const SampleInputs& in) {
    ops::segment_matmul_backward(in.numbers({700, 3}), in.numbers({700, 3}), in.indices({2}),
                                 in.numbers({1, 3, 3}));
  });
  expect_served("group_norm", F32, [](const SampleInputs& in) { ops::group_norm(in.numbers({4, 1}), 1); });
  expect_served("index_select", F32, [](const SampleInputs& in) {
    ops::index_select(in.numbers({4, 0}), 0, in.indices({2}));
  });
}

TEST_P(OperatorSamples, ServeAnyShapeOnTheCpu) {
  check<CpuRecorder>(&cpu::targets().front(), DType::F32, DType::I64);
}
TEST_P(OperatorSamples, ServeAnyShapeOnAGpu) { check<GpuRecorder>(90, DType::BF16, DType::I32); }

INSTANTIATE_TEST_SUITE_P(, OperatorSamples, ::testing::ValuesIn(sampled_operators()),
                         [](const auto& info) { return std::string(info.param); });

}  // namespace
}  // namespace tilewright::testing
