#include "backends/cpu/generate.hpp"

#include "backends/cpu/emit.hpp"
#include "dsl/passes/avoid_division.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::cpu {
namespace {

// The GEMM micro-kernel broadcasts elements of the left operand, in either order, and loads vectors from rows
// of the right one.
void shape_operand(OperandForm& form) {
  constexpr int64_t kDeepestExactSum = 1024;  // of products of bytes, in a float
  const int64_t depth = form.extents[form.depth_axis()];
  form.element =
      form.element == DType::I8 && depth <= kDeepestExactSum ? DType::F32 : product_type(form.element);
  if (form.side == 1 && depth > kDeepestPackedPanel) form.inner_axis = 1;
  // Rows whose pitch is a multiple of several cache lines would share few of the cache's sets.
  int64_t& pitch = form.extents[form.inner_axis];
  if (form.inner_axis != form.depth_axis() && pitch * size_of(form.element) % (8 * kCacheLine) == 0)
    pitch += kCacheLine / size_of(form.element);
}

std::vector<int> find_updated(const nest::Program& program) {
  std::vector<int> positions;
  nest::for_each<nest::Nest>(program.body, [&](const nest::Nest& nest) {
    for (size_t n = 0; nest.effect == nest::Effect::Atomic && n < program.parameters.size(); ++n) {
      if (program.buffers[n].base == nest.target->buffer) positions.push_back(program.parameters[n].position);
    }
  });
  return positions;
}

}  // namespace

Source generate(const Specialization& kernel, const Target& target, Listing* listing) {
  PassManager passes(listing != nullptr);
  // If the tiles do not fit, what was kept is rematerialised.
  for (int64_t kept = kKeptBytes;; kept = 0) {
    nest::Program program =
        compile_to_nests(passes, kernel.function, kernel.facts, {.bytes = kept}, shape_operand);
    passes.run("avoid_division", program, avoid_division);
    passes.finish(program);
    const Plan plan = make_plan(program, target);
    const int64_t bytes = plan.stack.bytes;
    if (bytes <= kMaxTileBytes) {
      if (listing != nullptr) *listing = {passes.log(), describe(program, plan, target)};
      return {emit(program, plan), bytes,
              plan.has_loops ? std::nullopt : std::optional(plan.work.at(&program.body)),
              find_updated(program)};
    }
    if (kept == 0) nest::refuse_storage(program, plan.stack.allocations, bytes, kMaxTileBytes, "stack");
    passes.restart(format("keeping shared values needs {} bytes of stack", bytes));
  }
}

}  // namespace tilewright::detail::cpu
