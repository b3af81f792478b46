#include "backends/cuda/form_operands.hpp"

#include <algorithm>
#include <set>

#include "backends/cuda/dot_plan.hpp"
#include "backends/runtime/alignment_groups.hpp"

namespace tilewright::detail::cuda {
namespace {

int64_t round_up(int64_t value, int64_t step) { return cdiv(value, step) * step; }

// An operand, with the dots that read it. They all have it on one side.
class OperandFormer {
 public:
  OperandFormer(nest::Program& program, nest::Nest& staging)
      : program_(program),
        b_(program.builder),
        nest_(staging),
        number_(staging.target->buffer),
        tile_(program.buffers[number_]) {
    nest::for_each<nest::Dot>(program.body, [&](nest::Dot& dot) {
      for (const int side : {0, 1}) {
        if (dot.operands[side].buffer != number_) continue;
        dots_.push_back(&dot);
        side_ = side;
      }
    });
  }

  void form(const nest::Block& block) {
    if (dots_.empty()) return;
    const bool uses_tensor_cores = plan_of(*dots_[0]).engine != Engine::Threads;
    const bool in_registers = stays_in_registers(block);
    const int inner = in_registers ? depth_axis() : choose_inner_axis();
    pad_depth((uses_tensor_cores ? kFragmentBytes : kMaxAccessBytes) / size_of(tile_.element));
    for (nest::Dot* dot : dots_) dot->inner_axes[side_] = inner;

    // A copy runs along the tile's own rows, so that equal ones are seen to be equal.
    std::vector<nest::Expr> point = b_.indices(nest_.extents);
    Shape extents = nest_.extents;
    if (!in_registers) extents[side_] = padded_lines(uses_tensor_cores);
    tile_.tile = {extents[1 - inner], extents[inner]};
    if (inner == 0 && is_plain_load(program_, nest_)) {
      std::swap(nest_.extents[0], nest_.extents[1]);
      point = b_.indices(nest_.extents);
      std::swap(point[0], point[1]);
      nest_.value = b_.reindex(nest_.value, point);
    }
    nest_.target = program_.place(number_, {point[1 - inner], point[inner]});
    if (!in_registers)
      tile_.attribute = nest::Extension::of(SharedTile{choose_swizzle(inner, uses_tensor_cores)});
  }

 private:
  int depth_axis() const { return 1 - side_; }

  // One that a loop does not change would hold its registers throughout, and fragments cannot coalesce their
  // loads.
  bool stays_in_registers(const nest::Block& block) const {
    const auto is_in_block = [&](const nest::Dot* dot) {
      return std::ranges::any_of(
          block, [&](const nest::Statement& statement) { return std::get_if<nest::Dot>(&statement) == dot; });
    };
    const auto takes_fragments = [&](const nest::Dot* dot) {
      const DotPlan& plan = plan_of(*dot);
      return plan.a_side == side_ && is_in_block(dot) && suits_registers(program_, *dot, plan, nest_) &&
             plan.rows() == plan_of(*dots_[0]).rows();
    };
    return std::ranges::all_of(dots_, takes_fragments) &&
           std::ranges::none_of(nest_.loads(), [&](nest::Expr load) {
             return !program_.buffers[load->number].is_private() && std::popcount(load->offset()->axes) > 1;
           });
  }

  int choose_inner_axis() const {
    if (std::ranges::any_of(
            dots_, [&](const nest::Dot* dot) { return needs_depth_inner(plan_of(*dot), tile_.element); }))
      return depth_axis();
    return dots_[0]->inner_axes[side_];
  }

  // The padding holds zeros, and nothing is loaded for it.
  void pad_depth(int64_t step) {
    const int64_t depth = nest_.extents[depth_axis()];
    nest_.extents[depth_axis()] = round_up(depth, step);
    const std::vector<nest::Expr> point = b_.indices(nest_.extents);
    const nest::Expr inside = b_.map(Op::Lt, point[depth_axis()], b_.integer(depth));
    nest_.value = b_.reindex(nest_.value, point);
    b_.rewrite(std::array{&nest_.value},
               [&](nest::Expr original, std::span<const nest::Expr> operands) -> nest::Expr {
                 if (original->kind != nest::Kind::Load || !original->varies_along(depth_axis()))
                   return nullptr;
                 return b_.rebuild(
                     original, std::array{operands[0], b_.map(Op::And, inside, operands[1]), operands[2]});
               });
    nest_.value = b_.where(inside, nest_.value, b_.constant(tile_.element, 0));
  }

