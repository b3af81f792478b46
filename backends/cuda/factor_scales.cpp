#include "backends/cuda/factor_scales.hpp"

#include <cmath>
#include <set>

namespace tilewright::detail::cuda {

void factor_scales(nest::Program& program) {
  nest::Builder& b = program.builder;
  std::set<int64_t> totals;
  nest::for_each<nest::Dot>(program.body, [&](const nest::Dot& dot) { totals.insert(dot.total); });
  nest::expand(program.body, [&](nest::Statement& statement) -> nest::Block {
    const auto* maximum = std::get_if<nest::Nest>(&statement);
    if (maximum == nullptr || maximum->effect != nest::Effect::Reduce || maximum->combine != Op::Maximum ||
        !maximum->value->is(Op::Mul) || maximum->value->type != DType::F32)
      return {std::move(statement)};
    const int side = maximum->value->operands[0]->axes == 0 ? 1 : 0;
    const nest::Expr x = maximum->value->operands[side];
    const nest::Expr scale = maximum->value->operands[1 - side];
    if (scale->axes != 0 || scale->reads_memory || x->kind != nest::Kind::Load || !totals.contains(x->number))
      return {std::move(statement)};

    nest::Nest unscaled = *maximum;
    unscaled.value = x;
    const nest::Place result = program.place(maximum->target->buffer);
    const nest::Nest scaled{nest::Effect::Store,
                            *program.buffers[result.buffer].tile,
                            b.boolean(true),
                            b.map(Op::Mul, program.load(result), scale),
                            result,
                            maximum->where};
    const auto real = [&](float value) { return b.constant(DType::F32, to_word(value)); };
    const nest::Expr is_positive =
        b.map(Op::And, b.map(Op::Lt, real(0), scale), b.map(Op::Lt, scale, real(HUGE_VALF)));
    if (is_positive->is_constant(1)) return {unscaled, scaled};
    return {nest::If{is_positive, {unscaled, scaled}, {*maximum}}};
  });
}

}  // namespace tilewright::detail::cuda
