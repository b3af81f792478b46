#include "dsl/passes/lower.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "dsl/nest/access.hpp"
#include "dsl/nest/facts.hpp"
#include "dsl/passes/find_early_reads.hpp"
#include "dsl/passes/memory_use.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail {
namespace {

using ir::Node;
using ir::Opcode;
using nest::Assign;
using nest::Effect;
using nest::Expr;
using nest::Kind;

// An index for each axis of a tile.
using Point = std::vector<Expr>;

// The divisor assumed for each scalar variable, by node.
using Divisors = std::map<int, int64_t>;

constexpr int64_t kMaxPrograms = std::numeric_limits<int32_t>::max();
// No size or loop counter reaches this, so adding an index to one cannot wrap.
constexpr int64_t kMaxCount = int64_t{1} << 62;
// The passes and the printers recurse over expressions.
constexpr int kMaxDepth = 2048;

// A pointer is held as its offset, in elements, within its buffer.
DType scalar_type(const ir::Type& type) { return type.pointer ? DType::I64 : type.element; }
DType stored_type(DType type) { return type == DType::Bool ? DType::U8 : type; }

class Lowering {
 public:
  Lowering(const ir::Function& function, std::span<const ParameterFacts> facts, const OperandPolicy& operands,
           Divisors& divisors)
      : memory_(function), scans_(function.scans), facts_(facts), operands_(operands), divisors_(divisors) {
    program_.name = function.name;
    program_.parameters = function.parameters;
    program_.locals = std::ssize(function.nodes);
    declare_parameters();
    declare_scratch(function.scratch);
    early_ = find_early_reads(function, memory_, program_.buffers);
    program_.body = lower(function.body);
  }

  nest::Program take() { return std::move(program_); }

 private:
  void declare_parameters() {
    const int count = static_cast<int>(program_.parameters.size());
    // Everything that overlaps anything shares the first such buffer's class.
    std::vector<bool> aliased(count);
    for (int n = 0; n < count; ++n) {
      if (facts_[n].aliased) aliased[memory_.buffer_of(n)] = true;
    }
    const auto shared_class = static_cast<int>(std::ranges::find(aliased, true) - aliased.begin());
    for (int n = 0; n < count; ++n) {
      const DType element = program_.parameters[n].element;
      const int base = memory_.buffer_of(n);
      program_.buffers.push_back({.element = stored_type(element),
                                  .alignment = std::max(facts_[n].divisor, size_of(element)),
                                  .base = base,
                                  .alias_class = aliased[base] ? shared_class : base,
                                  .written = aliased[base] || memory_.is_written(n),
                                  .merges = !aliased[base] && memory_.allows_merging(n),
                                  .write_only = !aliased[base] && memory_.is_write_only(n)});
    }
  }

  // Pieces that one pointer may choose between lie in one buffer.
  void declare_scratch(std::span<const ir::Scratch> pieces) {
    const auto first = static_cast<int>(program_.buffers.size());
    for (const ir::Scratch& piece : pieces) {
      const int base = memory_.buffer_of(static_cast<int>(program_.buffers.size()));
      program_.buffers.push_back({.element = stored_type(piece.element),
                                  .alignment = nest::kTileAlignment,
                                  .base = base,
                                  .alias_class = base,
                                  .written = true,
                                  .where = piece.where});
    }
    for (int n = 0; n < std::ssize(pieces); ++n) {
      int64_t& size = program_.buffers[memory_.buffer_of(first + n)].scratch;
      scratch_starts_.push_back(size = cdiv(size, nest::kTileAlignment) * nest::kTileAlignment);
      size += pieces[n].count;
    }
  }

  nest::Block lower(const ir::Region& region) {
    nest::Block block;
    for (const Node* node : region) lower(*node, block);
    return block;
  }

