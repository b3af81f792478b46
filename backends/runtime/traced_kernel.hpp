// One trace of a kernel, and the code compiled from it: one executable for each device, set of options and
// set of facts about the arguments.
#pragma once

#include "backends/runtime/alignment_groups.hpp"
#include "backends/runtime/backend.hpp"
#include "backends/runtime/executable.hpp"
#include "backends/runtime/lookup_table.hpp"

namespace tilewright::detail {

class TracedKernel;

struct Compiled {
  std::unique_ptr<Executable> executable;
  const TracedKernel* trace;  // whose parameters it takes
};

class TracedKernel {
 public:
  using Lazy = std::function<const TracedKernel&()>;

  TracedKernel(const KernelSource& source, std::span<const Word> bindings);

  std::span<const ir::Parameter> parameters() const { return function_.parameters; }

  const ir::Function& function() const { return function_; }
  // The positions in the signature of the tensors that it may write.
  std::span<const int> written() const { return written_; }
  // A bit is set for each position that a store or an atomic can point into. Unlike `written`, this leaves
  // out an input whose pointer only meets an output's in a load.
  uint64_t store_targets() const { return store_targets_; }

  // Finds or compiles it, if these arguments are the first of their kind. Code that was compiled ahead of
  // time comes first, also where it assumes less: no alignment, or nothing at all, which takes the trace
  // `general()`.
  const Compiled& compiled_for(Backend& backend, const LaunchOptions& options, const Launch& launch,
                               const Lazy& general);

  // What `compiled_for` would assume.
  std::vector<ParameterFacts> facts_of(const Launch& launch, bool uses_alignment) const;

 private:
  // A bit for each position whose bytes overlap another's, where either is written.
  uint64_t find_aliases(const Launch& launch) const;
  int usable_elements(const AlignmentGroup& group, std::span<const uint64_t> values) const;
  std::vector<ParameterFacts> facts_for(uint64_t aliases, std::span<const Word> group_elements) const;
  // Among the precompiled kernels. The executable is null if there is none.
  static Compiled find_unaligned(const Lazy& trace, Backend& backend, const LaunchOptions& options,
                                 uint64_t aliases);

  ir::Function function_;
  std::vector<int> pointers_;  // positions in the signature
  std::vector<int> written_;
  uint64_t store_targets_;
  std::vector<AlignmentGroup> groups_;
  LookupTable<Compiled> compiled_;
};

}  // namespace tilewright::detail
