#include "backends/interp/interpreter.hpp"

#include <mutex>

#include "backends/runtime/checks.hpp"
#include "dsl/core/evaluate.hpp"
#include "tilewright/format.hpp"

namespace tilewright::detail::interp {
namespace {

using ir::Node;
using ir::Opcode;

struct Lane {
  Word word = 0;       // of a pointer: elements from the start of its parameter
  int parameter = -1;  // of a pointer
};

using Tile = std::vector<Lane>;

enum class Flow { Next, Break, Return };

Shape position_of(int64_t lane, const Shape& shape) {
  Shape position = shape;
  for (int axis = shape.size() - 1; axis >= 0; lane /= shape[axis--]) position[axis] = lane % shape[axis];
  return position;
}

// The lane of a tile of shape `to` that stands for `lane` of `from`, where `to` has 1 in place of some
// extents.
int64_t project(int64_t lane, const Shape& from, const Shape& to) {
  const Shape position = position_of(lane, from);
  int64_t projected = 0;
  for (int axis = 0; axis < to.size(); ++axis) {
    projected = projected * to[axis] + (to[axis] == 1 ? 0 : position[from.size() - to.size() + axis]);
  }
  return projected;
}

class Interpreter {
 public:
  Interpreter(const ir::Function& function, const Launch& launch)
      : function_(function), launch_(launch), values_(function.nodes.size()) {
    for (const Node& node : function.nodes) values_[node.id].resize(node.type.shape.product());
  }

  void run_grid(int first_check) {
    const Grid& grid = launch_.grid;
    for (int64_t n = 0; n < grid.x * grid.y * grid.z; ++n) {
      program_ = {n % grid.x, n / grid.x % grid.y, n / grid.x / grid.y};
      run(function_.body);
    }
    if (failed_check_) throw_failed_check(first_check + *failed_check_, shown_);
  }

 private:
  Flow run(const ir::Region& region) {
    for (const Node* node : region) {
      if (const Flow flow = run(*node); flow != Flow::Next) return flow;
    }
    return Flow::Next;
  }

  Flow run(const Node& node) {
    switch (node.opcode) {
      case Opcode::For: return run_for(node);
      case Opcode::Loop: {
        Flow flow = Flow::Next;
        while (flow == Flow::Next) flow = run(node.regions[0]);
        return flow == Flow::Return ? flow : Flow::Next;
      }
      case Opcode::If: {
        const size_t taken = word(node, 0) != 0 ? 0 : 1;
        return taken < node.regions.size() ? run(node.regions[taken]) : Flow::Next;
      }
      case Opcode::Break: return Flow::Break;
      case Opcode::Return: return Flow::Return;
      case Opcode::Write: values_[node.operands[0]->id] = values_[node.operands[1]->id]; break;
      case Opcode::Reduce: reduce(node); break;
      default: {
        Tile& result = values_[node.id];
        for (int64_t lane = 0; lane < std::ssize(result); ++lane) result[lane] = run_lane(node, lane);
      }
    }
    return Flow::Next;
  }

  Flow run_for(const Node& node) {
    const Word end = word(node, 1);
    const Word step = word(node, 2);
    Word counter = word(node, 0);
    while (step > 0 ? counter < end : step < 0 && counter > end) {
      values_[node.id][0].word = counter;
      const Flow flow = run(node.regions[0]);
      if (flow == Flow::Return) return flow;
      if (flow == Flow::Break || __builtin_add_overflow(counter, step, &counter)) break;
    }
    return Flow::Next;
  }