  void lower(const Node& node, nest::Block& block) {
    switch (node.opcode) {
      case Opcode::Load:
      case Opcode::Read:
        if (early_[node.id]) lower_early_read(node, block);
        return;
      case Opcode::Variable: return keep(node, operand(node, 0), Assign::Mode::Variable, block);
      case Opcode::Write: return lower_write(node, block);
      case Opcode::Store: block.emplace_back(write_nest(Effect::Store, node)); return;
      case Opcode::Atomic: return lower_atomic(node, block);
      case Opcode::Reduce: return lower_reduce(node, block);
      case Opcode::Keep:
        if (operand(node, 0)->reads_memory) return compute_in_nest(node, operand(node, 0), block);
        return keep(node, operand(node, 0), Assign::Mode::Constant, block);
      case Opcode::Scan: return lower_scan(node, block);
      case Opcode::Field:  // the tiles of a scan are numbered in a row
        tiles_[&node] = tiles_.at(node.operands[0]) + static_cast<int>(node.attribute);
        return;
      case Opcode::Sort: return lower_sort(node, block);
      case Opcode::Stage: return lower_stage(node, block);
      case Opcode::Accumulate: return lower_accumulate(node, block);
      case Opcode::Check:
      case Opcode::Print: return lower_report(node, block);
      case Opcode::Prefetch:
        block.emplace_back(nest::Prefetch{{memory_.buffer_of(*node.operands[0]), operand(node, 0)},
                                          node.attribute,
                                          node.type.shape.product()});
        return;
      case Opcode::For: return lower_for(node, block);
      case Opcode::Loop: block.emplace_back(nest::Loop{lower(node.regions[0])}); return;
      case Opcode::If: return lower_if(node, block);
      case Opcode::Break: block.emplace_back(nest::Signal::Break); return;
      case Opcode::Continue: block.emplace_back(nest::Signal::Continue); return;
      case Opcode::Return: block.emplace_back(nest::Signal::Return); return;
      default: return;  // computed by the nests that use it
    }
  }

  void lower_early_read(const Node& node, nest::Block& block) {
    const Expr value = element(node, whole(node));
    if (node.opcode == Opcode::Load) {
      // Another program may be writing it. A nest reads it once, so all of this program's threads see one
      // value.
      if (program_.buffers[memory_.buffer_of(*node.operands[0])].may_change_meanwhile())
        return compute_in_nest(node, value, block);
    }
    keep(node, value, Assign::Mode::Constant, block);
  }

  void compute_in_nest(const Node& node, Expr value, nest::Block& block) {
    block.emplace_back(fill_nest(new_tile(node), value, node));
    take_scalar_result(node, block);
  }

  // Gives `node` storage that starts with `value`: a local for a scalar, else a tile.
  void keep(const Node& node, Expr value, Assign::Mode mode, nest::Block& block) {
    if (!node.type.shape.empty()) {
      block.emplace_back(fill_nest(new_tile(node), value, node));
      return;
    }
    const bool is_variable = mode == Assign::Mode::Variable;
    const int64_t divisor = is_variable ? note_divisor(node, value) : value->divisor;
    const nest::Interval range = is_variable ? nest::range_of(value->type) : value->range;
    locals_[&node] = builder().leaf(Kind::Local, value->type, node.id, range, divisor);
    block.emplace_back(Assign{mode, locals_[&node], value});
  }

  int64_t note_divisor(const Node& variable, Expr written) {
    // Nothing wider than a vector matters, and the cap bounds how often the kernel is lowered again.
    int64_t& divisor = divisors_.try_emplace(variable.id, 16).first->second;
    return divisor = std::min(divisor, written->divisor);
  }

  void lower_write(const Node& node, nest::Block& block) {
    const Node* variable = node.operands[0];
    const Expr value = operand(node, 1);
    if (node.type.shape.empty()) {
      note_divisor(*variable, value);
      block.emplace_back(Assign{Assign::Mode::Update, locals_.at(variable), value});
    } else if (value != read_tile(*variable, whole(node))) {
      block.emplace_back(fill_nest(tiles_.at(variable), value, node));
    }
  }

  void lower_atomic(const Node& node, nest::Block& block) {
    const auto order = static_cast<MemoryOrder>(node.attribute);
    nest::Nest update = write_nest(Effect::Atomic, node);
    update.combine = node.op;
    if (node.operands.size() > 3) update.expected = stored(operand(node, 3));
    if (memory_.is_used(node)) {
      const int tile = new_tile(node);
      update.old_value = place(tile, whole(node));
      if (!update.mask->is_constant(1))
        block.emplace_back(fill_nest(tile, builder().constant(node.type.element, 0), node));
    }
    if (order == MemoryOrder::Release || order == MemoryOrder::AcquireRelease)
      block.emplace_back(nest::Signal::Fence);
    block.emplace_back(std::move(update));
    if (order == MemoryOrder::Acquire || order == MemoryOrder::AcquireRelease)
      block.emplace_back(nest::Signal::Fence);
    if (memory_.is_used(node)) take_scalar_result(node, block);
  }

