// What passes between a launch and a back end.
#pragma once

#include <span>

#include "dsl/passes/compile.hpp"
#include "tilewright/kernel.hpp"

namespace tilewright::detail {

// Limits on a kernel's signature, and on the parameters that its views expand to.
inline constexpr int kMaxArguments = 64;
inline constexpr int kMaxParameters = 256;

// A traced kernel, with what may be assumed of its arguments. The function outlives what is compiled from it.
struct Specialization {
  const ir::Function& function;
  std::span<const ParameterFacts> facts;
  LaunchOptions options;
};

struct Launch {
  Grid grid;  // never empty
  void* stream;
  std::span<uint64_t> parameters;       // each in its low bytes, as it would lie in memory
  std::span<const ByteRange> ranges;    // by position in the signature; empty for a number
  std::span<const Argument> arguments;  // likewise
  OnFailure on_failure = OnFailure::Raise;
};

class Executable {
 public:
  virtual ~Executable() = default;

  virtual void launch(const Launch& launch) const = 0;
};

// The back ends define these, for Kernel::inspect.
KernelReport inspect_for_gpu(const Specialization& kernel, std::string_view target);
KernelReport inspect_for_cpu(const Specialization& kernel, std::string_view target);

}  // namespace tilewright::detail
