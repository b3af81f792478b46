// A launch's arguments, checked against the kernel's signature and put in the form that compiled code takes.
#pragma once

#include "backends/runtime/executable.hpp"

namespace tilewright::detail {

class BoundArguments {
 public:
  BoundArguments(const KernelSource& kernel, Device device, std::span<const Argument> arguments);

  // What the trace depends on: see trace_kernel.
  std::span<const Word> bindings() const { return {bindings_.data(), count_}; }
  // The same without what is known of strides and offsets, so that its trace serves any.
  std::vector<Word> general_bindings(const KernelSource& kernel) const;
  std::span<const ByteRange> ranges() const { return {ranges_.data(), count_}; }

  // A bit is set for each position that holds a read-only tensor.
  uint64_t read_only() const { return read_only_; }

  // All the lists, one after the other.
  std::span<const int64_t> table() const { return table_; }

  // The values of the parameters that a trace with these bindings declared. The kernel finds the table at
  // `table`.
  std::span<uint64_t> pack(std::span<const ir::Parameter> parameters, const int64_t* table);

 private:
  std::span<const Argument> arguments_;
  size_t count_;
  uint64_t read_only_ = 0;
  std::vector<int64_t> table_;
  // Only the first entries of each are set: a warm launch cannot afford to clear them.
  std::array<Word, kMaxArguments> bindings_;
  std::array<uint64_t, kMaxArguments> numbers_;  // of a TensorList, its origin
  std::array<size_t, kMaxArguments> table_starts_;
  std::array<ByteRange, kMaxArguments> ranges_;
  std::array<uint64_t, kMaxParameters> packed_;
};

}  // namespace tilewright::detail
