// The interpreter as a device.
#include "backends/runtime/backend.hpp"

#include "backends/interp/interpreter.hpp"
#include "backends/runtime/messages.hpp"
#include "tilewright/detail/fork_safe_statics.hpp"

namespace tilewright::detail {
namespace {

class InterpretedKernel final : public Executable {
 public:
  explicit InterpretedKernel(const ir::Function& function)
      : function_(function), first_message_(register_messages(function)) {}

  void launch(const Launch& launch) const override { interp::run(function_, first_message_, launch); }

 private:
  const ir::Function& function_;
  int first_message_;
};

class InterpreterBackend final : public Backend {
 public:
  InterpreterBackend() : Backend(DeviceKind::Interpreter, 0) {}

  std::string description() const override { return "the interpreter"; }

  std::unique_ptr<Executable> compile(const Specialization& kernel) override {
    return std::make_unique<InterpretedKernel>(kernel.function);
  }
};

}  // namespace

Backend& interpreter_backend() {
  static auto* const backend = new InterpreterBackend;
  return *backend;
}

}  // namespace tilewright::detail
