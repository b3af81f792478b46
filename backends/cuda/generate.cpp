#include "backends/cuda/generate.hpp"

#include <algorithm>
#include <utility>

#include "backends/codegen/spelling.hpp"
#include "backends/cuda/buffer_loads.hpp"
#include "backends/cuda/convert_layouts.hpp"
#include "backends/cuda/dot_plan.hpp"
#include "backends/cuda/emit.hpp"
#include "backends/cuda/extract_slices.hpp"
#include "backends/cuda/factor_scales.hpp"
#include "backends/cuda/form_operands.hpp"
#include "backends/cuda/hoist_row_addresses.hpp"
#include "backends/cuda/pipeline.hpp"
#include "backends/cuda/schedule_dots.hpp"
#include "backends/cuda/separate_full_tiles.hpp"
#include "backends/cuda/start_loads_early.hpp"
#include "backends/cuda/unpack_integers.hpp"
#include "dsl/passes/avoid_division.hpp"
#include "dsl/passes/narrow_bounds.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::cuda {
namespace {

void narrow_masks(nest::Program& program) {
  nest::for_each_nest(program.body, [&](nest::Nest& nest) {
    narrow_comparisons(program.builder, nest);
    narrow_bounds(program.builder, nest);
  });
}

// The choices that cost shared memory, in the order in which they are given up.
struct Budget {
  int stages;
  bool carries_dots;
  int64_t kept_bytes;
};

nest::Program run_passes(PassManager& passes, const Specialization& kernel, const Target& target,
                         Budget budget) {
  const auto [stages, carries_dots, kept_bytes] = budget;
  const int threads = kWarp * kernel.options.warps;
  nest::Program program =
      compile_to_nests(passes, kernel.function, kernel.facts, {.bytes = kept_bytes, .loads = true});
  if (stages > 1) passes.run("start_loads_early", program, start_loads_early, threads);
  passes.run("plan_dots", program, plan_dots, target, threads);
  passes.run("buffer_loads", program, buffer_loads, threads, stages);
  passes.run("form_operands", program, form_operands);
  passes.run("share_staged_tiles", program, share_staged_tiles);
  passes.run("hoist_row_addresses", program, hoist_row_addresses);
  passes.run("extract_slices", program, extract_slices);
  passes.run("convert_before_writes", program, convert_before_writes);
  if (nest::contains<nest::Dot>(program.body)) passes.run("isolate_totals", program, isolate_totals, threads);
  passes.run("fold_cleared_totals", program, fold_cleared_totals);
  passes.run("pipeline_loads", program, pipeline_loads, target, threads, stages);
  passes.run("wait_for_dots", program, wait_for_dots, carries_dots);
  passes.run("avoid_division", program, avoid_division);
  passes.run("separate_full_tiles", program, separate_full_tiles);
  passes.run("unpack_integers", program, unpack_integers);
  passes.run("factor_scales", program, factor_scales);
  passes.run("narrow_masks", program, narrow_masks);
  passes.finish(program);
  return program;
}

bool is_pipelined(const nest::Program& program) {
  return std::ranges::any_of(program.buffers, [](const nest::Buffer& buffer) {
    return shared_tile(buffer) != nullptr && shared_tile(buffer)->stages > 1;
  });
}

}  // namespace

Source generate(const Specialization& kernel, const Target& target, Listing* listing) {
  const int threads = kWarp * kernel.options.warps;
  Budget budget{kernel.options.stages, true, std::min(kKeptBytesForAThread * threads, kMostKeptBytes)};
  PassManager passes(listing != nullptr);
  while (true) {
    nest::Program program = run_passes(passes, kernel, target, budget);
    const Plan plan = make_plan(program, threads);
    if (plan.shared_bytes <= target.shared_limit) {
      if (listing != nullptr) *listing = {passes.log(), describe(program, plan, target)};
      Source source{emit(program, plan, kernel.options), codegen::function_name(program), threads,
                    static_cast<int>(plan.shared_bytes)};
      for (const TensorCopy* copy : plan.tensor_maps)
        source.tensor_maps.push_back(recipe_for(program, *copy));
      return source;
    }
    if (budget.stages > 1) {
      passes.restart(format("{} stages need {} bytes of shared memory", budget.stages, plan.shared_bytes));
      budget.stages = is_pipelined(program) ? budget.stages - 1 : 1;
    } else if (std::exchange(budget.carries_dots, false) && plan.uses_async_proxy) {
      passes.restart(format("dots across iterations need {} bytes of shared memory", plan.shared_bytes));
    } else if (std::exchange(budget.kept_bytes, 0) > 0) {
      passes.restart(format("keeping shared values needs {} bytes of shared memory", plan.shared_bytes));
    } else {
      nest::refuse_storage(program, plan.allocations, plan.shared_bytes, target.shared_limit,
                           "shared memory");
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
