// The CPU as a device.
#pragma once

#include "backends/cpu/target.hpp"
#include "backends/runtime/backend.hpp"

namespace tilewright::detail::cpu {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const Target& target) : Backend(DeviceKind::Cpu, 0), target_(target) {}

  std::string description() const override;
  void zero(void* data, size_t bytes, void* stream) override;
  std::unique_ptr<Executable> compile(const Specialization& kernel) override;
  void await_compiles() override;
  std::vector<std::string> precompiled_targets() const override;
  std::unique_ptr<Executable> find_precompiled(const Specialization& kernel) override;

 private:
  const Target& target_;
};

}  // namespace tilewright::detail::cpu
