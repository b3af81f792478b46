#include "backends/runtime/alignment_groups.hpp"

#include <algorithm>
#include <set>

#include "dsl/nest/access.hpp"
#include "dsl/nest/facts.hpp"
#include "dsl/nest/footprint.hpp"

namespace tilewright::detail {
namespace {

using nest::Expr;

// The parameters that are factors of `product`, each after any division by a power of two.
void collect_factors(Expr product, std::set<Stride>& factors, int shift = 0) {
  if (product->kind == nest::Kind::Parameter) factors.insert({static_cast<int>(product->number), shift});
  if (product->is(Op::Cast) && is_integer(product->operands[0]->type))
    collect_factors(product->operands[0], factors, shift);
  if (shift > 0) return;
  for (size_t n = 0; product->is(Op::Mul) && n < 2; ++n) collect_factors(product->operands[n], factors);
  if (product->is(Op::Div) && product->operands[1]->is_constant(product->operands[1]->divisor) &&
      product->operands[1]->divisor <= kMaxAccessBytes)
    collect_factors(product->operands[0], factors,
                    std::countr_zero(static_cast<uint64_t>(product->operands[1]->number)));
}

AlignmentGroup group_of(const nest::Program& program, int buffer, Expr origin) {
  const nest::Linear form = nest::Linear::of(origin);
  int64_t elements = std::min<int64_t>(kMaxAccessBytes / size_of(program.buffers[buffer].element),
                                       nest::divisor_of(form.constant));
  std::set<Stride> strides;
  for (const auto [atom, coefficient] : form.terms) {
    const int64_t known = atom->divisor * nest::divisor_of(coefficient);
    std::set<Stride> factors;
    if (known < elements && atom->is(Op::Mul)) collect_factors(atom, factors);
    if (factors.empty()) elements = std::min(elements, known);
    strides.merge(factors);
  }
  return {buffer, {strides.begin(), strides.end()}, static_cast<int>(elements)};
}

}  // namespace

std::vector<AlignmentGroup> find_alignment_groups(nest::Program& program) {
  std::set<AlignmentGroup> groups;
  const auto note = [&](const nest::Place& place, std::optional<int> axis) {
    if (!axis || program.buffers[place.buffer].is_private()) return;
    const Expr origin = nest::contiguous_origin(program.builder, place.offset, *axis);
    if (origin == nullptr) return;
    if (AlignmentGroup group = group_of(program, place.buffer, origin); group.max_elements > 1)
      groups.insert(std::move(group));
  };
  nest::for_each_nest(program.body, [&](const nest::Nest& nest) {
    const std::optional<int> axis = nest::main_axis(program.builder, nest);
    for (const nest::Place& place : nest.places()) note(place, axis);
  });
  // A software pipeline copies each load along its own contiguous axis.
  nest::for_each<nest::For>(program.body, [&](nest::For& loop) {
    if (!nest::contains<nest::Dot>(loop.body)) return;
    nest::for_each_nest(loop.body, [&](const nest::Nest& nest) {
      for (const Expr load : nest.loads()) {
        const auto footprint = is_floating(load->type) || std::popcount(load->axes) > 1
                                   ? nest::footprint_of(program.builder, load, nest.extents)
                                   : std::nullopt;
        if (footprint) note(nest::place_of(footprint->load), 1);
      }
    });
  });
  return {groups.begin(), groups.end()};
}

}  // namespace tilewright::detail
