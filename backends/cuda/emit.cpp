#include "backends/cuda/emit.hpp"

#include <algorithm>

#include "backends/codegen/emitter.hpp"
#include "backends/cuda/spell_dots.hpp"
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
  CudaEmitter(nest::Program& program, const Plan& plan, const LaunchOptions& options)
      : Emitter(program), block_(plan), options_(options) {}

  std::string source() {
    std::vector<std::string> parameters = codegen::parameter_declarations(program());
    parameters.emplace_back("const Launch launch");
    for (const TensorCopy* copy : block_.tensor_maps)
      parameters.push_back(format("TW_CONSTANT TensorMap map_{}", program().name_of(copy->tile)));
    if (options_.fast_math) line("#define TW_FAST_MATH");
    line("#include \"backends/cuda/prelude/{}.hpp\"\n\nnamespace tw {\n",
         block_.stages_tiles ? "dot" : "prelude");
    if (const std::string wgmmas = define_wgmmas(program()); !wgmmas.empty()) line("{}", wgmmas);
    const int occupancy = std::max(options_.occupancy, int{block_.gives_up_occupancy});
    open("TW_KERNEL({}{}) void {}(\n    {}) {", block_.threads,
         occupancy > 0 ? format(", {}", occupancy) : "", codegen::function_name(program()),
         join(parameters, ",\n    "));
    line("const uint32_t thread = thread_index();");
    if (block_.uses_async_proxy) line("const uint32_t warp = known_uniform(thread / 32);");
    for (const auto& [number, home] : block_.tiles) declare_tile(number, home);
    for (const auto& [number, entry] : block_.rings) {
      const auto& [ring, offset] = entry;
      line("Ring<{}, {}, {}> ring{}(shared_memory<uint64_t>({}));", ring.stages, block_.threads / kWarp,
           ring.tensor_copies + (ring.has_thread_copies ? block_.threads / kWarp : 0), number, offset);
    }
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
    const int64_t stride = kPrefetchBytes / size_of(program().buffers[hint.start.buffer].element);
    const int64_t pieces = cdiv(hint.count, stride);
    open("TW_EACH(round, {}) {", cdiv(hint.rows * pieces, block_.threads));
    line("const uint32_t piece = round * {} + thread % {};", block_.threads, block_.threads);
    if (hint.rows * pieces % block_.threads != 0) line("if (piece >= {}) break;", hint.rows * pieces);
    line("const int32_t i = piece / {};", pieces);
    count_uses({&hint.start.offset, 1});
    const std::string start = address(hint.start.buffer, hint.start.offset);
    line("prefetch({} + piece % {} * {});", start, pieces, stride);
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
    const std::string target = place(*nest_->target);
    emit_guarded(kAllAxes, plan_->target.mask, format("{} = {};", target, value));
  }

  // A staged tile is padded to whole accesses, so the first element's bounds serve for all.
  void emit_copy() {
    const AccessPlan& source = plan_->loads.at(nest_->value);
    std::vector<std::string> arguments{spell_address(*nest_->target), spell_copy_source()};
    if (!source.mask->is_constant(1)) arguments.push_back(spell_mask(source));
    const std::string guard =
        plan_->in_bounds->is_constant(1) ? "" : format("if ({}) ", print(plan_->in_bounds));
    line("{}{}start_copy<{}>({});", share_.each(kAllAxes, source.width), guard, source.width,
         join(arguments));
  }

  std::string spell_copy_source() {
    nest::Builder& b = program().builder;
    const auto [buffer, offset] = nest::place_of(nest_->value);
    if (!plan_->copy->splits_source) return spell_address({buffer, offset});
    const Expr slope = nest::slope_along(b, offset, 0);
    const Expr top = b.substitute(offset, {{b.index(0, nest_->extents[0]), b.integer(0)}});
    return format("{0} + int64_t({1}) * {3} + int64_t({2}) * {3}", spell_address({buffer, top}),
                  share_.index(0, kOfThread), share_.index(0, kOfRegister),
                  print(slope).within(codegen::kUnaryPrecedence));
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
    const ScanPlan& plan = block_.scans.at(&scan);
    if (!plan.along) {
      return line("scan_across_threads<{}>({}, {});",
                  join(Shape{scan.outer, scan.length, scan.inner, plan.team, plan.chunk, block_.threads}),
                  combine, tiles);
    }
    const int64_t run = plan.along->is_blocked() ? plan.along->per_thread() : plan.along->vector;
    std::vector<std::string> firsts;
    firsts.reserve(scan.tiles.size());
    for (const int tile : scan.tiles)
      firsts.push_back(
          format("&{}{}", program().name_of(tile),
                 join(std::vector<std::string>(block_.tiles.at(tile).registers->size(), "[0]"), "")));
    if (plan.reuses_exchange) line("barrier();");
    line("scan_registers_across_threads<{}>({}, shared_memory<uint64_t>({}), {});",
         join(Shape{plan.outer, plan.along->per_thread() / run, run, plan.inner, plan.team,
                    plan.along->thread_stride, block_.threads}),
         combine, plan.exchange_offset, join(firsts));
  }

  void emit_sort(const nest::Sort& sort) override {
    line("sort_across_threads<{}, {}, {}, {}>({});", sort.lines, sort.length,
         block_.keys_for_a_thread.at(&sort), block_.threads, program().name_of(sort.tile));
  }

  void emit_dot(const nest::Dot& dot) override {
    const size_t outside = depth();
    open("{  // dot into {}, from {}", *program().buffers[dot.total].tile, nest::describe(dot.where));
    count_uses({});
    for (const int side : {0, 1}) {
      const std::string offset = print(dot.operands[side].offset).within(codegen::kProductPrecedence);
      line("{}", declare_operand(program(), dot, side, side == plan_of(dot).a_side ? "a" : "b", offset));
    }
    line("{}", spell_product(program(), dot));
    close_to(outside);
  }

  void emit_extension(const nest::Extension& statement) override {
    count_uses({});
    if (statement.get<Commit>() != nullptr) line("commit_group();");
    if (const auto* copy = statement.get<TensorCopy>()) emit_tensor_copy(*copy);
    if (const auto* step = statement.get<RingStep>()) {
      line("ring{}.{}({});", step->ring.number, step->name(), print(step->slot));
      if (step->kind == RingStep::kWait && step->ring.threads_copy_operands) line("fence_async_proxy();");
    }
    if (const auto* wait = statement.get<WaitForDots>()) {
      std::vector<std::string> totals(wait->totals.size());
      std::ranges::transform(wait->totals, totals.begin(),
                             [&](int total) { return program().name_of(total); });
      line("wait_dots<{}>({});", wait->dots_left, join(totals));
    }
    if (const auto* wait = statement.get<Wait>()) {
      if (wait->groups_left) line("wait_groups<{}>();", *wait->groups_left);
      if (block_.uses_async_proxy && !wait->only_frees_slot()) line("fence_async_proxy();");
      line("barrier();");
    }
  }

  void emit_tensor_copy(const TensorCopy& copy) {
    const size_t outside = depth();
    const auto& [origin, stride, begin, end] = copy.box;
    const std::string tile = program().name_of(copy.tile);
    open("if (warp == {}) {", copy.warp);
    count_uses(std::array{copy.slot, origin.offset, stride, begin[0], end[0], begin[1], end[1]});
    std::vector<std::string> fields{program().name_of(origin.buffer), name(origin.offset).text,
                                    name(stride).text};
    for (const Expr bound : {begin[0], end[0], begin[1], end[1]})
      fields.push_back(format("int({})", name(bound)));
    const Code slot = name(copy.slot);
    if (copy.acquires) line("ring{}.acquire({});", copy.ring.number, slot);
    line("copy_box<{}>({} + {} * {}, ring{}.full({}), map_{}, {{}});",
         spell_staging(program().buffers[copy.tile]), tile, slot, program().buffers[copy.tile].elements(),
         copy.ring.number, slot, tile, join(fields));
    close_to(outside);
  }

  Code spell_offset(int buffer, Expr offset) override {
    const nest::Buffer& tile = program().buffers[buffer];
    if (shared_tile(tile) == nullptr || shared_tile(tile)->swizzle == 0) return print(offset);
    nest::Builder& b = program().builder;
    const auto [slot, within] = nest::Linear::of(offset).partition([](Expr atom) { return atom->axes == 0; });
    const auto [row, column] = std::pair(b.map(Op::Div, b.sum(within), b.integer((*tile.tile)[1])),
                                         b.map(Op::Mod, b.sum(within), b.integer((*tile.tile)[1])));
    const std::string start = print(b.sum(slot)).text;
    const std::optional<IndexParts> row_parts = parts_of(row);
    const std::optional<IndexParts> column_parts = parts_of(column);
    if (row_parts && column_parts) {
      return {format("{}::offset<{}>({}, {}, {}, {}, {})", spell_staging(tile), type_name(tile.element),
                     start, row_parts->of_thread, column_parts->of_thread, row_parts->of_register,
                     column_parts->of_register)};
    }
    const Code row_code = print(row);
    return {format("{} + {}::offset<{}>({}, {})", start, spell_staging(tile), type_name(tile.element),
                   row_code, print(column)),
            codegen::kSumPrecedence};
  }

  struct IndexParts {
    std::string of_thread;
    std::string of_register;
  };

  // They have no bit in common.
  std::optional<IndexParts> parts_of(Expr index) const {
    if (index->is_constant()) return IndexParts{"0", text_of(index->number)};
    const bool is_shifted = index->is(Op::Shr) && index->operands[1]->is_constant();
    const Expr whole = is_shifted ? index->operands[0] : index;
    if (whole->kind != nest::Kind::Index || !layout().axes[whole->number].has_bit_fields())
      return std::nullopt;
    const auto part = [&](ThreadShare::Digits digits) {
      const std::string text = share_.index(static_cast<int>(whole->number), digits);
      return is_shifted ? format("({}) >> {}", text, index->operands[1]->number) : text;
    };
    return IndexParts{part(kOfThread), part(kOfRegister)};
  }

  Code spell_map(Expr map) override {
    if (plan_ != nullptr && plan_->paired_casts.contains(map)) return spell_paired_cast(map);
    if (plan_ != nullptr && !options_.fast_math && plan_->shared_divisions.contains(map))
      return spell_shared_division(map);
    Code code = Emitter::spell_map(map);
    // The compiler does not merge equal calls of a function that branches.
    if (info(map->op).domain == Domain::Analytic && share_.registers(map->axes) < share_.registers(kAllAxes))
      bind(map, code = declare(map, fresh_name("value"), code));
    return code;
  }

  Code spell_paired_cast(Expr cast) {
    const std::string from = consecutive(plan_->paired_casts.at(cast), 2);
    const std::string name = fresh_name("value");
    Code value{name + share_.subscripts(cast->axes)};
    line("{} {}{};", type_name(cast->type), name, share_.sizes(cast->axes));
    line("{}cast_pair(&{}, {});", share_.each(cast->axes, 2), value, from);
    bind(cast, value);
    return value;
  }

  Code spell_shared_division(Expr map) {
    const Code dividend = name(map->operands[0]);
    const Code divisor = name(map->operands[1]);
    const Axes shared = map->operands[1]->axes;
    const std::string reciprocals = fresh_name("divisor");
    const std::string own = reciprocals + share_.subscripts(shared);
    line("SharedDivisor {}{};", reciprocals, share_.sizes(shared));
    line("{}{} = {};", share_.each(shared), own, divisor);
    const std::string is_safe = fresh_name("is_safe");
    line("bool {} = true;", is_safe);
    line("{}{} &= {}.is_safe_for({});", share_.each(map->axes), is_safe, own, dividend);
    const std::string quotients = fresh_name("quotient");
    Code quotient{quotients + share_.subscripts(map->axes)};
    line("float {}{};", quotients, share_.sizes(map->axes));
    line("if ({}) { {}{} = {}.divide({}); }", is_safe, share_.each(map->axes), quotient, own, dividend);
    line("else { {}{} = divide_apart({}, {}); }", share_.each(map->axes), quotient, dividend, divisor);
    bind(map, quotient);
    return quotient;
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

  // Where a thread has several accesses in a row, it works out one address. The others lie at constant
  // distances from that, which cost no instruction.
  std::optional<std::pair<Code, std::string>> split_row(const nest::Place& place) {
    const nest::Buffer& buffer = program().buffers[place.buffer];
    if (plan_ == nullptr || plan_->copy || buffer.is_private()) return std::nullopt;
    for (int axis = 0; axis < nest_->extents.size(); ++axis) {
      const Expr row = nest::contiguous_origin(program().builder, place.offset, axis);
      if (row == nullptr || row->axes == 0 || layout().axes[axis].repeats == 1) continue;
      const std::string start = address(place.buffer, row);
      const Code first = declare_array(
          format("{}{}*", buffer.written ? "" : "const ", type_name(buffer.element)), fresh_name("row"),
          row->axes, format("{} + ({})", start, share_.index(axis, kOfThread)));
      return std::pair(first, share_.index(axis, kOfRegister));
    }
    return std::nullopt;
  }

  std::string element(int buffer, Expr offset) override {
    const auto parts = split_row({buffer, offset});
    return parts ? format("{}[{}]", parts->first, parts->second) : Emitter::element(buffer, offset);
  }

  // The loaded part of the offset is added last, so that the pointer before it is computed once.
  std::string spell_address(const nest::Place& place) {
    if (const auto parts = split_row(place)) return format("{} + ({})", parts->first, parts->second);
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
    return declare_array(type_name(type), name, axes, value);
  }

  Code declare_array(std::string_view type, const std::string& name, Axes axes, const std::string& value) {
    if (share_.registers(axes) == 1) {
      line(type.ends_with('*') ? "{} const {} = {};" : "const {} {} = {};", type, name, value);
    } else {
      line("{} {}{};", type, name, share_.sizes(axes));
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
  LaunchOptions options_;
  const nest::Nest* nest_ = nullptr;
  const NestPlan* plan_ = nullptr;
  ThreadShare share_;
};

}  // namespace

std::string emit(nest::Program& program, const Plan& plan, const LaunchOptions& options) {
  return CudaEmitter(program, plan, options).source();
}

}  // namespace tilewright::detail::cuda
