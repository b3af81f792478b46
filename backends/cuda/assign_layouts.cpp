#include "backends/cuda/assign_layouts.hpp"

#include <algorithm>
#include <utility>

#include "backends/cuda/coalesce.hpp"
#include "backends/cuda/dot_plan.hpp"

namespace tilewright::detail::cuda {
namespace {

using nest::Effect;
using nest::Expr;
using nest::Nest;
using nest::Place;

class Assigner {
 public:
  Assigner(nest::Program& program, int threads) : program_(program), threads_(threads) {
    nest::for_each_nest(program.body, [&](const Nest& nest) {
      waiting_.push_back(&nest);
      places_[&nest] = nest.places();
      if (touches_tiles(nest)) merge_preference(nest);
    });
    std::ranges::stable_sort(waiting_, std::greater{},
                             [](const Nest* nest) { return nest->extents.product(); });
    nest::for_each<nest::Dot>(program.body, [&](const nest::Dot& dot) {
      const DotPlan& plan = plan_of(dot);
      propagate(plan.layout, program.place(dot.total));
      const int a = dot.operands[plan.a_side].buffer;
      if (is_tile(program.place(a))) tile_layouts_[a] = fragments_of_a(plan, program.buffers[a]);
    });
    nest::for_each<nest::Scan>(program.body, [&](const nest::Scan& scan) {
      const Shape& shape = *program.buffers[scan.tiles[0]].tile;
      preferences_[{shape.begin(), shape.end()}].scan_axis = scan.axis;
    });
    // A dot's total must stay in registers, so its offer comes first.
    for (auto& [nest, places] : places_)
      std::ranges::stable_partition(places,
                                    [&](const Place& place) { return tile_layouts_.contains(place.buffer); });
    propagate_to_users(true);
    while (!waiting_.empty()) {
      choose_for_largest();
      propagate_to_users(false);
    }
  }

  std::map<const Nest*, Layout> take() { return std::move(layouts_); }

 private:
  bool is_tile(const Place& place) const {
    return program_.buffers[place.buffer].tile && shared_tile(program_.buffers[place.buffer]) == nullptr;
  }

  bool touches_tiles(const Nest& nest) const {
    return std::ranges::any_of(places_.at(&nest), [&](const Place& place) { return is_tile(place); });
  }

  static std::vector<int64_t> shape_of(const Nest& nest) {
    return {nest.extents.begin(), nest.extents.end()};
  }

  void merge_preference(const Nest& nest) {
    const LayoutPreference own = preferred_layout(program_, nest, threads_);
    LayoutPreference& common = preferences_.try_emplace(shape_of(nest), own).first->second;
    if (std::pair(own.scatters, own.vector) > std::pair(common.scatters, common.vector))
      common = {own.main_axis, own.vector, common.run_axis, own.scatters};
    if (own.run_axis) common.run_axis = own.run_axis;
  }

  Layout own_layout(const Nest& nest) {
    const LayoutPreference preference =
        touches_tiles(nest) ? preferences_.at(shape_of(nest)) : preferred_layout(program_, nest, threads_);
    return choose_layout(nest.extents, preference, threads_);
  }

  void choose_for_largest() {
    const Nest& nest = *waiting_.front();
    waiting_.erase(waiting_.begin());
    const Layout& layout = layouts_[&nest] = own_layout(nest);
    if (layout.preference.run_axis) return;
    // Its results and what it broadcasts. The threads that want an element may then each compute it.
    for (const Place& place : places_.at(&nest)) {
      const bool is_smaller =
          is_tile(place) && program_.buffers[place.buffer].elements() < nest.extents.product();
      if (is_smaller) propagate(layout, place);
    }
    if (nest.effect == Effect::Reduce) propagate(layout, *nest.target);
  }

  void propagate(const Layout& layout, const Place& place) {
    if (const std::optional<TileLayout> seen = tile_layout(program_, layout, place))
      has_changed_ |= tile_layouts_.try_emplace(place.buffer, *seen).second;
  }

  void propagate_to_users(bool is_binding) {
    while (std::exchange(has_changed_, false))
      std::erase_if(waiting_, [&](const Nest* nest) { return inherits(*nest, is_binding); });
  }

