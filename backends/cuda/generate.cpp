#include "backends/cuda/generate.hpp"

#include "backends/codegen/spelling.hpp"
#include "backends/cuda/convert_layouts.hpp"
#include "backends/cuda/dot_plan.hpp"
#include "backends/cuda/emit.hpp"
#include "backends/cuda/pipeline.hpp"
#include "backends/cuda/separate_full_tiles.hpp"
#include "dsl/passes/narrow_bounds.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::cuda {
namespace {

bool has_dots(nest::Program& program) {
  bool found = false;
  nest::for_each<nest::Dot>(program.body, [&](const nest::Dot& /*dot*/) { found = true; });
  return found;
}

void narrow_all_bounds(nest::Program& program) {
  nest::for_each_nest(program.body, [&](nest::Nest& nest) { narrow_bounds(program.builder, nest); });
}

nest::Program run_passes(PassManager& passes, const Specialization& kernel, int threads, int64_t kept_bytes,
                         int stages) {
  nest::Program program = compile_to_nests(passes, kernel.function, kernel.facts,
                                           {.bytes = kept_bytes, .loads = true}, operand_policy(threads));
  if (has_dots(program)) {
    passes.run("convert_before_writes", program, convert_before_writes, threads);
    passes.run("isolate_totals", program, isolate_totals, threads);
    passes.run("pipeline_operands", program, pipeline_operands, threads, stages);
  }
  passes.run("separate_full_tiles", program, separate_full_tiles);
  passes.run("narrow_bounds", program, narrow_all_bounds);
  passes.finish(program);
  return program;
}

}  // namespace

Source generate(const Specialization& kernel, const Target& target, Listing* listing) {
  const int threads = kWarp * kernel.options.warps;
  int64_t kept_bytes = std::min(kKeptBytesForAThread * threads, kMostKeptBytes);
  int stages = kernel.options.stages;
  PassManager passes(listing != nullptr);
  // Until it fits in shared memory, pipelines get fewer stages, and then what was kept is rematerialised.
  while (true) {
    nest::Program program = run_passes(passes, kernel, threads, kept_bytes, stages);
    const Plan plan = make_plan(program, threads);
    if (plan.shared_bytes <= target.shared_limit) {
      if (listing != nullptr) *listing = {passes.log(), describe(program, plan, target)};
      return {emit(program, plan), codegen::function_name(program), threads,
              static_cast<int>(plan.shared_bytes)};
    }
    if (kept_bytes == 0)
      nest::refuse_storage(program, plan.allocations, plan.shared_bytes, target.shared_limit,
                           "shared memory");
    if (stages > 1 && has_dots(program)) {
      passes.restart(format("{} stages need {} bytes of shared memory", stages--, plan.shared_bytes));
    } else {
      passes.restart(format("keeping shared values needs {} bytes of shared memory", plan.shared_bytes));
      kept_bytes = 0;
    }
  }
}

Source generate_and_dump(const Specialization& kernel, const Target& target) {
  Listing listing;
  Source source = generate(kernel, target, dump_is_on() ? &listing : nullptr);
  dump(kernel.function.name, "cu", source.text, listing);
  return source;
}

Source pause_source() {
  constexpr const char* kText = R"(#include "backends/cuda/prelude/prelude.hpp"
TW_KERNEL(1) void tw_pause() {
  for (const int64_t start = tw::cycles(); tw::cycles() - start < 100000;) {}
}
)";
  return {kText, "tw_pause", 1, 0};
}

}  // namespace tilewright::detail::cuda
