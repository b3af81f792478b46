// The text of a Plan.
#include "backends/cuda/plan.hpp"
#include "dsl/nest/print.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::cuda {
namespace {

using Notes = std::vector<std::string>;

// The digits of the index come least significant first, as in "vector 4 x 32 threads x 2 repeats".
std::string describe(const AxisLayout& axis) {
  Notes digits;
  const auto add = [&](int64_t count, std::string_view pattern) {
    if (count > 1) digits.push_back(format(pattern, count));
  };
  add(axis.vector, "vector {}");
  if (axis.is_blocked()) add(axis.steps, "{} steps");
  add(axis.threads, "{} threads");
  add(axis.repeats, "{} repeats");
  if (!axis.is_blocked()) add(axis.steps, "{} steps");
  add(axis.warps, "{} warps");
  return (digits.empty() ? "1" : join(digits, " x ")) +
         (axis.order == Order::Fragment ? " as fragments" : "");
}

std::string describe(std::span<const AxisLayout> axes) {
  Notes all;
  all.reserve(axes.size());
  for (const AxisLayout& axis : axes) all.push_back(describe(axis));
  return format("layout [{}]", join(all));
}

std::string describe(const AccessPlan& access) {
  return format("{} wide{}{}", access.width, access.mask_for_each ? ", masked by element" : "",
                access.streams ? ", non-temporal" : "");
}

Notes notes_on(const nest::Program& program, const Plan& block, const nest::Nest& nest) {
  const NestPlan& plan = block.nests.at(&nest);
  Notes notes{describe(plan.layout.axes)};
  for (const nest::Expr load : nest.loads()) {
    if (!plan.loads.contains(load)) continue;
    notes.push_back(format("{} {}, {}", plan.copy && load == nest.value ? "cp.async from" : "loads",
                           program.name_of(static_cast<int>(load->number)), describe(plan.loads.at(load))));
  }
  if (nest.target) {
    const int target = nest.target->buffer;
    notes.push_back(format("writes {}, {}", program.name_of(target),
                           block.in_registers(target) ? "in registers" : describe(plan.target)));
  }
  if (plan.run)
    notes.push_back(format("merges runs of one target along {}", nest::kAxisNames[plan.run->axis]));
  if (!plan.shared_divisions.empty()) notes.emplace_back("divides by a shared reciprocal");
  if (plan.reduced_thread_bits != 0)
    notes.emplace_back(plan.reduced_thread_bits < kWarp ? "reduces by shuffles"
                                                        : "reduces across warps, through shared memory");
  return notes;
}

Notes notes_on(const nest::Program& program, const Plan& plan, const nest::Statement& statement) {
  Notes notes;
  if (const auto* nest = std::get_if<nest::Nest>(&statement)) notes = notes_on(program, plan, *nest);
  if (const auto* dot = std::get_if<nest::Dot>(&statement)) notes = {describe(plan_of(*dot).layout.axes)};
  if (const auto* scan = std::get_if<nest::Scan>(&statement))
    notes = {format("{} threads for a line, in {}", plan.scans.at(scan).team,
                    plan.scans.at(scan).along ? "registers" : "shared memory")};
  if (const auto* sort = std::get_if<nest::Sort>(&statement))
    notes = {format("{} keys for a thread", plan.keys_for_a_thread.at(sort))};
  if (const auto* hint = std::get_if<nest::Prefetch>(&statement);
      hint != nullptr && !plan.prefetches.contains(hint))
    notes = {"is left out"};
  if (plan.barriers.contains(&statement))
    notes.emplace_back(std::holds_alternative<nest::Assign>(statement) ? "then a barrier, and a scalar load"
                                                                       : "follows a barrier");
  return notes;
}

}  // namespace

std::string describe(const nest::Program& program, const Plan& plan, const Target& target) {
  const auto of_buffer = [&](int buffer) -> std::string {
    if (!plan.tiles.contains(buffer)) return "unused";
    const TileHome& home = plan.tiles.at(buffer);
    return home.registers ? "registers, " + describe(*home.registers)
                          : format("shared memory at {}", home.shared_offset);
  };
  const auto of_statement = [&](const nest::Statement& statement) {
    return notes_on(program, plan, statement);
  };
  return format("// {}: {} threads, {} of {} bytes of shared memory{}\n{}", target_name(target.architecture),
                plan.threads, plan.shared_bytes, target.shared_limit,
                plan.gives_up_occupancy ? ", registers before occupancy" : "",
                nest::print(program, {of_buffer, of_statement}));
}

}  // namespace tilewright::detail::cuda
