#include "backends/cuda/emit.hpp"

#include <algorithm>

#include "backends/codegen/emitter.hpp"
#include "backends/cuda/thread_share.hpp"
#include "dsl/core/evaluate.hpp"
#include "dsl/nest/access.hpp"
#include "dsl/nest/facts.hpp"

namespace tilewright::detail::cuda {
namespace {

using codegen::Code;
using codegen::type_name;
using nest::Axes;
using nest::axis_bit;
using nest::Effect;
using nest::Expr;
using nest::kAxisNames;
using enum ThreadShare::Digits;

constexpr Axes kAllAxes = ~Axes{0};

// Each statement loops over a value's registers, so all of a load's accesses are issued before one is used.
class CudaEmitter final : public codegen::Emitter {
 public:
  CudaEmitter(nest::Program& program, const Plan& plan) : Emitter(program), block_(plan) {}

  std::string source() {
    std::vector<std::string> parameters = codegen::parameter_declarations(program());
    parameters.emplace_back("const Launch launch");
    line("#include \"backends/cuda/prelude/{}.hpp\"\n\nnamespace tw {\n",
         block_.stages_tiles ? "dot" : "prelude");
    open("TW_KERNEL({}{}) void {}(\n    {}) {", block_.threads, block_.gives_up_occupancy ? ", 1" : "",
         codegen::function_name(program()), join(parameters, ",\n    "));
    line("const uint32_t thread = thread_index();");
    for (const auto& [number, home] : block_.tiles) declare_tile(number, home);
    emit(program().body);
    close("}\n\n}  // namespace tw");
    return out().text();
  }

 private:
  void declare_tile(int number, const TileHome& home) {
    const std::string_view type = type_name(program().buffers[number].element);
    const std::string name = program().name_of(number);
    if (!home.registers)
      return line("{0}* const {1} = shared_memory<{0}>({2});", type, name, home.shared_offset);
    std::string sizes;
    for (const AxisLayout& axis : *home.registers) sizes += format("[{}]", axis.per_thread());
    line("{} {}{};", type, name, sizes);
  }

  void before(const nest::Statement& statement) override {
    if (block_.barriers.contains(&statement)) line("barrier();");
  }

  void emit_prefetch(const nest::Prefetch& hint) override {
    if (!block_.prefetches.contains(&hint)) return;
    const size_t outside = depth();
    open("{");
    count_uses({&hint.start.offset, 1});
    line("prefetch<{}, {}>({});", hint.count, block_.threads, address(hint.start.buffer, hint.start.offset));
    close_to(outside);
  }

  void emit_fence() override {
    line("fence();");
    line("barrier();");
  }

  void emit_nests(std::span<const nest::Statement> nests) override {
    for (const nest::Statement& statement : nests) {
      const auto& nest = std::get<nest::Nest>(statement);
      before(statement);
      const size_t outside = depth();
      open("{  // {}", nest::describe(nest));
      emit_nest(nest);
      close_to(outside);
    }
  }

  void emit_nest(const nest::Nest& nest) {
    nest_ = &nest;
    plan_ = &block_.nests.at(&nest);
    share_ = {plan_->layout, block_.threads};
    std::vector<Expr> roots = nest.roots();
    for (const auto& [load, access] : plan_->loads) {
      if (access.mask != load->mask()) roots.push_back(access.mask);
    }
    count_uses(roots);
    const size_t for_all_threads = depth();
    if (!plan_->needs_all_threads) open_for_first_of(duplicate_bits());
    hoist(nest.roots(), 0);

    switch (nest.effect) {
      case Effect::Store: emit_store(); break;
      case Effect::Atomic: emit_atomic(); break;
      case Effect::Reduce: emit_reduce(); break;
      case Effect::Check: emit_report("report", "launch.reports, launch.traps"); break;
      case Effect::Print: emit_report("print", "launch.reports"); break;
    }
    close_to(for_all_threads);
    if (nest.effect != Effect::Store && nest.effect != Effect::Reduce) line("regroup_warp();");
    plan_ = nullptr;
    share_ = {};
  }

