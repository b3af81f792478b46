#include "backends/runtime/traced_kernel.hpp"

#include <utility>

#include "backends/runtime/lists.hpp"
#include "backends/runtime/system.hpp"
#include "dsl/passes/memory_use.hpp"
#include "dsl/trace/tracer.hpp"
#include "tilewright/detail/dump.hpp"
#include "tilewright/precompile.hpp"

namespace tilewright::detail {
namespace {

// Accesses beyond these keep their natural alignment.
constexpr size_t kMaxGroups = 64;
// The groups do not depend on what is kept, but expressions could grow without bounds if nothing were.
constexpr int64_t kAmpleBytes = int64_t{1} << 40;

// This is a flow-insensitive points-to analysis. Pointers flow round loops through variables, so it iterates
// to a fixed point.
uint64_t find_store_targets(const ir::Function& function) {
  std::vector<uint64_t> points_to(function.nodes.size());
  uint64_t targets = 0;
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    ir::walk(function.body, [&](const ir::Node& node) {
      if (node.writes_memory()) targets |= points_to[node.operands[0]->id];
      uint64_t positions = 0;
      if (node.opcode == ir::Opcode::Parameter)
        positions = uint64_t{1} << function.parameters[node.attribute].position;
      for (const ir::Node* operand : node.operands)
        positions |= operand->type.pointer ? points_to[operand->id] : 0;
      uint64_t& known = points_to[node.writes_variable() ? node.operands[0]->id : node.id];
      has_grown |= (positions & ~known) != 0;
      known |= positions;
    });
  }
  return targets;
}

}  // namespace

TracedKernel::TracedKernel(const KernelSource& source, std::span<const Word> bindings)
    : function_(trace_kernel(source, bindings)), store_targets_(find_store_targets(function_)) {
  const auto count = static_cast<int>(function_.parameters.size());
  if (count > kMaxParameters) {
    fail(ErrorKind::Kernel,
         "{}: its arguments hold {} pointers, sizes, strides and scalars, but the limit is {}",
         function_.name, count, kMaxParameters);
  }
  if (dump_is_on()) dump(function_.name, "ir", ir::print(function_));

  const MemoryUse memory(function_);
  for (int n = 0; n < count; ++n) {
    const ir::Parameter& parameter = function_.parameters[n];
    if (!parameter.points_at_tensors()) continue;
    pointers_.push_back(parameter.position);
    if (memory.is_written(n)) written_.push_back(parameter.position);
  }
  PassManager passes;
  nest::Program generic =
      compile_to_nests(passes, function_, std::vector<ParameterFacts>(count), {.bytes = kAmpleBytes});
  groups_ = find_alignment_groups(generic);
  groups_.resize(std::min(groups_.size(), kMaxGroups));
}

const Compiled& TracedKernel::compiled_for(Backend& backend, const LaunchOptions& options,
                                           const Launch& launch, const Lazy& general) {
  constexpr size_t kFixed = 3;
  const uint64_t aliases = find_aliases(launch);
  const size_t groups = backend.uses_alignment() ? groups_.size() : 0;

  std::array<Word, kFixed + kMaxGroups> key;
  key[0] = reinterpret_cast<Word>(&backend);
  key[1] = backend.kind() == DeviceKind::Cuda
               ? options.occupancy << 16 | options.warps << 8 | options.stages << 1 | int{options.fast_math}
               : 0;
  key[2] = static_cast<Word>(aliases);
  for (size_t n = 0; n < groups; ++n) key[kFixed + n] = usable_elements(groups_[n], launch.parameters);

  return compiled_.find_or_make({key.data(), kFixed + groups}, [&] {
    const std::vector<ParameterFacts> facts = facts_for(aliases, {key.data() + kFixed, groups});
    if (backend.is_recording() || !backend.precompiled_targets().empty()) {
      Compiled found{backend.find_precompiled({function_, facts, options}), this};
      if (!found.executable && groups > 0)
        found = find_unaligned([&]() -> const TracedKernel& { return *this; }, backend, options, aliases);
      if (!found.executable) found = find_unaligned(general, backend, options, ~uint64_t{0});
      if (found.executable) return std::make_unique<Compiled>(std::move(found));
    }
    if (backend.kind() != DeviceKind::Interpreter && !is_jit_enabled()) {
      fail(ErrorKind::System,
           "{}: it was not compiled ahead of time for {} with these constants, types and ranks, and the JIT "
           "is off. Add such a launch, or the operator, to tilewright_add_kernels",
           function_.name, backend.description());
    }
    return std::make_unique<Compiled>(Compiled{backend.compile({function_, facts, options}), this});
  });
}

