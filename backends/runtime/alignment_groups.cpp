#include "backends/runtime/alignment_groups.hpp"

#include <algorithm>
#include <set>

#include "dsl/nest/access.hpp"
#include "dsl/nest/facts.hpp"

namespace tilewright::detail {
namespace {

using nest::Expr;

// The parameters that are factors of `product`.
void collect_factors(Expr product, std::set<int>& factors) {
  const auto multiplies = [](Expr expr) {
    return expr->is(Op::Mul) || (expr->is(Op::Cast) && is_integer(expr->operands[0]->type));
  };
  const auto collect = [&](Expr expr) {
    if (expr->kind == nest::Kind::Parameter) factors.insert(static_cast<int>(expr->number));
  };
  nest::visit({&product, 1}, collect, multiplies);
}

AlignmentGroup group_of(const nest::Program& program, int buffer, Expr origin) {
  const nest::Linear form = nest::Linear::of(origin);
  int64_t elements = std::min<int64_t>(kMaxAccessBytes / size_of(program.buffers[buffer].element),
                                       nest::divisor_of(form.constant));
  std::set<int> strides;
  for (const auto [atom, coefficient] : form.terms) {
    const int64_t known = atom->divisor * nest::divisor_of(coefficient);
    std::set<int> factors;
    if (known < elements && atom->is(Op::Mul)) collect_factors(atom, factors);
    if (factors.empty()) elements = std::min(elements, known);
    strides.merge(factors);
  }
  return {buffer, {strides.begin(), strides.end()}, static_cast<int>(elements)};
}

}  // namespace

std::vector<AlignmentGroup> find_alignment_groups(nest::Program& program) {
  std::set<AlignmentGroup> groups;
  nest::for_each_nest(program.body, [&](const nest::Nest& nest) {
    const std::optional<int> axis = nest::main_axis(program.builder, nest);
    const auto note = [&](int buffer, Expr offset) {
      if (!axis || program.buffers[buffer].is_private()) return;
      const Expr origin = nest::contiguous_origin(program.builder, offset, *axis);
      if (origin == nullptr) return;
      if (AlignmentGroup group = group_of(program, buffer, origin); group.max_elements > 1)
        groups.insert(std::move(group));
    };
    if (nest.target) note(nest.target->buffer, nest.target->offset);
    for (const Expr load : nest.loads()) note(static_cast<int>(load->number), load->offset());
  });
  return {groups.begin(), groups.end()};
}

}  // namespace tilewright::detail