  bool inherits(const Nest& nest, bool is_binding) {
    if (nest.effect == Effect::Atomic && !is_small_update(program_, nest, threads_)) return false;
    if (nest.target && is_computed_once(program_, nest, *nest.target)) return false;
    for (const Place& source : places_.at(&nest)) {
      const std::optional<Layout> layout = offered_by(source, nest);
      if (!layout || (!is_binding && !suits(*layout, nest))) continue;
      layouts_[&nest] = *layout;
      for (const Place& place : places_.at(&nest)) {
        if (is_tile(place)) propagate(*layout, place);
      }
      return true;
    }
    return false;
  }

  // The layout of the tile at `place`, if that has one and spans the nest.
  std::optional<Layout> offered_by(const Place& place, const Nest& nest) const {
    const auto found = tile_layouts_.find(place.buffer);
    if (found == tile_layouts_.end()) return std::nullopt;
    const Shape& tile = *program_.buffers[place.buffer].tile;
    const auto axes = tile_axes(tile, place.offset);
    if (!axes || tile.product() != nest.extents.product()) return std::nullopt;
    Layout layout{std::vector<AxisLayout>(nest.extents.size()), {}};
    for (size_t n = 0; n < axes->size(); ++n) {
      const AxisLayout& own = layout.axes[(*axes)[n]] = found->second[n];
      if (own.vector > layout.preference.vector) layout.preference = {(*axes)[n], own.vector};
    }
    return layout;
  }

  // It must not cost a thread more rounds of accesses than its own layout would, nor scatter them.
  bool suits(const Layout& layout, const Nest& nest) {
    const Layout own = own_layout(nest);
    const std::optional<int> main = own.preference.main_axis;
    // Indices are cheap for several threads to load each, unlike values that take work.
    const int64_t most = std::max<int64_t>(own.per_thread() * layout.preference.vector,
                                           is_floating(nest.value->type) ? 1 : kAccessesInFlight);
    if (own.preference.run_axis || layout.per_thread() > most) return false;
    return !main || std::ranges::none_of(layout.axes, [&](const AxisLayout& other) {
      return other.threads > 1 && other.thread_stride < layout.axes[*main].thread_stride;
    });
  }

  nest::Program& program_;
  int threads_;
  std::vector<const Nest*> waiting_;  // the largest first
  std::map<const Nest*, std::vector<Place>> places_;
  std::map<std::vector<int64_t>, LayoutPreference> preferences_;  // by shape
  std::map<int, TileLayout> tile_layouts_;                        // by tile
  bool has_changed_ = false;                                      // among those
  std::map<const Nest*, Layout> layouts_;
};

}  // namespace

std::map<const Nest*, Layout> assign_layouts(nest::Program& program, int threads) {
  return Assigner(program, threads).take();
}

std::optional<TileLayout> tile_layout(const nest::Program& program, const Layout& layout,
                                      const Place& place) {
  const auto axes = tile_axes(*program.buffers[place.buffer].tile, place.offset);
  if (!axes || shared_tile(program.buffers[place.buffer]) != nullptr) return std::nullopt;
  TileLayout seen;
  int64_t registers = 1;
  for (const int axis : *axes) registers *= seen.emplace_back(layout.axes[axis]).per_thread();
  return registers <= kMaxRegistersForATile ? std::optional(seen) : std::nullopt;
}

std::optional<std::vector<int>> tile_axes(const Shape& tile, Expr offset) {
  const nest::Linear form = nest::Linear::of(offset);
  const Shape strides = row_major_strides(tile);
  std::vector<int> axes;
  for (int axis = 0; axis < tile.size(); ++axis) {
    if (tile[axis] == 1) continue;
    const auto term = std::ranges::find(form.terms, strides[axis], &nest::Linear::Term::coefficient);
    if (term == form.terms.end() || term->atom->kind != nest::Kind::Index ||
        term->atom->range.high != tile[axis] - 1)
      return std::nullopt;
    axes.push_back(static_cast<int>(term->atom->number));
  }
  return axes.size() == form.terms.size() && form.constant == 0 ? std::optional(axes) : std::nullopt;
}

}  // namespace tilewright::detail::cuda
