#include "backends/cuda/dialect.hpp"

#include <algorithm>

#include "backends/runtime/alignment_groups.hpp"
#include "dsl/nest/facts.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::cuda {

std::string SharedTile::describe(const nest::Program& /*program*/) const {
  return format("{}{}", swizzle > 0 ? format("swizzle {}", swizzle) : "no swizzle",
                stages > 1 ? format(", {} stages", stages) : "");
}

int swizzle_for(int64_t row_bytes) {
  const auto widest = static_cast<int>(std::min<int64_t>(nest::divisor_of(row_bytes), 128));
  return widest > kMaxAccessBytes ? widest : 0;
}

std::string Wait::describe(const nest::Program& /*program*/) const {
  return groups_left ? format("barrier, after all but {} commit groups", *groups_left) : "barrier";
}

std::string WaitForDots::describe(const nest::Program& program) const {
  std::string text = format("wait for all dots but {}", dots_left);
  for (const int total : totals) text += format(", and so for {}", program.name_of(total));
  return text;
}

std::string RingStep::describe(const nest::Program& /*program*/) const {
  return format("{} a slot of ring{}", name(), ring.number);
}

std::string TensorCopy::describe(const nest::Program& program) const {
  return format("TMA from {} into {}, by warp {}, on ring{}", program.name_of(box.origin.buffer),
                program.name_of(tile), warp, ring.number);
}

std::vector<int> touched_buffers(const nest::Statement& statement) {
  if (const auto* copy = as<TensorCopy>(statement)) return {copy->tile};
  if (const auto* wait = as<WaitForDots>(statement)) return wait->operands;
  std::vector<int> buffers = statement.read_buffers();
  std::ranges::copy(statement.written_buffers(), std::back_inserter(buffers));
  return buffers;
}

bool is_plain_load(const nest::Program& program, const nest::Nest& nest) {
  return nest.value->kind == nest::Kind::Load && !program.buffers[nest.value->number].written &&
         nest.value->other()->is_constant(0) && nest.mask->is_constant(1);
}

nest::Nest* staging_nest(const nest::Program& program, nest::Statement& statement) {
  auto* nest = std::get_if<nest::Nest>(&statement);
  if (nest == nullptr || !nest->target) return nullptr;
  const nest::Buffer& tile = program.buffers[nest->target->buffer];
  return shared_tile(tile) != nullptr && (tile.is_operand || is_plain_load(program, *nest)) ? nest : nullptr;
}

}  // namespace tilewright::detail::cuda
