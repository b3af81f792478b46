#include "backends/interp/memory.hpp"

#include <cstring>

#include "dsl/core/evaluate.hpp"
#include "dsl/passes/memory_use.hpp"
#include "dsl/trace/tracer.hpp"
#include "tilewright/detail/fork.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::interp {
namespace {

bool holds(const void* cell, DType type, Word value) {
  uint64_t bits = 0;
  write_word(type, &bits, value);
  return std::memcmp(cell, &bits, size_of(type)) == 0;
}

}  // namespace

Shape position_of(int64_t lane, const Shape& shape) {
  Shape position = shape;
  for (int axis = shape.size() - 1; axis >= 0; lane /= shape[axis--]) position[axis] = lane % shape[axis];
  return position;
}

Memory::Memory(const ir::Function& function, const Launch& launch) : function_(function), grid_(launch.grid) {
  const MemoryUse use(function);
  const auto count = static_cast<int>(function.parameters.size());
  const auto range_of = [&](int n) { return launch.ranges[function.parameters[n].position]; };
  for (int n = 0; n < count; ++n) {
    const uintptr_t origin = launch.parameters[n];
    const auto offset_of = [&](uintptr_t end) {
      return static_cast<int64_t>(end - origin) / size_of(function.parameters[n].element);
    };
    Buffer& buffer = buffers_.emplace_back(
        Buffer{ir::describe_argument(function.argument_names, function.parameters[n].position),
               std::bit_cast<std::byte*>(origin), offset_of(range_of(n).begin), offset_of(range_of(n).end)});
    const Argument& argument = launch.arguments[function.parameters[n].position];
    if (function.parameters[n].target == ir::Parameter::Target::Table) {
      buffer.first = 0;
      buffer.end =
          argument.word * (argument.tensors().empty() ? 1 : list_entry_words(argument.tensor->rank()));
      continue;
    }
    if (function.parameters[n].target == ir::Parameter::Target::TensorList) buffer.list = argument.tensors();
    for (int other = 0; other < count; ++other)
      buffer.is_contested |= use.is_written(other) && range_of(other).overlaps(range_of(n));
    buffer.is_contested &= grid_.x * grid_.y * grid_.z > 1;
  }
  for (const auto& [element, size, where] : function.scratch)
    buffers_.push_back(
        {"its scratch memory", scratch_.emplace_back(size * size_of(element)).data(), 0, size});
}

void Memory::start_next_program() {
  ++program_;
  races_.start_program();
}

Shape Memory::program_at(int64_t number) const {
  return {number % grid_.x, number / grid_.x % grid_.y, number / grid_.x / grid_.y};
}

Word Memory::load(const ir::Node& node, int64_t lane, Lane pointer) {
  const void* cell = address(node, lane, pointer);
  look_for_race(node, lane, pointer, false);
  return read_word(node.type.element, cell);
}

void Memory::store(const ir::Node& node, int64_t lane, Lane pointer, Word value) {
  void* cell = address(node, lane, pointer);
  look_for_race(node, lane, pointer, !holds(cell, node.type.element, value));
  write_word(node.type.element, cell, value);
}

Word Memory::update(const ir::Node& node, int64_t lane, Lane pointer, Word value,
                    std::optional<Word> expected) {
  static ForkSafeMutex mutex;  // against launches from other threads
  const std::lock_guard lock(mutex);
  const DType type = node.type.element;
  void* cell = address(node, lane, pointer);
  look_for_race(node, lane, pointer, true);
  const Word old = read_word(type, cell);
  if (!expected || holds(cell, type, *expected)) write_word(type, cell, evaluate(node.op, type, old, value));
  return old;
}

void Memory::acquire_if(MemoryOrder order) {
  if (order == MemoryOrder::Acquire || order == MemoryOrder::AcquireRelease) races_.acquire();
}

void Memory::release_if(MemoryOrder order) {
  if (order == MemoryOrder::Release || order == MemoryOrder::AcquireRelease) races_.release();
}

void* Memory::address(const ir::Node& node, int64_t lane, Lane pointer) const {
  const Buffer& buffer = buffers_[pointer.buffer];
  std::byte* const cell = buffer.origin + pointer.word * size_of(node.type.element);
  const auto holds_cell = [at = reinterpret_cast<uintptr_t>(cell)](const Tensor& tensor) {
    return byte_range(tensor).overlaps({at, at + 1});
  };
  if (!buffer.list.empty() && std::ranges::none_of(buffer.list, holds_cell))
    reject(node, lane,
           format("{} is outside all {} tensors of {}", node.opcode, buffer.list.size(), buffer.name));
  if (pointer.word < buffer.first || pointer.word >= buffer.end) {
    reject(node, lane,
           format("{} at offset {} is outside {}, which has {} elements", node.opcode, pointer.word,
                  buffer.name, buffer.end - buffer.first));
  }
  return cell;
}

void Memory::look_for_race(const ir::Node& node, int64_t lane, Lane pointer, bool changes_cell) {
  const Buffer& buffer = buffers_[pointer.buffer];
  if (!buffer.is_contested) return;
  if (const RaceFinder::Access* other =
          races_.touch(address(node, lane, pointer), node, lane, changes_cell)) {
    reject(node, lane,
           format("{} at offset {} of {} races with the {} at {} in program ({}), lane {}", node.opcode,
                  pointer.word, buffer.name, other->node->opcode, ir::short_location(other->node->where),
                  join(program_at(other->program)), position_of(other->lane, other->node->type.shape)));
  }
}

void Memory::reject(const ir::Node& node, int64_t lane, const std::string& problem) const {
  fail(ErrorKind::Index, "{}:{}: in kernel {}, program ({}), lane {}: {}", node.where.file_name(),
       node.where.line(), function_.name, join(program()), position_of(lane, node.type.shape), problem);
}

}  // namespace tilewright::detail::interp
