// What the copies of a Kernel share: its source, and all that has been traced and compiled from it.
#pragma once

#include "backends/runtime/arguments.hpp"
#include "backends/runtime/traced_kernel.hpp"

namespace tilewright::detail {

class KernelState {
 public:
  explicit KernelState(KernelSource kernel) : source(std::move(kernel)) {}

  TracedKernel& trace_for(std::span<const Word> bindings);
  // Without a grid it only compiles.
  void launch(const Stream& stream, const std::optional<Grid>& grid, const LaunchOptions& options,
              std::span<const Argument> arguments);

  const KernelSource source;

 private:
  LookupTable<TracedKernel> traces_;  // by bindings
};

}  // namespace tilewright::detail
