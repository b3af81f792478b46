#include "tilewright/kernel.hpp"

#include "backends/runtime/kernel_state.hpp"
#include "tilewright/detail/format.hpp"
#include "tilewright/detail/plugin.hpp"
#include "tilewright/profiler.hpp"

namespace tilewright {

namespace {

using detail::fail;

// Whether any program runs.
bool check_grid(const std::string& kernel, const Grid& grid) {
  constexpr uint64_t kMaxSize = std::numeric_limits<int32_t>::max();
  if (static_cast<uint64_t>(grid.x | grid.y | grid.z) > kMaxSize) {
    fail(ErrorKind::Value, "{}: the grid is ({}, {}, {}), but each size must be from 0 to {}", kernel, grid.x,
         grid.y, grid.z, kMaxSize);
  }
  int64_t programs = 0;
  if (__builtin_mul_overflow(grid.x * grid.y, grid.z, &programs)) {
    fail(ErrorKind::Value, "{}: the grid ({}, {}, {}) has more than 2^63 programs", kernel, grid.x, grid.y,
         grid.z);
  }
  return programs > 0;
}

[[noreturn]] void refuse_write(const detail::KernelSource& kernel,
                               std::span<const detail::Argument> arguments, int position) {
  const std::string which = detail::ir::describe_argument(kernel.argument_names, position);
  if (arguments[position].form == detail::Argument::Form::Tensor)
    fail(ErrorKind::Value, "{}: {} is read-only, but the kernel writes it", kernel.name, which);
  const std::span<const Tensor> list = arguments[position].tensors();
  fail(ErrorKind::Value, "{}: {} has a read-only tensor at index {}, but the kernel writes it", kernel.name,
       which, std::ranges::find_if(list, &Tensor::is_read_only) - list.begin());
}

Device device_of(std::span<const detail::Argument> arguments) {
  for (const detail::Argument& argument : arguments) {
    if (!argument.tensors().empty()) return argument.tensor->device();
  }
  return Device::cpu();
}

}  // namespace

detail::TracedKernel& detail::KernelState::trace_for(std::span<const Word> bindings) {
  return traces_.find_or_make(bindings, [&] { return std::make_unique<TracedKernel>(source, bindings); });
}

void detail::KernelState::launch(const Stream& stream, const std::optional<Grid>& grid,
                                 const LaunchOptions& options, std::span<const Argument> arguments) {
  BoundArguments bound(source, stream.device(), arguments);
  if (grid && !check_grid(source.name, *grid)) return;
  TracedKernel& traced = trace_for(bound.bindings());
  if (const uint64_t forbidden = bound.read_only() & traced.store_targets(); forbidden != 0 && grid)
    refuse_write(source, arguments, std::countr_zero(forbidden));
  Backend& backend = stream.device().backend();
  const auto general = [&]() -> const TracedKernel& { return trace_for(bound.general_bindings(source)); };
  const auto run = [&](const int64_t* table) {
    Launch launch{grid.value_or(1), stream.handle(), bound.pack(traced.parameters(), table),
                  bound.ranges(),   arguments,       stream.on_failure()};
    const Compiled& compiled = traced.compiled_for(backend, options, launch, std::cref(general));
    if (!grid) return;
    if (compiled.trace != &traced) launch.parameters = bound.pack(compiled.trace->parameters(), table);
    const Executable& executable = *compiled.executable;
    Profiler* profiler = Profiler::current();
    if (profiler == nullptr || stream.is_capturing()) return executable.launch(launch);
    profiler->record(source.name, backend.seconds_for([&] { executable.launch(launch); }, stream.handle()));
  };
  bound.table().empty() ? run(nullptr) : backend.with_table(bound.table(), stream.handle(), std::cref(run));
}

Kernel::Kernel(detail::KernelSource source, std::vector<std::string> argument_names) {
  if (!argument_names.empty() && argument_names.size() != source.parameters.size()) {
    fail(ErrorKind::Value, "{}: has {} parameters, but {} names were given", source.name,
         source.parameters.size(), argument_names.size());
  }
  source.argument_names = std::move(argument_names);
  state_ = std::make_shared<detail::KernelState>(std::move(source));
  detail::announce(*this);
}

KernelReport Kernel::inspect_erased(std::string_view target,
                                    std::span<const detail::Argument> arguments) const {
  detail::BoundArguments bound(state_->source, device_of(arguments), arguments);
  const detail::TracedKernel& traced = state_->trace_for(bound.bindings());
  const detail::Launch launch{1, nullptr, bound.pack(traced.parameters(), bound.table().data()),
                              bound.ranges(), arguments};
  const bool is_gpu = target.starts_with("sm_");
  const std::vector<detail::ParameterFacts> facts = traced.facts_of(launch, is_gpu);
  return (is_gpu ? detail::inspect_for_gpu : detail::inspect_for_cpu)({traced.function(), facts, options_},
                                                                      target);
}

const std::string& Kernel::name() const { return state_->source.name; }
const detail::KernelSource& Kernel::source() const { return state_->source; }

Kernel Kernel::with(const LaunchOptions& options) const {
  if (options.warps < 1 || options.warps > 32 || !std::has_single_bit(static_cast<unsigned>(options.warps))) {
    fail(ErrorKind::Value, "{}: warps is {}, but must be 1, 2, 4, 8, 16 or 32", name(), options.warps);
  }
  if (options.occupancy < 0 || options.occupancy > 32)
    fail(ErrorKind::Value, "{}: occupancy is {}, but must be from 0 to 32", name(), options.occupancy);
  if (options.stages < 1 || options.stages > 8)
    fail(ErrorKind::Value, "{}: stages is {}, but must be from 1 to 8", name(), options.stages);
  Kernel configured = *this;
  configured.options_ = options;
  return configured;
}

void Kernel::launch_erased(const Stream& stream, const std::optional<Grid>& grid,
                           std::span<const detail::Argument> arguments) const {
  state_->launch(stream, grid, options_, arguments);
}

}  // namespace tilewright
