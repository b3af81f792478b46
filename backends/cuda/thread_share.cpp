#include "backends/cuda/thread_share.hpp"

#include <algorithm>

#include "backends/codegen/spelling.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::cuda {
namespace {

using nest::Axes;

std::string register_name(int axis) { return format("r{}", nest::kAxisNames[axis]); }
std::string step_name(int axis) { return format("step_{}", nest::kAxisNames[axis]); }

std::string times(const std::string& text, int64_t factor) {
  return factor == 1 ? text : format("{} * {}", text, factor);
}

std::string sum_of(const std::vector<std::string>& terms) { return terms.empty() ? "0" : join(terms, " + "); }

}  // namespace

// The main axis is last, so that a wide access is contiguous.
std::vector<int> ThreadShare::dimensions(Axes axes) const {
  std::vector<int> found;
  for (int axis = 0; axis < std::ssize(layout_.axes); ++axis) {
    if ((axes & nest::axis_bit(axis)) != 0 && layout_.axes[axis].registers() > 1) found.push_back(axis);
  }
  std::ranges::stable_partition(found, [&](int axis) { return axis != layout_.preference.main_axis; });
  return found;
}

int ThreadShare::registers(Axes axes) const {
  int count = 1;
  for (const int axis : dimensions(axes)) count *= layout_.axes[axis].registers();
  return count;
}

std::string ThreadShare::sizes(Axes axes) const {
  std::string text;
  for (const int axis : dimensions(axes)) text += format("[{}]", layout_.axes[axis].registers());
  return text;
}

std::string ThreadShare::subscripts(Axes axes) const {
  std::string text;
  for (const int axis : dimensions(axes)) text += format("[{}]", register_name(axis));
  return text;
}

std::string ThreadShare::first_subscripts(Axes axes) const {
  return join(std::vector<std::string>(dimensions(axes).size(), "[0]"), "");
}

std::string ThreadShare::each(Axes axes, int width) const {
  std::string text;
  for (const int axis : dimensions(axes)) {
    const bool strides = width > 1 && axis == layout_.preference.main_axis;
    text += format(strides ? "TW_EACH_BY({}, {}, {}) " : "TW_EACH({}, {}) ", register_name(axis),
                   layout_.axes[axis].registers(), width);
  }
  return text;
}

std::string ThreadShare::loop_over_steps(int axis) const {
  return format("for (int {0} = 0; {0} < {1}; ++{0})", step_name(axis), layout_.axes[axis].steps);
}

std::string ThreadShare::index(int axis, Digits wanted) const {
  const AxisLayout& own = layout_.axes[axis];
  const std::string slot = register_name(axis);
  const int64_t round = own.is_blocked() ? own.vector : int64_t{own.vector} * own.threads;
  std::string digit = own.thread_stride > 1 ? format("thread / {}", own.thread_stride) : "thread";
  if (own.threads * own.thread_stride < block_threads_) digit += format(" % {}", own.threads);

  if (own.order == Order::Fragment)
    return format("fragment_row<{}>({}, {})", own.threads / 8, (wanted & kOfRegister) != 0 ? slot : "0",
                  (wanted & kOfThread) != 0 ? digit : "0");

  std::vector<std::string> terms;
  const auto add = [&](Digits part, bool exists, const std::string& term) {
    if (exists && (wanted & part) != 0) terms.push_back(term);
  };
  add(kOfRegister, own.steps > 1, times(step_name(axis), round * own.repeats));
  add(kOfRegister, own.repeats > 1,
      times(own.vector > 1 ? format("{} / {}", slot, own.vector) : slot, round));
  add(kOfThread, own.threads > 1, times(digit, own.is_blocked() ? own.per_thread() : own.vector));
  add(kOfThread, own.warps > 1,
      times(format("thread / {} % {}", own.warp_stride, own.warps), own.per_thread() * own.threads));
  add(kOfRegister, own.vector > 1, own.repeats > 1 ? format("{} % {}", slot, own.vector) : slot);
  return sum_of(terms);
}

std::string ThreadShare::tile_subscript(int axis) const {
  const AxisLayout& own = layout_.axes[axis];
  std::vector<std::string> terms;
  if (own.steps > 1) terms.push_back(times(step_name(axis), own.registers()));
  if (own.registers() > 1) terms.push_back(register_name(axis));
  return format("[{}]", sum_of(terms));
}

}  // namespace tilewright::detail::cuda
