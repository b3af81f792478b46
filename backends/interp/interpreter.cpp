#include "backends/interp/interpreter.hpp"

#include <algorithm>
#include <map>

#include "backends/interp/memory.hpp"
#include "backends/runtime/messages.hpp"
#include "dsl/core/evaluate.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::interp {
namespace {

using ir::Node;
using ir::Opcode;

using Tile = std::vector<Lane>;

enum class Flow { Next, Break, Continue, Return };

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
  Interpreter(const ir::Function& function, int first_message, const Launch& launch)
      : function_(function),
        launch_(launch),
        first_message_(first_message),
        memory_(function, launch),
        values_(function.nodes.size()) {
    for (const Node& node : function.nodes) values_[node.id].resize(node.type.shape.product());
  }

  void run_grid() {
    for (int64_t n = 0; n < launch_.grid.x * launch_.grid.y * launch_.grid.z; ++n) {
      memory_.start_next_program();
      run(function_.body);
    }
    if (failure_) throw_failed_check(failure_->first, failure_->second);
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
        while (flow == Flow::Next || flow == Flow::Continue) flow = run(node.regions[0]);
        return flow == Flow::Return ? flow : Flow::Next;
      }
      case Opcode::If: {
        const size_t taken = word(node, 0) != 0 ? 0 : 1;
        return taken < node.regions.size() ? run(node.regions[taken]) : Flow::Next;
      }
      case Opcode::Break: return Flow::Break;
      case Opcode::Continue: return Flow::Continue;
      case Opcode::Return: return Flow::Return;
      case Opcode::Write: values_[node.operands[0]->id] = values_[node.operands[1]->id]; break;
      case Opcode::Prefetch: break;
      case Opcode::Reduce: reduce(node); break;
      case Opcode::Scan: scan(node); break;
      case Opcode::Field: values_[node.id] = scanned_.at(node.operands[0])[node.attribute]; break;
      case Opcode::Sort: sort(node); break;
      case Opcode::Dot: dot(node); break;
      case Opcode::Atomic:
        memory_.acquire_if(static_cast<MemoryOrder>(node.attribute));
        run_lanes(node);
        memory_.release_if(static_cast<MemoryOrder>(node.attribute));
        break;
      default: run_lanes(node);
    }
    return Flow::Next;
  }

  void run_lanes(const Node& node) {
    Tile& result = values_[node.id];
    for (int64_t lane = 0; lane < std::ssize(result); ++lane) result[lane] = run_lane(node, lane);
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
      case Opcode::Scratch: return {0, static_cast<int>(std::ssize(function_.parameters) + node.attribute)};
      case Opcode::Constant: return {node.attribute};
      case Opcode::ProgramId: return {memory_.program()[static_cast<int>(node.attribute)]};
      case Opcode::NumPrograms:
        return {std::array{launch_.grid.x, launch_.grid.y, launch_.grid.z}[node.attribute]};
      case Opcode::Arange: return {node.attribute + lane};
      case Opcode::Broadcast:
        return input(node, 0, project(lane, node.type.shape, node.operands[0]->type.shape));
      case Opcode::Map: return map(node, lane);
      case Opcode::Offset:
        return {evaluate(Op::Add, DType::I64, word(node, 0, lane), word(node, 1, lane)),
                input(node, 0, lane).buffer};
      case Opcode::Gather: return gather(node, lane);
      case Opcode::MultipleOf:
        if (word(node, 0, lane) % node.attribute != 0)
          memory_.reject(node, lane,
                         format("multiple_of: {} is no multiple of {}", word(node, 0, lane), node.attribute));
        return input(node, 0, lane);
      case Opcode::Load:
        return {word(node, 1, lane) != 0 ? memory_.load(node, lane, input(node, 0, lane))
                                         : word(node, 2, lane)};
      case Opcode::Store:
        if (word(node, 2, lane) != 0) memory_.store(node, lane, input(node, 0, lane), word(node, 1, lane));
        return {};
      case Opcode::Atomic: {
        if (word(node, 2, lane) == 0) return {};
        const auto expected = node.operands.size() > 3 ? std::optional(word(node, 3, lane)) : std::nullopt;
        return {memory_.update(node, lane, input(node, 0, lane), word(node, 1, lane), expected)};
      }
      case Opcode::Check:
      case Opcode::Print:
        if ((word(node, 0, lane) != 0) == (node.opcode == Opcode::Print)) report(node, lane);
        return {};
      default: return input(node, 0, lane);  // ExpandDims, Keep, Variable and Read
    }
  }

  Lane map(const Node& node, int64_t lane) const {
    const DType type = node.operands[0]->type.element;
    const Word a = word(node, 0, lane);
    if (node.op == Op::Where) return input(node, a != 0 ? 1 : 2, lane);
    if (node.op == Op::Cast) return {convert_word(a, type, node.type.element)};
    if (node.op == Op::Bitcast) return {reinterpret_word(a, type, node.type.element)};
    return {evaluate(node.op, type, a, word_if_any(node, 1, lane), word_if_any(node, 2, lane))};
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

  void scan(const Node& node) {
    const auto& [axis, combiner] = function_.scans[node.attribute];
    const size_t count = combiner.results.size();
    std::vector<Tile>& fields = scanned_[&node] = {};
    for (size_t n = 0; n < count; ++n) fields.push_back(values_[node.operands[n]->id]);

    const int64_t stride = row_major_strides(node.type.shape)[axis];
    for (int64_t lane = 0; lane < node.type.shape.product(); ++lane) {
      if (position_of(lane, node.type.shape)[axis] == 0) continue;
      const auto argument = [&](size_t n) {
        return n < 2 * count ? fields[n % count][n < count ? lane - stride : lane]
                             : values_[node.operands[n - count]->id][0];
      };
      for (const Node* step : combiner.body)
        values_[step->id][0] =
            step->opcode == Opcode::Argument ? argument(step->attribute) : run_lane(*step, 0);
      for (size_t n = 0; n < count; ++n) fields[n][lane] = values_[combiner.results[n]->id][0];
    }
    values_[node.id] = fields[0];
  }

  void sort(const Node& node) {
    Tile& keys = values_[node.id] = values_[node.operands[0]->id];
    const int64_t length = node.type.shape[node.type.shape.size() - 1];
    for (auto line = keys.begin(); line != keys.end(); line += length)
      std::ranges::sort(line, line + length, {},
                        [](const Lane& key) { return static_cast<uint64_t>(key.word); });
  }

  // Exact but for the rounding of each step: tf32 is a licence, which this does not use.
  void dot(const Node& node) {
    const DType type = node.type.element;
    const auto widened = [&](int n) {
      std::vector<Word> words;
      words.reserve(values_[node.operands[n]->id].size());
      for (const Lane& lane : values_[node.operands[n]->id])
        words.push_back(convert_word(lane.word, node.operands[n]->type.element, type));
      return words;
    };
    const std::vector<Word> left = widened(0);
    const std::vector<Word> right = widened(1);
    const int64_t columns = node.type.shape[1];
    const int64_t depth = node.operands[0]->type.shape[1];
    Tile& totals = values_[node.id] = values_[node.operands[2]->id];
    for (int64_t lane = 0; lane < std::ssize(totals); ++lane) {
      for (int64_t k = 0; k < depth; ++k) {
        const Word product =
            evaluate(Op::Mul, type, left[lane / columns * depth + k], right[k * columns + lane % columns]);
        totals[lane].word = evaluate(Op::Add, type, totals[lane].word, product);
      }
    }
  }

  Lane gather(const Node& node, int64_t lane) const {
    const Shape& shape = node.operands[0]->type.shape;
    int64_t from = 0;
    for (int axis = 0; axis < shape.size(); ++axis) {
      const Word index = word(node, 1 + axis, lane);
      if (index < 0 || index >= shape[axis]) return {0, input(node, 0, 0).buffer};
      from = from * shape[axis] + index;
    }
    return input(node, 0, from);
  }

  void report(const Node& node, int64_t lane) {
    ShownValues shown{};
    for (int n = 1; n < std::ssize(node.operands); ++n)
      write_word(node.operands[n]->type.element, &shown[n - 1], word(node, n, lane));
    const int message = first_message_ + static_cast<int>(node.attribute);
    if (node.opcode == Opcode::Print) return print_message(message, shown);
    if (!failure_) failure_ = {message, shown};
  }

  Lane input(const Node& node, int operand, int64_t lane) const {
    return values_[node.operands[operand]->id][lane];
  }
  Word word(const Node& node, int operand, int64_t lane = 0) const { return input(node, operand, lane).word; }

  Word word_if_any(const Node& node, int operand, int64_t lane) const {
    return operand < std::ssize(node.operands) ? word(node, operand, lane) : 0;
  }

  const ir::Function& function_;
  const Launch& launch_;
  int first_message_;
  Memory memory_;
  std::vector<Tile> values_;                          // by node
  std::map<const Node*, std::vector<Tile>> scanned_;  // all the fields of each scan
  std::optional<std::pair<int, ShownValues>> failure_;
};

}  // namespace

void run(const ir::Function& function, int first_message, const Launch& launch) {
  Interpreter(function, first_message, launch).run_grid();
}

}  // namespace tilewright::detail::interp