  void emit_store() {
    enter(kAllAxes);
    if (plan_->copy) return emit_copy();
    if (plan_->target.width > 1)
      return emit_wide_write(
          format(plan_->target.streams ? "stream_out<{}>" : "store<{}>", plan_->target.width),
          spell_address(*nest_->target));
    const Code value = print_as(nest_->value, nest_->value->type);
    emit_guarded(kAllAxes, plan_->target.mask, format("{} = {};", place(*nest_->target), value));
  }

  // A staged tile is padded to whole accesses, so the first element's bounds serve for all.
  void emit_copy() {
    const AccessPlan& source = plan_->loads.at(nest_->value);
    const int rows = plan_->copy->row_axis;
    std::vector<std::string> arguments{spell_copy_target(rows), spell_copy_source(rows)};
    if (!source.mask->is_constant(1)) arguments.push_back(spell_mask(source));
    const std::string guard =
        plan_->in_bounds->is_constant(1) ? "" : format("if ({}) ", print(plan_->in_bounds));
    line("{}{}start_copy<{}>({});", share_.each(kAllAxes, source.width), guard, source.width,
         join(arguments));
  }

  std::string spell_copy_source(int rows) {
    nest::Builder& b = program().builder;
    const auto [buffer, offset] = nest::place_of(nest_->value);
    if (!plan_->copy->splits_source) return spell_address({buffer, offset});
    const Expr slope = nest::slope_along(b, offset, rows);
    const Expr top = b.substitute(offset, {{b.index(rows, nest_->extents[rows]), b.integer(0)}});
    return format("{0} + int64_t({1}) * {3} + int64_t({2}) * {3}", spell_address({buffer, top}),
                  share_.index(rows, kOfThread), share_.index(rows, kOfRegister),
                  print(slope).within(codegen::kUnaryPrecedence));
  }

  std::string spell_copy_target(int rows) {
    const auto [tile, offset] = *nest_->target;
    const nest::Buffer& buffer = program().buffers[tile];
    if (!plan_->copy->splits_target) return spell_address(*nest_->target);
    nest::Builder& b = program().builder;
    const Expr slot =
        b.sum(nest::Linear::of(offset).partition([](Expr atom) { return atom->axes == 0; }).first);
    return format("{} + {}::offset<{}>({}, {}) + ({}) * {}",
                  format("{} + {}", program().name_of(tile), print(slot).within(codegen::kProductPrecedence)),
                  spell_staging(tile), type_name(buffer.element), share_.index(rows, kOfThread),
                  print(b.index(1 - rows, nest_->extents[1 - rows])), share_.index(rows, kOfRegister),
                  shared_tile(buffer)->swizzle / size_of(buffer.element));
  }

  void emit_atomic() {
    if (plan_->run) return emit_runs(*plan_->run);
    enter(kAllAxes);
    const std::string target = spell_address(*nest_->target);
    if (plan_->target.width > 1)
      return emit_wide_write(format("update<{}, {}>", fold(), plan_->target.width), target);
    const std::string result = nest_->old_value ? place(*nest_->old_value) + " = " : "";
    const Code value = print_as(nest_->value, nest_->value->type);
    const std::string call = nest_->expected == nullptr
                                 ? format("atomic<{}>({}, {})", fold(), target, value)
                                 : format("atomic_swap_if({}, {}, {})", target,
                                          print_as(nest_->expected, nest_->value->type), value);
    emit_guarded(kAllAxes, plan_->target.mask, format("{}{};", result, call));
  }

  // A thread has a run for each of its accesses across the run axis.
  void emit_runs(const RunPlan& run) {
    const int width = plan_->target.width;
    const Axes across = ~axis_bit(run.axis);
    enter(across);
    const std::string origin = address(nest_->target->buffer, run.origin);
    const std::string name = "run" + share_.subscripts(across);
    line("Run<{}, {}, {}, {}> run{};", fold(), type_name(nest_->value->type), width, run.stride,
         share_.sizes(across));
    line("{}{}.start({});", share_.each(across, width), name, origin);
    const size_t around_runs = depth();
    enter(axis_bit(run.axis));
    emit_wide_write(name + ".take", print(run.row).text);
    close_to(around_runs);
    line("{}{}.flush();", share_.each(across, width), name);
  }

