#include "backends/cuda/spell_dots.hpp"

#include <set>

#include "backends/codegen/spelling.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::cuda {
namespace {

struct Wgmma {
  Wgmma(const nest::Program& program, const nest::Dot& dot) {
    const DotPlan& plan = plan_of(dot);
    const nest::Buffer& a = program.buffers[dot.operands[plan.a_side].buffer];
    element = a.element;
    columns = plan.columns_of_an_instruction();
    takes_registers = shared_tile(a) == nullptr;
  }

  std::string name() const {
    return format("Wgmma_{}_n{}_{}", element, columns, takes_registers ? "rs" : "ss");
  }

  // The operands after the sums are numbered as in TW_WGMMA.
  std::string instruction() const {
    const int sums = columns / 2;
    const auto operands = [](int first, int count) {
      std::vector<std::string> all(count);
      for (int n = 0; n < count; ++n) all[n] = format("%{}", first + n);
      return join(all);
    };
    const std::string_view type = element == DType::I8 ? "s8"
                                  : element == DType::F32
                                      ? "tf32"
                                      : to_string(element).substr(is_fp8(element) ? 2 : 0);
    std::string text =
        format("wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{}.{} {{}}, {}, {}", columns,
               kFragmentBytes / size_of(element), element == DType::I8 ? "s32" : "f32", type, type,
               operands(0, sums), takes_registers ? format("{{}}", operands(sums + 1, 4)) : operands(sums, 1),
               operands(sums + 5, 2));
    if (element != DType::I8) text += ", 1, 1";
    if (is_half(element)) text += ", " + (takes_registers ? operands(sums + 8, 1) : operands(sums + 7, 2));
    return text + ";";
  }

  DType element;
  int columns;
  bool takes_registers;
};

}  // namespace

std::string spell_staging(const nest::Buffer& tile) {
  return format("Staged<{}, {}, {}>", (*tile.tile)[0], (*tile.tile)[1],
                shared_tile(tile)->swizzle / size_of(tile.element));
}

std::string declare_operand(const nest::Program& program, const nest::Dot& dot, int side,
                            std::string_view name, std::string_view offset) {
  const int number = dot.operands[side].buffer;
  const nest::Buffer& tile = program.buffers[number];
  if (shared_tile(tile) == nullptr) return format("const Fragments {}({});", name, program.name_of(number));
  return format("const Operand<{}, {}, {}> {}{{} + {}};", codegen::type_name(tile.element),
                spell_staging(tile), dot.inner_axes[side] == side ? "kAcrossDepth" : "kAlongDepth", name,
                program.name_of(number), offset);
}

std::string spell_product(const nest::Program& program, const nest::Dot& dot) {
  const DotPlan& plan = plan_of(dot);
  const std::string total = program.name_of(dot.total);
  if (plan.engine == Engine::Threads) {
    return format("multiply_in_threads<{}, {}, {}, {}>({}, a, b);", plan.rows().threads, plan.rows().vector,
                  plan.columns().threads, plan.columns().vector, total);
  }
  const std::string sums = format("sums_of<{}>({})", plan.a_side == 1 ? "kTransposed" : "kUpright", total);
  if (plan.engine == Engine::Warps)
    return format("multiply_in_warps<{}, {}>({}, a, b);", plan.row_warps(), plan.columns().warps, sums);
  return format("multiply_in_warpgroups<{}, {}, {}, {}>({}, a, b, warp);", Wgmma(program, dot).name(),
                plan.row_warps(), plan.columns().warps, plan.overwrites ? "kOverwrite" : "kAdd", sums);
}

std::string define_wgmmas(const nest::Program& program) {
  std::set<std::string> definitions;
  nest::for_each<nest::Dot>(program.body, [&](const nest::Dot& dot) {
    if (plan_of(dot).engine != Engine::Warpgroups) return;
    const Wgmma form(program, dot);
    definitions.insert(format("TW_WGMMA({}, {}, \"+{}\", \"{}\")\n", form.name(), form.columns,
                              form.element == DType::I8 ? "r" : "f", form.instruction()));
  });
  return join(definitions, "");
}

}  // namespace tilewright::detail::cuda
