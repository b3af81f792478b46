// The text of a Plan.
#include "backends/cpu/plan.hpp"
#include "dsl/nest/print.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::cpu {
namespace {

using Notes = std::vector<std::string>;

std::string describe(const nest::Program& program, const AccessPlan& access, bool is_load) {
  const bool is_contiguous = access.offsets == nullptr;
  return format("{} {}{}",
                is_load ? (is_contiguous ? "loads" : "gathers") : (is_contiguous ? "writes" : "scatters"),
                program.name_of(access.row.buffer),
                access.is_padded                ? " with its padding"
                : access.lanes.mask != nullptr  ? " under a mask"
                : access.lanes.limit != nullptr ? " up to a bound"
                                                : "");
}

void add_vector_notes(const nest::Program& program, const NestPlan& plan, Notes& notes) {
  const VectorPlan& vector = *plan.vector;
  notes.push_back(format("{} in vectors of {}{}{}", nest::kAxisNames[vector.loop.axis], vector.lanes,
                         vector.is_unrolled ? ", unrolled" : "",
                         vector.totals > 1 ? format(", {} accumulators", vector.totals) : ""));
  for (const nest::Expr load : plan.nest.loads()) {
    if (vector.loads.contains(load)) notes.push_back(describe(program, vector.loads.at(load), true));
  }
  if (vector.target)
    notes.push_back(describe(program, *vector.target, false) +
                    (vector.may_stream ? ", non-temporal if it is large" : ""));
  for (const Row& row : vector.next_rows)
    notes.push_back("prefetches the next row of " + program.name_of(row.buffer));
}

std::string describe(const nest::Program& program, const NestPlan& plan) {
  Notes notes;
  for (const LoopPlan& loop : plan.loops)
    notes.push_back(format("loop over {}", nest::kAxisNames[loop.axis]));
  if (plan.vector) add_vector_notes(program, plan, notes);
  for (const RowPrefetch& ahead : plan.prefetches)
    notes.push_back("prefetches rows of " + program.name_of(ahead.row.buffer));
  if (plan.enqueues_updates) notes.emplace_back("enqueues its updates, to be merged");
  return notes.empty() ? "scalar" : join(notes, "; ");
}

}  // namespace

std::string describe(const nest::Program& program, const Plan& plan, const Target& target) {
  const auto of_buffer = [&](int buffer) {
    return plan.stack.offsets.contains(buffer)
               ? format("stack, in the arena at {}", plan.stack.offsets.at(buffer))
               : format("stack, {} elements", plan.stack.room.at(buffer));
  };
  std::map<const nest::Statement*, Notes> notes;
  for (const auto& [first, loops] : plan.loops) {
    for (const FusedNests& fused : loops) {
      for (const NestPlan& own : fused.nests) {
        const bool joins = &own != &fused.nests.front();
        notes[own.statement].push_back((joins ? "fused with the loop above: " : "") + describe(program, own));
      }
    }
  }
  const auto of_statement = [&](const nest::Statement& statement) { return notes[&statement]; };
  return format("// {}: vectors of {} bytes\n{}", target.name, target.vector_bytes,
                nest::print(program, {of_buffer, of_statement}));
}

}  // namespace tilewright::detail::cpu
