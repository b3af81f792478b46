#include "tests/support/interpreted_gpu.hpp"

#include <atomic>
#include <optional>
#include <utility>

#include "backends/cuda/architecture.hpp"
#include "backends/cuda/generate.hpp"
#include "backends/runtime/backend.hpp"
#include "backends/runtime/executable.hpp"
#include "tilewright/error.hpp"

namespace tilewright::testing {
namespace {

using namespace detail;

std::atomic<int64_t> compiled = 0;
std::atomic<int64_t> traps = 0;

class InterpretedGpu final : public Backend {
 public:
  InterpretedGpu() : Backend(DeviceKind::Cuda, 98, cuda::kSmallestGpu) {}

  std::string description() const override { return "the interpreter, as a GPU"; }
  std::shared_ptr<void> create_stream() override { return std::make_shared<int>(); }
  bool is_capturing(void* stream) const override { return stream != nullptr; }
  void synchronize_stream(void* /*stream*/) override { synchronize(); }

  void poll(void* stream) override {
    if (!is_capturing(stream)) synchronize();
  }

  void synchronize() override {
    if (const auto message = std::exchange(failed_check_, std::nullopt))
      throw Error(ErrorKind::Index, *message);
  }

  bool uses_alignment() const override { return true; }

  std::unique_ptr<Executable> compile(const Specialization& kernel) override {
    ++compiled;
    cuda::generate(kernel, cuda::target_of(properties()));  // which refuses tiles that do not fit
    return std::make_unique<CarryingOn>(*this, interpreter_backend().compile(kernel));
  }

 private:
  class CarryingOn final : public Executable {
   public:
    CarryingOn(InterpretedGpu& device, std::unique_ptr<Executable> kernel)
        : device_(device), kernel_(std::move(kernel)) {}

    void launch(const Launch& launch) const override {
      try {
        kernel_->launch(launch);
      } catch (const Error& error) {
        if (std::string_view(error.what()).find("(checked at ") == std::string_view::npos) {
          device_.failed_check_.reset();
          throw;
        }
        traps += launch.on_failure == OnFailure::Trap ? 1 : 0;
        if (!device_.failed_check_) device_.failed_check_ = error.what();
      }
    }

   private:
    InterpretedGpu& device_;
    std::unique_ptr<Executable> kernel_;
  };

  std::optional<std::string> failed_check_;
};

}  // namespace

Device interpreted_gpu() {
  static auto* const backend = new InterpretedGpu;
  return Device(*backend);
}

int64_t kernels_of_interpreted_gpu() { return compiled; }
int64_t traps_of_interpreted_gpu() { return traps; }

Stream capturing_stream() { return Stream::create(interpreted_gpu()); }

}  // namespace tilewright::testing
