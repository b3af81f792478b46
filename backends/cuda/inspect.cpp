// Kernel::inspect for a GPU.
#include <charconv>

#include "backends/cuda/generate.hpp"
#include "backends/cuda/nvrtc.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail {
namespace {

int parse_architecture(std::string_view target) {
  int architecture = 0;
  std::from_chars(target.data() + 3, target.data() + target.size(), architecture);
  if (target != cuda::target_name(architecture) || architecture < cuda::kOldestArchitecture)
    fail(ErrorKind::Value, "inspect: the target is '{}', but a GPU's must be sm_{} or later, as in sm_90",
         target, cuda::kOldestArchitecture);
  return architecture;
}

}  // namespace

KernelReport inspect_for_gpu(const Specialization& kernel, std::string_view target) {
  const int architecture = parse_architecture(target);
  Listing listing;
  const cuda::Source source = cuda::generate(kernel, cuda::target_of(architecture), &listing);
  const cuda::Assembly assembly =
      cuda::assemble(kernel.function.name, source.text, source.function, architecture);
  return {.source = source.text,
          .passes = listing.passes,
          .plan = listing.plan,
          .stack = assembly.stack_bytes,
          .ptx = assembly.ptx,
          .threads = source.threads,
          .registers = assembly.registers,
          .spills = assembly.spill_bytes,
          .shared_memory = source.shared_bytes};
}

}  // namespace tilewright::detail