  Lane run_lane(const Node& node, int64_t lane) {
    const DType type = node.type.element;
    switch (node.opcode) {
      case Opcode::Parameter:
        if (node.type.pointer) return {0, static_cast<int>(node.attribute)};
        return {read_word(type, &launch_.parameters[node.attribute])};
      case Opcode::Constant: return {node.attribute};
      case Opcode::ProgramId: return {program_[node.attribute]};
      case Opcode::NumPrograms:
        return {std::array{launch_.grid.x, launch_.grid.y, launch_.grid.z}[node.attribute]};
      case Opcode::Arange: return {node.attribute + lane};
      case Opcode::Broadcast:
        return input(node, 0, project(lane, node.type.shape, node.operands[0]->type.shape));
      case Opcode::Map: return map(node, lane);
      case Opcode::Offset:
        return {evaluate(Op::Add, DType::I64, word(node, 0, lane), word(node, 1, lane)),
                input(node, 0, lane).parameter};
      case Opcode::Load:
        return {word(node, 1, lane) != 0 ? read_word(type, address(node, lane)) : word(node, 2, lane)};
      case Opcode::Store:
        if (word(node, 2, lane) != 0) write_word(type, address(node, lane), word(node, 1, lane));
        return {};
      case Opcode::AtomicAdd: return word(node, 2, lane) != 0 ? atomic_add(node, lane) : Lane{};
      case Opcode::Check: check(node, lane); return {};
      default: return input(node, 0, lane);  // ExpandDims, Variable and Read
    }
  }

  Lane map(const Node& node, int64_t lane) const {
    const DType type = node.operands[0]->type.element;
    const Word a = word(node, 0, lane);
    if (node.op == Op::Where) return input(node, a != 0 ? 1 : 2, lane);
    if (node.op == Op::Cast) return {convert_word(a, type, node.type.element)};
    return {evaluate(node.op, type, a, node.operands.size() > 1 ? word(node, 1, lane) : 0)};
  }

  void reduce(const Node& node) {
    const Shape& from = node.operands[0]->type.shape;
    Shape kept = from;
    for (int axis = 0; axis < from.size(); ++axis) {
      if (((node.attribute >> axis) & 1) != 0) kept[axis] = 1;
    }
    Tile& result = values_[node.id];
    std::ranges::fill(result, Lane{identity_of(node.op, node.type.element)});
    for (int64_t lane = 0; lane < from.product(); ++lane) {
      Word& total = result[project(lane, from, kept)].word;
      total = evaluate(node.op, node.type.element, total, word(node, 0, lane));
    }
  }

  Lane atomic_add(const Node& node, int64_t lane) const {
    static std::mutex mutex;  // against launches from other threads
    const std::lock_guard lock(mutex);
    void* cell = address(node, lane);
    const Word old = read_word(node.type.element, cell);
    write_word(node.type.element, cell, evaluate(Op::Add, node.type.element, old, word(node, 1, lane)));
    return {old};
  }

  void check(const Node& node, int64_t lane) {
    if (failed_check_ || word(node, 0, lane) != 0) return;
    failed_check_ = static_cast<int>(node.attribute);
    for (int n = 1; n < std::ssize(node.operands); ++n) {
      write_word(node.operands[n]->type.element, &shown_[n - 1], word(node, n, lane));
    }
  }

  void* address(const Node& node, int64_t lane) const {
    const auto [offset, parameter] = input(node, 0, lane);
    const int position = function_.parameters[parameter].position;
    const uintptr_t origin = launch_.parameters[parameter];
    const int64_t width = size_of(node.type.element);
    const int64_t first = static_cast<int64_t>(launch_.ranges[position].begin - origin) / width;
    const int64_t last = static_cast<int64_t>(launch_.ranges[position].end - origin) / width;
    if (offset < first || offset >= last) {
      fail(ErrorKind::Index,
           "{}:{}: in kernel {}, program ({}), lane {}: {} at offset {} is outside argument {}, which has {} "
           "elements",
           node.where.file_name(), node.where.line(), function_.name, join(program_),
           position_of(lane, node.type.shape), node.opcode, offset, position + 1, last - first);
    }
    return std::bit_cast<std::byte*>(origin) + offset * width;
  }

  Lane input(const Node& node, int operand, int64_t lane) const {
    return values_[node.operands[operand]->id][lane];
  }
  Word word(const Node& node, int operand, int64_t lane = 0) const { return input(node, operand, lane).word; }

  const ir::Function& function_;
  const Launch& launch_;
  std::vector<Tile> values_;  // by node
  std::array<int64_t, 3> program_{};
  std::optional<int> failed_check_;
  std::array<uint64_t, kMaxCheckValues> shown_{};
};

}  // namespace

void run(const ir::Function& function, int first_check, const Launch& launch) {
  Interpreter(function, launch).run_grid(first_check);
}

}  // namespace tilewright::detail::interp
