// A launch's arguments, checked against the kernel's signature and put in the form that compiled code takes.
#pragma once

#include "backends/runtime/executable.hpp"

namespace tilewright::detail {

class BoundArguments {
 public:
  BoundArguments(const KernelSource& kernel, Device device, std::span<const Argument> arguments);

  // What the trace depends on: see trace_kernel.
  std::span<const Word> bindings() const { return {bindings_.data(), count_}; }
  std::span<const ByteRange> ranges() const { return {ranges_.data(), count_}; }

  // The values of the parameters that a trace with these bindings declared.
  std::span<uint64_t> pack(std::span<const ir::Parameter> parameters);

 private:
  std::span<const Argument> arguments_;
  size_t count_;
  // Only the first entries of each are set: a warm launch cannot afford to clear them.
  std::array<Word, kMaxArguments> bindings_;
  std::array<uint64_t, kMaxArguments> numbers_;
  std::array<ByteRange, kMaxArguments> ranges_;
  std::array<uint64_t, kMaxParameters> packed_;
};

}  // namespace tilewright::detail