  void lower_reduce(const Node& node, nest::Block& block) {
    const Node& input = *node.operands[0];
    const Point point = whole(input);
    const auto reduced = static_cast<nest::Axes>(node.attribute);
    Point kept;
    for (int axis = 0; axis < std::ssize(point); ++axis) {
      if ((reduced & nest::axis_bit(axis)) == 0) kept.push_back(point[axis]);
    }
    block.emplace_back(nest::Nest{.effect = Effect::Reduce,
                                  .extents = input.type.shape,
                                  .mask = builder().boolean(true),
                                  .value = at(input, point),
                                  .target = place(new_tile(node), kept),
                                  .where = node.where,
                                  .combine = node.op,
                                  .reduced = reduced});
    take_scalar_result(node, block);
  }

  void lower_scan(const Node& node, nest::Block& block) {
    const auto& [axis, combiner] = scans_[node.attribute];
    const Shape& shape = node.type.shape;
    const int64_t inner = row_major_strides(shape)[axis];
    nest::Scan scan{{}, {}, {}, {}, axis, shape.product() / shape[axis] / inner, shape[axis], inner};
    const auto fields = static_cast<int>(combiner.results.size());
    for (int n = 0; n < fields; ++n) {
      const int tile = scan.tiles.emplace_back(new_tile(node.operands[n]->type, node.where));
      block.emplace_back(fill_nest(tile, operand(node, n), node));
    }
    for (const Node* argument : combiner.body) {
      if (argument->opcode != Opcode::Argument) continue;
      const auto number = static_cast<int>(argument->attribute);
      if (number >= 2 * fields) {
        locals_[argument] = at(*node.operands[number - fields], {});
        continue;
      }
      const DType type = stored_type(argument->type.element);
      const Expr local = builder().leaf(Kind::Local, type, argument->id, nest::range_of(type));
      (number < fields ? scan.earlier : scan.later).push_back(local);
      locals_[argument] = builder().cast(local, argument->type.element);
    }
    for (const Node* result : combiner.results) scan.combined.push_back(stored(at(*result, {})));
    tiles_[&node] = scan.tiles[0];
    block.emplace_back(std::move(scan));
  }

  void lower_sort(const Node& node, nest::Block& block) {
    compute_in_nest(node, operand(node, 0), block);
    const int64_t length = node.type.shape[node.type.shape.size() - 1];
    block.emplace_back(nest::Sort{tiles_.at(&node), node.type.shape.product() / length, length});
  }

  void lower_stage(const Node& node, nest::Block& block) {
    nest::Builder& b = builder();
    const Shape& shape = node.type.shape;
    nest::Nest copy{Effect::Store, shape, b.boolean(true), operand(node, 0), {}, node.where};
    OperandForm form{static_cast<int>(node.attribute % 2), node.type.element, shape,
                     nest::main_axis(b, copy).value_or(1)};
    operands_(form);

    const int depth = form.depth_axis();
    Point point = whole(node);
    point[depth] = b.index(depth, copy.extents[depth] = form.extents[depth]);
    copy.value = b.cast(at_if(b.map(Op::Lt, point[depth], b.integer(shape[depth])), *node.operands[0], point),
                        form.element);

    const int inner = form.inner_axis;
    const int tile = tiles_[&node] =
        new_tile({form.element, false, {form.extents[1 - inner], form.extents[inner]}}, node.where);
    program_.buffers[tile].is_operand = true;
    inner_axes_[&node] = inner;
    copy.target = place(tile, {point[1 - inner], point[inner]});
    block.emplace_back(std::move(copy));
  }

  void lower_accumulate(const Node& node, nest::Block& block) {
    const auto staged = [&](int n) { return nest::Place{tiles_.at(node.operands[n]), builder().integer(0)}; };
    block.emplace_back(nest::Dot{tiles_.at(node.operands[0]),
                                 {staged(1), staged(2)},
                                 {inner_axes_.at(node.operands[1]), inner_axes_.at(node.operands[2])},
                                 node.attribute != 0,
                                 node.where});
  }

  // Nests write to tiles, but scalars are used outside nests too.
  void take_scalar_result(const Node& node, nest::Block& block) {
    if (node.type.shape.empty()) keep(node, read_tile(node, {}), Assign::Mode::Constant, block);
  }

  void lower_report(const Node& node, nest::Block& block) {
    const bool prints = node.opcode == Opcode::Print;
    nest::Nest report{.effect = prints ? Effect::Print : Effect::Check,
                      .extents = node.type.shape,
                      .mask = prints ? operand(node, 0) : builder().map(Op::Not, operand(node, 0)),
                      .value = builder().boolean(true),
                      .where = node.where,
                      .message = static_cast<int>(node.attribute)};
    for (int n = 1; n < std::ssize(node.operands); ++n) report.shown.push_back(stored(operand(node, n)));
    if (!report.mask->is_constant(0)) block.emplace_back(std::move(report));
  }