  int64_t padded_lines(bool uses_tensor_cores) const {
    int64_t lines = round_up(nest_.extents[side_], kMaxAccessBytes / size_of(tile_.element));
    for (const nest::Dot* dot : dots_)
      lines = std::max(lines, uses_tensor_cores ? plan_of(*dot).layout.axes[side_].padded() : 0);
    return lines;
  }

  int choose_swizzle(int inner, bool uses_tensor_cores) const {
    const int size = size_of(tile_.element);
    int swizzle = swizzle_for((*tile_.tile)[1] * size);
    if (inner == depth_axis()) return swizzle;
    if (!uses_tensor_cores) return 0;  // a warp reads one row at a time
    // Each wgmma starts at a panel of B.
    for (const nest::Dot* dot : dots_) {
      const DotPlan& plan = plan_of(*dot);
      if (plan.engine == Engine::Warpgroups && plan.a_side != side_)
        swizzle = std::min(swizzle, swizzle_for(int64_t{size} * plan.columns_of_an_instruction()));
    }
    return swizzle;
  }

  nest::Program& program_;
  nest::Builder& b_;
  nest::Nest& nest_;
  int number_;
  nest::Buffer& tile_;
  std::vector<nest::Dot*> dots_;
  int side_ = 0;
};

// Only wgmma multiplies 8-bit floats as they are. An f16 holds each exactly.
void widen_fp8(nest::Program& program) {
  const bool must = nest::any_statement(program.body, [&](const nest::Statement& statement) {
    const auto* dot = std::get_if<nest::Dot>(&statement);
    return dot != nullptr && is_fp8(program.buffers[dot->operands[0].buffer].element) &&
           plan_of(*dot).engine != Engine::Warpgroups;
  });
  for (const auto& [tile, nest] : find_operands(program)) {
    if (must && is_fp8(nest->value->type))
      nest->value = program.builder.cast(nest->value, program.buffers[tile].element = DType::F16);
  }
}

void rename_tile(nest::Program& program, nest::Block& block, int from, int to) {
  nest::for_each<nest::Dot>(block, [&](nest::Dot& dot) {
    for (nest::Place& operand : dot.operands) operand.buffer = operand.buffer == from ? to : operand.buffer;
  });
  nest::for_each_nest(block, [&](nest::Nest& nest) {
    program.builder.rewrite(
        nest.roots(), [&](nest::Expr original, std::span<const nest::Expr> operands) -> nest::Expr {
          const bool reads = original->kind == nest::Kind::Load && original->number == from;
          return reads ? program.builder.load(to, operands[0], operands[1], operands[2]) : nullptr;
        });
  });
  program.buffers[to].is_operand |= program.buffers[from].is_operand;
}

}  // namespace

void form_operands(nest::Program& program) {
  widen_fp8(program);
  nest::for_each_block(program.body, [&](nest::Block& block) {
    for (nest::Statement& statement : block) {
      auto* nest = std::get_if<nest::Nest>(&statement);
      if (nest != nullptr && nest->target && program.buffers[nest->target->buffer].is_operand)
        OperandFormer(program, *nest).form(block);
    }
  });
}

void share_staged_tiles(nest::Program& program) {
  const auto is_fixed = [&](nest::Expr load) { return !program.buffers[load->number].written; };
  nest::for_each_block(program.body, [&](nest::Block& block) {
    std::map<std::tuple<nest::Expr, nest::Expr, std::array<int64_t, 5>>, int> firsts;
    std::map<int, int> repeats;
    std::erase_if(block, [&](nest::Statement& statement) {
      const nest::Nest* nest = staging_nest(program, statement);
      if (nest == nullptr || !std::ranges::all_of(nest->loads(), is_fixed)) return false;
      const auto [number, offset] = *nest->target;
      const nest::Buffer& tile = program.buffers[number];
      const std::array<int64_t, 5> form{nest->extents[0], nest->extents[1], (*tile.tile)[0], (*tile.tile)[1],
                                        shared_tile(tile)->swizzle};
      const auto [first, is_new] = firsts.try_emplace({nest->value, offset, form}, number);
      if (!is_new) repeats[number] = first->second;
      return !is_new;
    });
    for (const auto& [from, to] : repeats) rename_tile(program, block, from, to);
  });
}

}  // namespace tilewright::detail::cuda