  void emit_wide_write(const std::string& function, const std::string& where) {
    const AccessPlan& access = plan_->target;
    std::vector<std::string> arguments{where, consecutive(nest_->value, access.width)};
    if (!access.mask->is_constant(1)) arguments.push_back(spell_mask(access));
    line("{}{}({});", share_.each(kAllAxes, access.width), function, join(arguments));
  }

  void emit_reduce() {
    const DType type = nest_->value->type;
    const Axes kept = ~nest_->reduced;
    const Code identity = codegen::literal(type, identity_of(nest_->combine, type));
    const std::string total = "total" + share_.subscripts(kept);
    enter(kept);
    line("{} total{};", type_name(type), share_.sizes(kept));
    line("{}{} = {};", share_.each(kept), total, identity);

    const size_t around_total = depth();
    enter(nest_->reduced);
    const Code combined =
        codegen::spell(nest_->combine, type, std::array{Code{total}, print_as(nest_->value, type)});
    emit_guarded(kAllAxes, plan_->target.mask, format("{} = {};", total, combined));
    close_to(around_total);

    if (plan_->reuses_exchange) line("barrier();");
    if (plan_->reduced_thread_bits != 0) {
      line("reduce_across_threads<{}, {}, {}, {}>(&total{}, shared_memory<{}>({}));", fold(),
           share_.registers(kept), plan_->reduced_thread_bits, block_.threads, share_.first_subscripts(kept),
           type_name(type), plan_->exchange_offset);
    }
    std::vector<Expr> bounds = nest::conjuncts(plan_->in_bounds);
    std::erase_if(bounds, [&](Expr bound) { return (bound->axes & kept) == 0; });
    if (block_.in_registers(nest_->target->buffer)) {
      bounds.clear();
    } else {
      open_for_first_of(duplicate_bits() | plan_->reduced_thread_bits);
    }
    emit_guarded(kept, program().builder.all_of(bounds), format("{} = {};", place(*nest_->target), total));
  }

  void emit_scan(const nest::Scan& scan, const std::string& combine, const std::string& tiles) override {
    const auto [team, chunk] = block_.scans.at(&scan);
    line("scan_across_threads<{}>({}, {});",
         join(Shape{scan.outer, scan.length, scan.inner, team, chunk, block_.threads}), combine, tiles);
  }

  void emit_sort(const nest::Sort& sort) override {
    line("sort_across_threads<{}, {}, {}, {}>({});", sort.lines, sort.length,
         block_.keys_for_a_thread.at(&sort), block_.threads, program().name_of(sort.tile));
  }

  void emit_dot(const nest::Dot& dot) override {
    const auto& [engine, layout] = block_.dots.at(&dot);
    const size_t outside = depth();
    open("{  // dot into {}, from {}", *program().buffers[dot.total].tile, nest::describe(dot.where));
    count_uses({});
    for (const int side : {0, 1}) {
      const auto [tile, offset] = dot.operands[side];
      const nest::Buffer& buffer = program().buffers[tile];
      line("const Operand<{}, {}, {}> {}{{} + {}};", type_name(buffer.element), spell_staging(tile),
           buffer.operand_inner_axis == side ? "kAcrossDepth" : "kAlongDepth", side == 0 ? "left" : "right",
           program().name_of(tile), print(offset).within(codegen::kProductPrecedence));
    }
    const auto& [rows, columns] = std::tie(layout.axes[0], layout.axes[1]);
    const std::string total = program().name_of(dot.total);
    if (engine == Engine::Threads) {
      line("multiply_in_threads<{}, {}, {}, {}>({}, left, right);", rows.threads, rows.vector,
           columns.threads, columns.vector, total);
    } else {
      line("multiply_in_{}<{}>({}, left, right);", engine == Engine::Warps ? "warps" : "warpgroups",
           rows.threads / 8, total);
      if (engine == Engine::Warpgroups && !is_async(dot)) line("wait_dots<0>({});", total);
    }
    close_to(outside);
  }