  void lower_if(const Node& node, nest::Block& block) {
    const Expr condition = operand(node, 0);
    nest::If branch{condition, {}, {}};
    if (!condition->is_constant(0)) branch.then = lower(node.regions[0]);
    if (!condition->is_constant(1) && node.regions.size() > 1) branch.otherwise = lower(node.regions[1]);
    if (!branch.then.empty() || !branch.otherwise.empty()) block.emplace_back(std::move(branch));
  }

  void lower_for(const Node& node, nest::Block& block) {
    nest::Builder& b = builder();
    const Expr start = operand(node, 0);
    const Expr end = operand(node, 1);
    const Expr step = operand(node, 2);
    const int64_t divisor = std::min(start->divisor, step->divisor);
    // The condition also sees the value that ends the loop, so the body's tighter range must not simplify it.
    const Expr counter = b.leaf(Kind::Local, DType::I64, node.id, {}, divisor);
    const Expr rising = b.map(Op::And, b.map(Op::Gt, step, b.integer(0)), b.map(Op::Lt, counter, end));
    const Expr falling = b.map(Op::And, b.map(Op::Lt, step, b.integer(0)), b.map(Op::Gt, counter, end));

    nest::Interval range{std::min(start->range.low, end->range.low),
                         std::max(start->range.high, end->range.high)};
    if (step->range.low >= 0)
      range = {start->range.low,
               std::max(start->range.high, std::clamp(end->range.high, -kMaxCount, kMaxCount) - 1)};
    locals_[&node] = b.leaf(Kind::Local, DType::I64, node.id, range, divisor);
    block.emplace_back(
        nest::For{counter, start, b.map(Op::Or, rising, falling), step, lower(node.regions[0]), range});
  }

  nest::Nest write_nest(Effect effect, const Node& node) {
    const nest::Place target{memory_.buffer_of(*node.operands[0]), operand(node, 0)};
    return {effect, node.type.shape, operand(node, 2), stored(operand(node, 1)), target, node.where};
  }

  nest::Nest fill_nest(int tile, Expr value, const Node& node) {
    return {Effect::Store, node.type.shape,          builder().boolean(true),
            stored(value), place(tile, whole(node)), node.where};
  }

  // The element of `node` at `point`.
  Expr at(const Node& node, const Point& point) {
    if (const auto local = locals_.find(&node); local != locals_.end()) return local->second;
    if (tiles_.contains(&node)) return read_tile(node, point);
    Expr& known = elements_[{&node, point, guard_}];
    if (known != nullptr) return known;
    if (++depth_ > kMaxDepth) {
      ir::reject(
          program_.name, node.where,
          format("an expression is more than {} operations deep; use tl::range and a tl::Var", kMaxDepth));
    }
    known = element(node, point);
    --depth_;
    return known;
  }

  Expr element(const Node& node, Point point) {
    nest::Builder& b = builder();
    const auto input = [&](int n) { return at(*node.operands[n], point); };
    switch (node.opcode) {
      case Opcode::Parameter: return parameter(static_cast<int>(node.attribute));
      case Opcode::Scratch: return b.integer(scratch_starts_[node.attribute]);
      case Opcode::Constant: return b.constant(node.type.element, node.attribute);
      case Opcode::ProgramId:
        return b.leaf(Kind::ProgramId, DType::I64, node.attribute, {0, kMaxPrograms - 1});
      case Opcode::NumPrograms:
        return b.leaf(Kind::NumPrograms, DType::I64, node.attribute, {1, kMaxPrograms});
      case Opcode::Arange: return b.map(Op::Add, point[0], b.integer(node.attribute));
      case Opcode::ExpandDims: point.erase(point.begin() + node.attribute); return input(0);
      case Opcode::Broadcast: {
        const Shape& from = node.operands[0]->type.shape;
        point.erase(point.begin(), point.end() - from.size());
        for (int axis = 0; axis < from.size(); ++axis) {
          if (from[axis] == 1) point[axis] = b.integer(0);
        }
        return input(0);
      }
      case Opcode::Gather: return gathered(node, point);
      case Opcode::MultipleOf: return as_multiple(input(0), node.attribute);
      case Opcode::Read: return input(0);
      default: break;
    }
    std::vector<Expr> inputs;
    inputs.reserve(node.operands.size());
    for (int n = 0; n < std::ssize(node.operands); ++n) inputs.push_back(input(n));
    if (node.opcode == Opcode::Load) {
      const Expr mask = b.map(Op::And, guard_, inputs[1]);
      return b.cast(b.load(memory_.buffer_of(*node.operands[0]), inputs[0], mask, stored(inputs[2])),
                    node.type.element);
    }
    return b.apply(node.opcode == Opcode::Offset ? Op::Add : node.op, node.type.element, inputs);
  }

