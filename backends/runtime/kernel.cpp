#include "tilewright/kernel.hpp"

#include "backends/runtime/arguments.hpp"
#include "backends/runtime/traced_kernel.hpp"
#include "tilewright/format.hpp"

namespace tilewright {

class detail::KernelState {
 public:
  explicit KernelState(KernelSource kernel) : source(std::move(kernel)) {}

  const KernelSource source;
  LookupTable<TracedKernel> traces;  // by bindings
};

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

}  // namespace

Kernel::Kernel(detail::KernelSource source)
    : state_(std::make_shared<detail::KernelState>(std::move(source))) {}

const std::string& Kernel::name() const { return state_->source.name; }

Kernel Kernel::with(const LaunchOptions& options) const {
  if (options.warps < 1 || options.warps > 32 || !std::has_single_bit(static_cast<unsigned>(options.warps))) {
    fail(ErrorKind::Value, "{}: warps is {}, but must be 1, 2, 4, 8, 16 or 32", name(), options.warps);
  }
  Kernel configured = *this;
  configured.options_ = options;
  return configured;
}

void Kernel::launch_erased(const Stream& stream, const Grid& grid,
                           std::span<const detail::Argument> arguments) const {
  const detail::KernelSource& source = state_->source;
  detail::BoundArguments bound(source, stream.device(), arguments);
  if (!check_grid(source.name, grid)) return;

  detail::TracedKernel& traced = state_->traces.find_or_make(
      bound.bindings(), [&] { return std::make_unique<detail::TracedKernel>(source, bound.bindings()); });
  const detail::Launch launch{grid, stream.handle(), bound.pack(traced.parameters()), bound.ranges()};
  traced.executable_for(stream.device().backend(), options_, launch).launch(launch);
}

}  // namespace tilewright