  void emit_extension(const nest::Extension& statement) override {
    const Wait* const wait = statement.get<Wait>();
    if (wait == nullptr) return line("commit_group();");
    std::vector<std::string> totals;
    totals.reserve(wait->totals.size());
    for (const int total : wait->totals) totals.push_back(program().name_of(total));
    if (wait->dots_left) line("wait_dots<{}>({});", *wait->dots_left, join(totals));
    if (wait->groups_left) line("wait_groups<{}>();", *wait->groups_left);
    if (wait->groups_left || !wait->dots_left) line("publish_operands();");
    line("barrier();");
  }

  std::string spell_staging(int tile) {
    const nest::Buffer& buffer = program().buffers[tile];
    return format("Staged<{}, {}, {}>", (*buffer.tile)[0], (*buffer.tile)[1],
                  shared_tile(buffer)->swizzle / size_of(buffer.element));
  }

  Code spell_offset(int buffer, Expr offset) override {
    const SharedTile* const staged = shared_tile(program().buffers[buffer]);
    if (staged == nullptr || staged->swizzle == 0) return print(offset);
    nest::Builder& b = program().builder;
    const auto [slot, within] = nest::Linear::of(offset).partition([](Expr atom) { return atom->axes == 0; });
    const std::string place = format("{}::offset<{}>({})", spell_staging(buffer),
                                     type_name(program().buffers[buffer].element), print(b.sum(within)));
    if (slot.terms.empty()) return {place};
    return {format("{} + {}", print(b.sum(slot)), place), codegen::kSumPrecedence};
  }

  void emit_report(std::string_view function, const std::string& first_arguments) {
    enter(kAllAxes);
    std::vector<std::string> arguments{first_arguments, format("launch.first_message + {}", nest_->message)};
    for (const Expr shown : nest_->shown) arguments.push_back(print_as(shown, shown->type).text);
    emit_guarded(kAllAxes, plan_->target.mask, format("{}({});", function, join(arguments)));
  }

  void emit_guarded(Axes axes, Expr mask, const std::string& statement) {
    const std::string guard = mask->is_constant(1) ? "" : format("if ({}) ", print(mask));
    line("{}{}{}", share_.each(axes), guard, statement);
  }

  // Opens a branch for the first of the threads whose numbers differ only in these bits.
  void open_for_first_of(int bits) {
    const int lowest = bits & -bits;
    if (bits == 0) return;
    bits + lowest == block_.threads ? open("if (thread < {}) {", lowest)
                                    : open("if ((thread & {}) == 0) {", bits);
  }

  // Opens the loops of these axes, and declares their indices.
  void enter(Axes axes) {
    for (int axis = 0; axis < std::ssize(layout().axes); ++axis) {
      const AxisLayout& own = layout().axes[axis];
      if ((axes & axis_bit(axis)) == 0 || own.extent == 1) continue;
      if (own.steps > 1) {
        line((plan_->unrolled & axis_bit(axis)) != 0 ? "TW_UNROLL" : "TW_NO_UNROLL");
        open("{} {", share_.loop_over_steps(axis));
      }
      declare_array(DType::I32, text_of(kAxisNames[axis]), axis_bit(axis), share_.index(axis));
    }
  }