  Expr gathered(const Node& node, const Point& point) {
    nest::Builder& b = builder();
    const Node& tile = *node.operands[0];
    Point from;
    Expr inside = b.boolean(true);
    for (int axis = 0; axis < tile.type.shape.size(); ++axis) {
      const Expr index = from.emplace_back(at(*node.operands[1 + axis], point));
      inside = b.map(Op::And, inside, b.map(Op::Ge, index, b.integer(0)));
      inside = b.map(Op::And, inside, b.map(Op::Lt, index, b.integer(tile.type.shape[axis])));
    }
    return at_if(inside, tile, from);
  }

  // Elsewhere it is 0, and nothing is loaded.
  Expr at_if(Expr inside, const Node& tile, const Point& point) {
    nest::Builder& b = builder();
    const Expr outer = std::exchange(guard_, b.map(Op::And, guard_, inside));
    const Expr value = at(tile, point);
    guard_ = outer;
    return b.where(inside, value, b.constant(value->type, 0));
  }

  // Clearing the low bits shows the divisor to every analysis, and a broken promise cannot misalign an
  // access.
  Expr as_multiple(Expr value, int64_t divisor) {
    const int64_t power = nest::divisor_of(divisor);
    return value->divisor >= power ? value : builder().map(Op::And, value, builder().integer(-power));
  }

  Expr parameter(int number) {
    const ir::Parameter& parameter = program_.parameters[number];
    if (parameter.role != ir::Parameter::Role::Pointer) {
      const bool is_size = parameter.role == ir::Parameter::Role::Size;
      const nest::Interval range = is_size ? nest::Interval{0, kMaxCount} : nest::range_of(parameter.element);
      return builder().leaf(Kind::Parameter, parameter.element, number, range, facts_[number].divisor);
    }
    const nest::Buffer& buffer = program_.buffers[number];
    if (buffer.base == number) return builder().integer(0);
    const int alignment = std::min(buffer.alignment, program_.buffers[buffer.base].alignment);
    return builder().leaf(Kind::Distance, DType::I64, number, {}, alignment / size_of(buffer.element));
  }

  // Operand n of `node`, in a nest over the node's own shape.
  Expr operand(const Node& node, int n) { return at(*node.operands[n], whole(node)); }

  Point whole(const Node& node) { return builder().indices(node.type.shape); }
  int new_tile(const Node& node) { return tiles_[&node] = new_tile(node.type, node.where); }
  int new_tile(const ir::Type& type, Location where) {
    return program_.new_tile(stored_type(scalar_type(type)), type.shape, where);
  }
  nest::Place place(int tile, const Point& point) { return program_.place(tile, point); }

  Expr read_tile(const Node& node, const Point& point) {
    const auto [tile, offset] = place(tiles_.at(&node), point);
    const Expr zero = builder().constant(program_.buffers[tile].element, 0);
    return builder().cast(builder().load(tile, offset, guard_, zero), scalar_type(node.type));
  }

  Expr stored(Expr value) { return builder().cast(value, stored_type(value->type)); }
  nest::Builder& builder() { return program_.builder; }

  const MemoryUse memory_;
  std::span<const ir::ScanRule> scans_;
  std::span<const ParameterFacts> facts_;
  const OperandPolicy& operands_;
  Divisors& divisors_;
  nest::Program program_;
  std::vector<bool> early_;
  std::map<const Node*, Expr> locals_;
  std::map<const Node*, int> tiles_;
  std::map<const Node*, int> inner_axes_;                          // of staged operands
  std::vector<int64_t> scratch_starts_;                            // within its buffer
  std::map<std::tuple<const Node*, Point, Expr>, Expr> elements_;  // by node, point and guard
  // Under at_if, where the point lies within its tile.
  Expr guard_ = program_.builder.boolean(true);
  int depth_ = 0;
};

}  // namespace

nest::Program lower(const ir::Function& function, std::span<const ParameterFacts> facts,
                    const OperandPolicy& operands) {
  // A variable's divisor depends on writes that come after its reads. So start from the best case, and lower
  // again until no write contradicts what was assumed.
  Divisors divisors;
  while (true) {
    const Divisors assumed = divisors;
    nest::Program program = Lowering(function, facts, operands, divisors).take();
    if (divisors == assumed) return program;
  }
}

}  // namespace tilewright::detail
