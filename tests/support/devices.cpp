#include "tests/support/devices.hpp"

#include "backends/cpu/backend.hpp"
#include "backends/runtime/executable.hpp"
#include "tests/support/host_cuda.hpp"
#include "tests/support/interpreted_gpu.hpp"

namespace tilewright::testing {
namespace {

class GenericInterpreter final : public detail::Backend {
 public:
  GenericInterpreter() : Backend(DeviceKind::Interpreter, 1, {}, true) {}

  std::string description() const override { return "the interpreter, with shape-generic kernels"; }
  std::unique_ptr<detail::Executable> compile(const detail::Specialization& kernel) override {
    return detail::interpreter_backend().compile(kernel);
  }
};

Device baseline_cpu() {
  static auto* const backend = new detail::cpu::CpuBackend(detail::cpu::targets().back());
  return Device(*backend);
}

// The best target that is narrower than the default one, or else the baseline.
Device narrow_cpu() {
  const auto targets = detail::cpu::targets();
  const auto found = std::ranges::find_if(targets, [](const detail::cpu::Target& target) {
    return target.supported && target.vector_bytes == 16 && &target != &detail::cpu::default_target();
  });
  if (found == targets.end()) return baseline_cpu();
  static auto* const backend = new detail::cpu::CpuBackend(*found);
  return Device(*backend);
}

}  // namespace

void DeviceTest::SetUp() {
  const std::string& name = GetParam();
  if (name == "gpu" && Device::cuda_count() == 0) GTEST_SKIP() << "there is no GPU";
  if (name == "cpu_narrow") {
    device_ = narrow_cpu();
  } else if (name == "cpu_baseline") {
    device_ = baseline_cpu();
  } else if (name == "generic") {
    static auto* const backend = new GenericInterpreter;
    device_ = Device(*backend);
  } else if (name == "interp_gpu") {
    device_ = interpreted_gpu();
  } else if (name == "host_cuda") {
    device_ = host_cuda_device();
  } else if (name == "host_sm80") {
    device_ = host_cuda_device(80);
  } else if (name == "host_sm86") {
    device_ = host_cuda_device(86);
  } else {
    device_ = Device::parse(name == "gpu" ? "cuda" : name);
  }
}

std::string DeviceTest::error_of(const std::function<void()>& action) const {
  return message_of([&] {
    action();
    device().synchronize();
  });
}

std::string message_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

std::vector<double> doubles_of(const Tensor& tensor) {
  std::vector<double> result;
  detail::visit_dtype(detail::element_types, tensor.dtype(), [&]<class T> {
    const std::vector<T> values = tensor.to_vector<T>();
    result.assign(values.begin(), values.end());
  });
  return result;
}

Tensor from_doubles(const std::vector<double>& values, DType type, const Shape& shape, Device device) {
  const Tensor host = Tensor::empty(type, shape);
  for (size_t n = 0; n < values.size(); ++n) {
    const detail::Word word =
        is_floating(type) ? detail::to_word(values[n]) : static_cast<int64_t>(values[n]);
    detail::write_word(type, static_cast<char*>(host.data()) + n * size_of(type), word);
  }
  return host.to(device);
}

}  // namespace tilewright::testing
