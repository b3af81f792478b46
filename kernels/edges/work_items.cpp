#include "kernels/edges/work_items.hpp"

#include <utility>

#include "kernels/support/search.hpp"

namespace tilewright::detail {
namespace {

using Body = std::function<void(const WorkItem&)>;

WorkItem one_group(const tl::Scalar<int64_t>& group, const tl::Scalar<int64_t>& size,
                   const tl::Scalar<int64_t>& begin, const tl::Scalar<int64_t>& end) {
  return {tl::full<int64_t>(1, group), tl::full<int64_t>(1, size), tl::full<bool>(1, true), begin, end};
}

using DegreeTable = tl::View<const int32_t>;

template <class Rank, class... Mask>
auto field(const DegreeTable& by_degree, DegreeOrder::Field which, const Rank& rank, const Mask&... mask) {
  return tl::cast<int64_t>(tl::load(by_degree.at(int{which}, rank), mask...));
}

WorkItem chunk_of_long_group(const WorkItems& items, const DegreeTable& by_degree) {
  auto program = tl::program_id(0);
  tl::Var rank = program;
  tl::if_(items.takes_partials(), [&] {
    rank = find_last(items.long_groups, items.PROBES, [&](const auto& tried, const auto& present) {
      return field(by_degree, DegreeOrder::kFirstPartial, tried, present) <= program;
    });
  });
  const auto own = [&](DegreeOrder::Field which) { return field(by_degree, which, rank.get()); };
  auto begin = own(DegreeOrder::kBegin);
  auto size = own(DegreeOrder::kSize);
  auto first_partial = own(DegreeOrder::kFirstPartial);
  auto chunk = tl::where(items.takes_partials(), program - first_partial + 1, 0);
  WorkItem item = one_group(own(DegreeOrder::kGroup), size, begin + (chunk << items.chunk_bits),
                            begin + tl::minimum(size, (chunk + 1) << items.chunk_bits));
  item.partials.emplace(WorkItem::Partials{
      items.pass, items.takes_partials(), program, first_partial,
      tl::where(items.takes_partials(), 0, first_partial + ((size - 1) >> items.chunk_bits))});
  return item;
}

WorkItem row_per_lane(const WorkItems& items, const DegreeTable& by_degree) {
  auto first = items.long_groups + (tl::program_id(0) - items.long_groups) * items.LANES;
  auto rank = first + tl::arange(0, items.LANES);
  auto exists = rank < by_degree.size(1);
  const auto of_lanes = [&](DegreeOrder::Field which) { return field(by_degree, which, rank, exists); };
  return {of_lanes(DegreeOrder::kGroup),
          of_lanes(DegreeOrder::kSize),
          exists,
          0,
          field(by_degree, DegreeOrder::kSize, first),
          of_lanes(DegreeOrder::kBegin)};
}

void for_each_by_degree(const WorkItems& items, const DegreeTable& by_degree, const Body& body) {
  if (items.pass == Pass::Partials) return body(chunk_of_long_group(items, by_degree));
  tl::if_(items.takes_partials() || tl::program_id(0) < items.long_groups, [&] {
    body(chunk_of_long_group(items, by_degree));
  }).else_([&] { body(row_per_lane(items, by_degree)); });
}

void for_each_by_chunks(const WorkItems& items, const Body& body) {
  const Indices& row_ptr = items.row_ptr;
  const tl::Scalar<bool> takes_partials = items.takes_partials();
  auto first = tl::program_id(0) * items.per_program;
  auto units = tl::where(takes_partials, first + 1, row_ptr.size(0) - 1);
  auto chunk_size = tl::Scalar<int64_t>(1) << items.chunk_bits;
  for (auto unit : tl::range(first, tl::minimum(first + items.per_program, units))) {
    tl::Var found = unit;
    tl::if_(takes_partials, [&] {
      found = find_last(row_ptr.size(0) - 1, items.PROBES, [&](const auto& group, const auto& present) {
        return tl::load(row_ptr.at(group), present) <= unit * chunk_size;
      });
    });
    const tl::Scalar<int64_t> group = found;
    // A GPU goes on after it has reported a bad start.
    auto begin = tl::clamp(tl::load(row_ptr.at(group)), 0, items.positions);
    auto end = tl::clamp(tl::load(row_ptr.at(group + 1)), begin, items.positions);
    auto first_partial = ((begin + chunk_size - 1) >> items.chunk_bits) + 1;
    auto end_partial = (end + chunk_size - 1) >> items.chunk_bits;
    tl::if_(!takes_partials || (unit >= first_partial && unit < end_partial), [&] {
      WorkItem item =
          one_group(items.nodes ? tl::Scalar<int64_t>(tl::load(items.nodes->at(group))) : group, end - begin,
                    tl::where(takes_partials, unit * chunk_size, begin),
                    tl::minimum(end, tl::where(takes_partials, unit + 1, first_partial) * chunk_size));
      item.partials.emplace(WorkItem::Partials{items.pass, takes_partials, unit, first_partial,
                                               tl::where(takes_partials, 0, end_partial)});
      body(item);
    });
  }
  // Last, since after a check the compiler no longer knows that a warp stays together.
  if (items.error_id != ErrorId::None) {
    const int probes = items.PROBES;
    tl::if_(takes_partials, [&] {
      for (auto first : tl::range(tl::program_id(0) * probes, row_ptr.size(0), tl::num_programs(0) * probes))
        expect_pointers(items.error_id, row_ptr, first + tl::arange(0, probes), items.positions);
    });
  }
}

bool are_far(const End& gathered, int64_t width, DType type) {
  return gathered.nodes * width * size_of(type) > tuning::cpu::kNearBytes;
}

// Where the gathered rows stay in a cache anyway, a new order only scatters the weights and the results.
const Csr& in_order_of_work(const Csr& csr, bool gathers_far) {
  return csr.reordered && gathers_far ? *csr.reordered : csr;
}

}  // namespace

void WorkItem::finish(const Write& as_partial, const Write& as_groups) const {
  if (!partials || partials->pass == Pass::Rows) return as_groups(group, exists);
  tl::if_(partials->is_one, [&] { as_partial(tl::full<int64_t>(1, partials->own), exists); }).else_([&] {
    as_groups(group, exists);
  });
}

WorkItems WorkItems::with_tiles(int lanes, int depth) const {
  WorkItems other = *this;
  other.LANES = tl::Constexpr<int>(lanes);
  other.DEPTH = tl::Constexpr<int>(depth);
  return other;
}

void WorkItems::for_each(const Body& body) const {
  by_degree ? for_each_by_degree(*this, *by_degree, body) : for_each_by_chunks(*this, body);
}

void WorkItems::for_bad_groups(const std::function<void(const tl::Tile<int64_t, 1>&)>& body) const {
  if (bad_edges != BadEdges::Poisoned || edges || by_degree || pass == Pass::Partials) return;
  auto first = tl::program_id(0) * per_program;
  for (auto group : tl::range(first, tl::where(takes_partials(), first,
                                               tl::minimum(first + per_program, row_ptr.size(0) - 1)))) {
    auto begin = tl::load(row_ptr.at(group));
    auto end = tl::load(row_ptr.at(group + 1));
    tl::if_(begin < 0 || end < begin || end > positions, [&] { body(tl::full<int64_t>(1, group)); });
  }
}

void WorkItems::for_edges(const WorkItem& item, const std::function<void(const EdgeTile&)>& body) const {
  const auto visit = [&](const tl::Tile<int64_t, 1>& position, const tl::Tile<bool, 1>& present) {
    const auto look_up = [&](const Indices& table) {
      Rows rows{tl::load(table.at(position), present)};
      if (LEAD > 0)
        rows.prefetched.emplace(tl::load(
            table.at(tl::minimum(tl::select(position, 0, 0) + LEAD, positions - 1)), prefetches, -1));
      return rows;
    };
    const Rows listed = edges ? look_up(*edges) : Rows{position};
    const Rows marked = col ? look_up(*col) : listed;
    const bool has_marks = bad_edges != BadEdges::None && edges;
    auto is_bad = has_marks && marked.number < 0;
    const Rows other{tl::where(is_bad, ~marked.number, marked.number), marked.prefetched};
    const Rows own{tl::broadcast_to(item.group, {LANES})};
    EdgeTile tile{present && !is_bad, col ? listed : other, side == Side::Target ? other : own,
                  side == Side::Target ? own : other};
    if (has_marks && bad_edges == BadEdges::Poisoned)
      tile.poisoning.emplace(EdgeTile::Poisoning{is_bad, present});
    body(tile);
  };
  if (item.begins) {
    for (auto step : tl::range(item.begin, item.end, DEPTH)) {
      for (int n = 0; n < DEPTH; ++n) visit(*item.begins + step + n, step + n < item.group_size);
    }
    return;
  }
  for (auto first : tl::range(item.begin, item.end, LANES * DEPTH)) {
    for (int n = 0; n < DEPTH; ++n) {
      auto position = first + n * LANES + tl::arange(0, LANES);
      visit(position, position < item.end || LANES * DEPTH == 1);
    }
  }
}

void WorkItems::for_partials(
    const WorkItem& item,
    const std::function<void(const tl::Tile<int64_t, 1>&, const tl::Tile<bool, 1>&)>& body) const {
  if (!item.partials || pass == Pass::Partials) return;
  for (auto first : tl::range(item.partials->first, item.partials->end, LANES)) {
    auto chunk = first + tl::arange(0, LANES);
    body(chunk, chunk < item.partials->end || LANES == 1);
  }
}

WorkPlan::WorkPlan(const Call& call, EdgeSet& edges, Side side, const tuning::Gathering& gathering, int slice)
    : stream_(call.stream()),
      csr_(in_order_of_work(
          csr_of(call, edges, side),
          are_far(edges[opposite(side)], std::max<int64_t>(gathering.width, slice), gathering.type))),
      bad_edges_(edges.bad_edges(call)),
      side_(side),
      positions_(edges.count),
      shares_kernel_(!call.on_gpu() || call.target().is_shape_generic) {
  if (const std::optional<DegreeOrder>& order = csr_.by_degree) {
    by_degree_ = order->table;
    long_groups_ = order->long_groups;
    chunks_ = order->partials;
    chunk_bits_ = order->chunk_bits;
    schedule_ = tuning::schedule_by_degree(slice, gathering);
    return;
  }
  chunk_bits_ = chunk_bits(call.target(), positions_, gathering.width);
  const int64_t chunk = int64_t{1} << chunk_bits_;
  const bool has_partials = edges[side].nodes > 0 && std::min(csr_.max_degree, positions_) > chunk;
  chunks_ = has_partials ? cdiv(positions_, chunk) : 0;
  if (!has_partials || gathering.width == 0) launch_pending_checks(call, edges);
  error_id_ = std::exchange(edges[side].unchecked, ErrorId::None);
  schedule_ = schedule_by_chunks(call.target(), positions_, edges[side].nodes, slice);
  prefetches_ = are_far(edges[opposite(side)], slice, gathering.type);
}

}  // namespace tilewright::detail
