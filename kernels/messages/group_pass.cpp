// A pass that takes the edges of a node together. That node's values are evaluated once, before its edges.
#include "kernels/edges/work_items.hpp"
#include "kernels/messages/accumulators.hpp"
#include "kernels/messages/pass.hpp"

namespace tilewright::detail::message {
namespace {

// The more rows an edge gathers, the fewer edges it takes to keep enough loads in flight.
int count_gathers(const Step& step) {
  const int64_t widest = widest_row(step);
  int64_t elements = 0;
  for (const Expr x :
       cone(step.row_work(), [&](Expr node) { return access_of(node, step.reads).has_value(); })) {
    if (access_of(x, step.reads) && !lies_within(x->place, step.end))
      elements += step.slicing.shape_of(x).product();
  }
  return static_cast<int>(std::max<int64_t>(elements / widest, 1));
}

// On the CPU one lane takes all partial results, so it adds them up in f64.
void take_partial_results(const WorkItems& items, const WorkItem& item, const Evaluator& shared,
                          Accumulators& lanes) {
  const auto add_to = [&](Accumulators& sums) {
    items.for_partials(item, [&](const auto& chunk, const auto& present) {
      sums.take(sums.load({{chunk}, present}));
    });
  };
  if (items.LANES > 1 || items.pass != Pass::Either || !item.partials) return add_to(lanes);
  tl::if_(item.partials->first < item.partials->end, [&] {
    Accumulators wide(shared, 1, DType::F64);
    wide.assign(lanes.state());
    add_to(wide);
    lanes.assign(wide.state());
  });
}

void trace_groups(const Step& step, bool allows_tf32, const WorkItems& given) {
  const WorkItems items = given.with_tiles(given.LANES, std::max(given.DEPTH / count_gathers(step), 1));
  Evaluator shared(step, std::tuple_size_v<decltype(items.fields())>, allows_tf32);
  shared.hoist(step.row_work(), Place::Shared);
  items.for_each([&](const WorkItem& item) {
    Evaluator own = shared.on_nodes(step.end, {{item.group}, item.exists}, true);
    own.hoist(step.row_work(), step.end);
    Accumulators lanes(shared, items.LANES, shared.real());
    items.for_edges(item, [&](const EdgeTile& edges) {
      Evaluator evaluator = own.on_edges(edges);
      for (const Expr x : step.row_stores) evaluator.store(x);
      lanes.take(lanes.element(std::ref(evaluator), edges.present.lower({})));
    });
    take_partial_results(items, item, shared, lanes);
    const Values state = items.LANES == item.group.shape()[0] ? lanes.state() : lanes.combined();
    item.finish(
        [&](const auto& chunk, const auto& mask) {
          lanes.store(state, {{chunk}, mask});
        },
        [&](const auto& group, const auto& mask) {
          Evaluator epilogue = shared.on_nodes(step.end, {{group}, mask}, false);
          lanes.finish(epilogue, state, item.group_size.lower({}));
          for (const Expr x : step.node_stores) epilogue.store(x);
        });
  });
}

}  // namespace

Runner group_pass(const Step& step, const std::string& name, bool allows_tf32) {
  const auto body = [&step, allows_tf32](const WorkItems& items) { trace_groups(step, allows_tf32, items); };
  return
      [&step, kernel = step_kernel(erase_kernel(name, spread(body)), step),
       width = Accumulators::state_width(step), slice = static_cast<int>(widest_row(step))](Execution& run) {
        const WorkPlan plan(run.call, run.edges, side_of(step.end),
                            {width, step.aggregates[0]->flow->floats()}, slice);
        const std::optional states = run.call.empty(step.aggregates[0]->type, {plan.chunks(), width});
        plan.launch(kernel, step.slicing.count, 1, run.arguments(step, states));
      };
}

}  // namespace tilewright::detail::message