  Code spell_load(Expr load) override {
    const auto buffer = static_cast<int>(load->number);
    if (block_.in_registers(buffer)) {
      Code value{place({buffer, load->offset()})};
      if (!load->mask()->is_constant(1))
        return {format("where({}, {}, {})", print(load->mask()), value, print_as(load->other(), load->type))};
      if (plan_ != nullptr) bind(load, value);
      return value;
    }
    if (plan_ == nullptr) return spell_element_load(load, load->mask());
    const AccessPlan& access = plan_->loads.at(load);
    if (access.width == 1) return spell_element_load(load, access.mask);

    std::vector<std::string> arguments{spell_address({buffer, load->offset()})};
    if (!access.mask->is_constant(1)) arguments.push_back(spell_mask(access));
    if (!load->other()->is_constant(0)) arguments.push_back(print_as(load->other(), load->type).text);
    const std::string name = fresh_name("loaded");
    Code value{name + share_.subscripts(load->axes)};
    line("{} {}{};", type_name(load->type), name, share_.sizes(load->axes));
    arguments.insert(arguments.begin(), "&" + value.text);
    if (access.streams) {
      arguments.insert(arguments.begin(),
                       format("overflows_cache(launch, {})", nest_->extents.product() * size_of(load->type)));
    }
    line("{}{}<{}>({});", share_.each(load->axes, access.width), access.streams ? "stream_in" : "load",
         access.width, join(arguments));
    bind(load, value);
    return value;
  }

  // The loaded part of the offset is added last, so that the pointer before it is computed once.
  std::string spell_address(const nest::Place& place) {
    const auto [loaded, rest] =
        nest::Linear::of(place.offset).partition([](Expr atom) { return atom->reads_memory; });
    std::string start = address(place.buffer, program().builder.sum(rest));
    if (loaded.terms.empty()) return start;
    return format("{} + {}", start, print(program().builder.sum(loaded)).within(codegen::kProductPrecedence));
  }

  std::string spell_mask(const AccessPlan& access) {
    return access.mask_for_each ? consecutive(access.mask, access.width) : print(access.mask).text;
  }

  // A pointer to `width` values along the main axis.
  std::string consecutive(Expr expr, int width) {
    const Axes axes = expr->axes | (width > 1 ? axis_bit(*layout().preference.main_axis) : 0);
    const bool is_own_array = expr->kind == nest::Kind::Map || plan_->loads.contains(expr);
    if (is_own_array && axes == expr->axes && nest::held_type(expr) == expr->type)
      return "&" + name(expr).text;
    return "&" + declare_array(expr->type, fresh_name("values"), axes, print_as(expr, expr->type).text).text;
  }

  std::string place(const nest::Place& place) {
    if (!block_.in_registers(place.buffer)) return element(place.buffer, place.offset);
    std::string text = program().name_of(place.buffer);
    for (const std::vector<int> axes = *tile_axes(*program().buffers[place.buffer].tile, place.offset);
         const int axis : axes)
      text += share_.tile_subscript(axis);
    return text;
  }

  Code declare(Expr expr, const std::string& name, const Code& code) override {
    return declare_array(nest::held_type(expr), name, expr->axes, code.text);
  }

  Code declare_array(DType type, const std::string& name, Axes axes, const std::string& value) {
    if (share_.registers(axes) == 1) {
      line("const {} {} = {};", type_name(type), name, value);
    } else {
      line("{} {}{};", type_name(type), name, share_.sizes(axes));
      line("{}{}{} = {};", share_.each(axes), name, share_.subscripts(axes), value);
    }
    return {name + share_.subscripts(axes)};
  }

  Code spell_index(Expr index) override {
    return {kAxisNames[index->number] + share_.subscripts(index->axes)};
  }
  Code spell_program_id(int axis) override { return {format("program_id(launch, {})", axis)}; }
  Code spell_num_programs(int axis) override { return {format("launch.grid[{}]", axis)}; }

  std::string fold() const { return codegen::fold_name(nest_->combine); }
  const Layout& layout() const { return plan_->layout; }
  int duplicate_bits() const { return layout().duplicate_bits(block_.threads); }

  const Plan& block_;
  const nest::Nest* nest_ = nullptr;
  const NestPlan* plan_ = nullptr;
  ThreadShare share_;
};

}  // namespace

std::string emit(nest::Program& program, const Plan& plan) { return CudaEmitter(program, plan).source(); }

}  // namespace tilewright::detail::cuda
