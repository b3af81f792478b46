#include "backends/cuda/layout.hpp"

#include <algorithm>

namespace tilewright::detail::cuda {
namespace {

// The axis along which a thread should have consecutive indices, at the expense of coalescing.
std::optional<int> serial_axis(const LayoutPreference& preference) {
  return preference.run_axis || preference.scan_axis == preference.main_axis ? preference.run_axis
                                                                             : preference.scan_axis;
}

// The main axis, the others from the innermost out, and the serial axis last.
std::vector<int> thread_order(int rank, const LayoutPreference& preference) {
  std::vector<int> order;
  if (preference.main_axis) order.push_back(*preference.main_axis);
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (axis != preference.main_axis && axis != serial_axis(preference)) order.push_back(axis);
  }
  if (serial_axis(preference) && serial_axis(preference) != preference.main_axis)
    order.push_back(*serial_axis(preference));
  return order;
}

void spread_threads(Layout& layout, const std::vector<int>& order, int64_t elements, int threads) {
  // Around a scan along the main axis, the outermost axis takes the warps, so that shuffles suffice for the
  // others.
  const bool spares_warps =
      layout.preference.scan_axis && !serial_axis(layout.preference) && order.size() > 1;
  const int64_t inner_threads =
      spares_warps
          ? std::max<int64_t>(kWarp, threads / static_cast<int64_t>(std::bit_floor(
                                                   static_cast<uint64_t>(layout.axes[order.back()].extent))))
          : threads;
  int used = 1;
  for (const int axis : order) {
    AxisLayout& own = layout.axes[axis];
    const int64_t vectors = cdiv(own.extent, own.vector);
    elements /= own.extent;
    own.threads = static_cast<int>(std::min<int64_t>((axis == order.back() ? threads : inner_threads) / used,
                                                     next_power_of_two(vectors)));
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
  if (serial_axis(preference))
    std::rotate(order.begin(), std::ranges::find(order, *serial_axis(preference)), order.end());
  int budget = kAccessesInFlight;
  for (const int axis : order) {
    AxisLayout& own = layout.axes[axis];
    if (axis == serial_axis(preference)) own.order = Order::Blocked;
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
