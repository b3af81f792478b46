#include "backends/cuda/convert_layouts.hpp"

#include <algorithm>
#include <utility>

#include "backends/cuda/dot_plan.hpp"
#include "backends/cuda/plan.hpp"
#include "backends/runtime/alignment_groups.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::cuda {
namespace {

using nest::Effect;
using nest::Nest;
using nest::Statement;

Nest copy_of(nest::Program& program, int to, int from, Location where) {
  return {Effect::Store,
          *program.buffers[to].tile,
          program.builder.boolean(true),
          program.load(program.place(from)),
          program.place(to),
          where};
}

}  // namespace

void convert_before_writes(nest::Program& program) {
  std::map<int, Engine> totals;
  nest::for_each<nest::Dot>(program.body,
                            [&](const nest::Dot& dot) { totals[dot.total] = plan_of(dot).engine; });
  const auto needs_conversion = [&](const Nest& nest) {
    if (!nest.target || nest.old_value || nest.extents.size() != 2 ||
        program.buffers[nest.target->buffer].is_private())
      return false;
    return std::ranges::any_of(nest.loads(), [&](nest::Expr load) {
      const auto total = totals.find(static_cast<int>(load->number));
      return total != totals.end() && *program.buffers[total->first].tile == nest.extents &&
             (nest.effect == Effect::Atomic ||
              (total->second != Engine::Threads && size_of(nest.value->type) < 4));
    });
  };

  nest::expand(program.body, [&](Statement& statement) -> nest::Block {
    if (!std::holds_alternative<Nest>(statement) || !needs_conversion(std::get<Nest>(statement)))
      return {std::move(statement)};
    Nest& write = std::get<Nest>(statement);
    const DType type = write.value->type;
    const int64_t row_bytes = cdiv(write.extents[1] * size_of(type), kMaxAccessBytes) * kMaxAccessBytes;
    const int tile = program.new_tile(type, {write.extents[0], row_bytes / size_of(type)}, write.where);
    program.buffers[tile].attribute = nest::Extension::of(SharedTile{swizzle_for(row_bytes)});
    const nest::Place between = program.place(tile, program.builder.indices(write.extents));
    const Nest finish{Effect::Store, write.extents, program.builder.boolean(true),
                      write.value,   between,       write.where};
    write.value = program.load(between);
    return {finish, write};
  });
}

void isolate_totals(nest::Program& program, int threads) {
  // The copies of one total may push another out of its registers.
  const auto first_copy = std::ssize(program.buffers);
  for (size_t buffers = 0; std::exchange(buffers, program.buffers.size()) != program.buffers.size();) {
    const Plan plan = make_plan(program, threads);
    nest::expand(program.body, [&](Statement& statement) -> nest::Block {
      if (!std::holds_alternative<nest::Dot>(statement)) return {std::move(statement)};
      auto& dot = std::get<nest::Dot>(statement);
      if (plan.in_registers(dot.total)) return {dot};
      if (dot.total >= first_copy)
        fail(ErrorKind::Internal, "kernel {}: the sums of a dot are not in registers", program.name);
      const int total = dot.total;
      const nest::Buffer model = program.buffers[total];
      dot.total = program.new_tile(model.element, *model.tile, dot.where);
      return {copy_of(program, dot.total, total, dot.where), dot,
              copy_of(program, total, dot.total, dot.where)};
    });
  }
}

}  // namespace tilewright::detail::cuda