std::vector<ParameterFacts> TracedKernel::facts_of(const Launch& launch, bool uses_alignment) const {
  std::vector<Word> elements(uses_alignment ? groups_.size() : 0);
  for (size_t n = 0; n < elements.size(); ++n) elements[n] = usable_elements(groups_[n], launch.parameters);
  return facts_for(find_aliases(launch), elements);
}

Compiled TracedKernel::find_unaligned(const Lazy& trace, Backend& backend, const LaunchOptions& options,
                                      uint64_t aliases) {
  try {
    const TracedKernel& own = trace();
    return {backend.find_precompiled({own.function_, own.facts_for(aliases, {}), options}), &own};
  } catch (const Error& error) {
    // A kernel that is within the limits with all that the launch knows may not be with less.
    if (error.kind() != ErrorKind::Kernel) throw;
    if (backend.is_recording())
      warn(format("{}. So it only serves the strides, alignment and overlaps of its samples.", error.what()));
    return {};
  }
}

uint64_t TracedKernel::find_aliases(const Launch& launch) const {
  const auto overlap = [&](int a, int b) {
    return launch.ranges[a].overlaps(launch.ranges[b]) &&
           any_overlap(launch.arguments[a].tensors(), launch.ranges[a], launch.arguments[b].tensors(),
                       launch.ranges[b]);
  };
  uint64_t aliases = 0;
  for (const int output : written_) {
    for (const int other : pointers_) {
      if (other != output && overlap(output, other)) {
        aliases |= (uint64_t{1} << output) | (uint64_t{1} << other);
      }
    }
  }
  return aliases;
}

int TracedKernel::usable_elements(const AlignmentGroup& group, std::span<const uint64_t> values) const {
  const int element_bits =
      std::countr_zero(static_cast<unsigned>(size_of(function_.parameters[group.pointer].element)));
  uint64_t bits = group.max_elements | (values[group.pointer] >> element_bits);
  for (const auto [stride, shift] : group.strides)
    bits |= values[stride] % (1 << shift) == 0 ? values[stride] >> shift : 1;
  return 1 << std::countr_zero(bits);
}

std::vector<ParameterFacts> TracedKernel::facts_for(uint64_t aliases,
                                                    std::span<const Word> group_elements) const {
  std::vector<ParameterFacts> facts;
  facts.reserve(function_.parameters.size());
  for (const ir::Parameter& parameter : function_.parameters) {
    facts.push_back({.aliased = parameter.points_at_tensors() && ((aliases >> parameter.position) & 1) != 0});
  }
  const auto raise = [&](int parameter, Word divisor) {
    facts[parameter].divisor = std::max(facts[parameter].divisor, static_cast<int>(divisor));
  };
  for (size_t n = 0; n < group_elements.size(); ++n) {
    const AlignmentGroup& group = groups_[n];
    raise(group.pointer, group_elements[n] * size_of(function_.parameters[group.pointer].element));
    for (const auto [stride, shift] : group.strides)
      raise(stride, group_elements[n] > 1 ? group_elements[n] << shift : 1);
  }
  return facts;
}

}  // namespace tilewright::detail
