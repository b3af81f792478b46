#include "backends/cuda/layout.hpp"

#include <algorithm>

namespace tilewright::detail::cuda {
namespace {

// The main axis, the others from the innermost out, and the run axis last.
std::vector<int> thread_order(int rank, const LayoutPreference& preference) {
  std::vector<int> order;
  if (preference.main_axis) order.push_back(*preference.main_axis);
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (axis != preference.main_axis && axis != preference.run_axis) order.push_back(axis);
  }
  if (preference.run_axis && preference.run_axis != preference.main_axis)
    order.push_back(*preference.run_axis);
  return order;
}

void spread_threads(Layout& layout, const std::vector<int>& order, int64_t elements, int threads) {
  int used = 1;
  for (const int axis : order) {
    AxisLayout& own = layout.axes[axis];
    const int64_t vectors = cdiv(own.extent, own.vector);
    elements /= own.extent;
    own.threads = static_cast<int>(std::min<int64_t>(threads / used, next_power_of_two(vectors)));
    // Where over a quarter would be padding, other axes make better use of half of the threads.
    const auto is_wasteful = [&] { return 3 * cdiv(vectors, own.threads) * own.threads > 4 * vectors; };
    while (own.threads > kLeastMainThreads && is_wasteful() && elements * used * (own.threads / 2) >= threads)
      own.threads /= 2;
    own.thread_stride = own.threads > 1 ? used : 1;
    used *= own.threads;
  }
}

}  // namespace

int Layout::duplicate_bits(int threads) const {
  int bits = threads - 1;
  for (const AxisLayout& axis : axes) bits &= ~axis.thread_bits();
  return bits;
}

int64_t Layout::per_thread() const {
  int64_t count = 1;
  for (const AxisLayout& axis : axes) count *= axis.per_thread();
  return count;
}

Layout choose_layout(const Shape& extents, const LayoutPreference& preference, int threads) {
  Layout layout{{}, preference};
  for (const int64_t extent : extents) layout.axes.push_back({extent});
  if (preference.main_axis) {
    // Busy threads come before wide accesses.
    const int64_t share = next_power_of_two(cdiv(extents.product(), threads));
    const int64_t widest = std::min(share, next_power_of_two(extents[*preference.main_axis]));
    layout.axes[*preference.main_axis].vector =
        static_cast<int>(std::min<int64_t>(preference.vector, widest));
  }
  std::vector<int> order = thread_order(extents.size(), preference);
  spread_threads(layout, order, extents.product(), threads);

  // What is left of each axis goes to registers while they last, and then to a loop.
  if (preference.run_axis)
    std::rotate(order.begin(), std::ranges::find(order, *preference.run_axis), order.end());
  int budget = kAccessesInFlight;
  for (const int axis : order) {
    AxisLayout& own = layout.axes[axis];
    if (axis == preference.run_axis) own.order = Order::Blocked;
    if (own.is_blocked()) own.vector = 1;
    const int64_t left = cdiv(own.extent, own.vector * own.threads);
    own.steps = cdiv(left, budget);
    const auto registers = static_cast<int>(cdiv(left, own.steps));
    (own.is_blocked() ? own.vector : own.repeats) = registers;
    budget /= registers;
  }
  return layout;
}

}  // namespace tilewright::detail::cuda
