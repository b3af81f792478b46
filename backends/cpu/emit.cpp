#include "backends/cpu/emit.hpp"

#include <algorithm>
#include <utility>

#include "backends/codegen/emitter.hpp"
#include "dsl/core/evaluate.hpp"
#include "dsl/nest/facts.hpp"

namespace tilewright::detail::cpu {
namespace {

using codegen::Code;
using codegen::type_name;
using nest::Effect;
using nest::Expr;
using nest::kAxisNames;

constexpr std::string_view kLoopBody = "[&](int32_t column, auto lanes) TW_INLINE_LAMBDA {";

// The names of a VectorPlan's rows, in its order.
struct RowNames {
  std::vector<std::string> rows;
  std::vector<std::string> next_rows;
  std::string streams;  // whether the stores bypass the caches
};

class CpuEmitter final : public codegen::Emitter {
 public:
  CpuEmitter(nest::Program& program, const Plan& plan) : Emitter(program), whole_(plan) {}

  std::string source() {
    emit_program_function();
    const codegen::Writer function = std::exchange(out(), {});
    emit_module();
    return format("namespace {\n\n{}{}{}", records_.text(), function.text(), out().text());
  }

 private:
  void emit_program_function() {
    std::vector<std::string> parameters = codegen::parameter_declarations(program());
    parameters.insert(parameters.begin(), {"Worker& worker", "ProgramId program", "Safepoint& safepoint"});
    open("TW_INLINE void {}(\n    {}) {", codegen::function_name(program()), join(parameters, ",\n    "));
    const StackPlan& stack = whole_.stack;
    if (stack.arena_bytes > 0) line("alignas(64) char arena[{}];", stack.arena_bytes);
    for (const auto& [n, room] : stack.room) {
      const nest::Buffer& buffer = program().buffers[n];
      if (stack.offsets.contains(n)) {
        line("auto* const {} = reinterpret_cast<{}*>(arena + {});", program().name_of(n),
             type_name(buffer.element), stack.offsets.at(n));
        continue;
      }
      // Stale padding could hold subnormals, which are slow.
      line("alignas(64) {} {}[{}]{};", type_name(buffer.element), program().name_of(n), room,
           room > buffer.elements() ? "{}" : "");
    }
    emit(program().body);
    close("}\n");
  }

  void emit_module() {
    std::vector<std::string> arguments{"worker", "program", "safepoint"};
    open("void run(Worker& worker, int64_t first, int64_t end) {");
    for (int n = 0; n < std::ssize(program().parameters); ++n) {
      const ir::Parameter& parameter = program().parameters[n];
      const bool is_pointer = parameter.role == ir::Parameter::Role::Pointer;
      arguments.push_back(program().name_of(n));
      line("const auto {} = parameter<{}>(worker, {});", arguments.back(),
           is_pointer ? codegen::pointer_type(program(), n) : text_of(type_name(parameter.element)), n);
    }
    open("for_programs(worker, first, end, {}, [&](ProgramId program, Safepoint& safepoint) {",
         whole_.work.at(&program().body));
    line("{}({});", codegen::function_name(program()), join(arguments));
    close("});");
    if (streams_) line("finish_streaming(worker);");
    close("}\n");
    if (!sites_.empty()) line("const abi::Site kSites[] = {\n    {}};\n", join(sites_, ",\n    "));
    line("constexpr abi::Module kModule{run, {}, {}};\n", sites_.size(),
         sites_.empty() ? "nullptr" : "kSites");
    line("}  // namespace");
  }

  void begin_iteration(const nest::Block& body) override {
    line("if (safepoint.stops_before({})) return;", whole_.work.at(&body));
  }

  void emit_for(const nest::For& loop) override {
    if (!whole_.promoted.contains(&loop)) return Emitter::emit_for(loop);
    open("{");
    for (const auto& [tile, lanes] : whole_.promoted.at(&loop)) {
      line("Promoted<{0}, {1}, {2}> held_{3}({3});", type_name(program().buffers[tile].element),
           whole_.stack.room.at(tile), lanes, program().name_of(tile));
      line("auto* const {0} = held_{0}.elements;", program().name_of(tile));
    }
    Emitter::emit_for(loop);
    close();
  }

  void emit_nests(std::span<const nest::Statement> nests) override {
    for (const FusedNests& fused : whole_.loops.at(nests.data())) {
      if (fused.is_outlined) open("[&]() __attribute__((noinline)) {");
      fused.nests.size() > 1 ? emit_fused(fused.nests, fused.clear_end) : emit_loops(fused.nests.front());
      if (fused.is_outlined) close("}();");
    }
    plan_ = nullptr;
  }

  void select(const NestPlan& plan) {
    plan_ = &plan;
    std::vector<Expr> roots = plan.nest.roots();
    for (const LoopPlan& loop : plan.loops) {
      roots.push_back(loop.end);
      roots.insert(roots.end(), loop.guards.begin(), loop.guards.end());
    }
    if (plan.vector) {
      roots.push_back(plan.vector->loop.end);
      roots.insert(roots.end(), plan.vector->scalars.begin(), plan.vector->scalars.end());
    }
    count_uses(roots);
  }

  void emit_fused(std::span<const NestPlan> plans, Expr clear_end) {
    open("{  // {} nests in one loop", plans.size());
    std::vector<RowNames> names;
    for (const NestPlan& plan : plans) {
      select(plan);
      names.push_back(declare_rows(*plan.vector));
    }
    open("for_vectors<{}>(0, {}, {}, {}", plans[0].vector->lanes, name(clear_end), plans[0].width(),
         kLoopBody);
    for (size_t n = 0; n < plans.size(); ++n) {
      select(plans[n]);
      names_ = names[n];
      open("{  // {}", nest::describe(plans[n].nest));
      emit_vector(*plans[n].vector);
      close();
    }
    close("});");
    close();
  }

  void emit_loops(const NestPlan& plan) {
    select(plan);
    const nest::Nest& nest = plan.nest;
    open("{  // {}", nest::describe(nest));
    const size_t outside = depth();
    if (plan_->enqueues_updates) line("Queue<Update{0}> updates(worker, {0});", sites_.size());
    for (const Expr guard : plan_->guards) open("if ({}) {", print(guard));
    const auto is_reduced = [&](const LoopPlan& loop) {
      return (nest.reduced & nest::axis_bit(loop.axis)) != 0;
    };
    const auto first_reduced = std::ranges::find_if(plan_->loops, is_reduced);
    std::for_each(plan_->loops.begin(), first_reduced, [&](const LoopPlan& loop) { open_loop(loop); });

    const size_t around_total = depth();
    if (nest.effect == Effect::Reduce) line("auto total = {};", identity());
    std::for_each(first_reduced, plan_->loops.end(), [&](const LoopPlan& loop) { open_loop(loop); });
    plan_->vector ? emit_row(*plan_->vector) : emit_element();
    close_to(around_total);

    if (nest.effect == Effect::Reduce) {
      const std::string lanes = format("reduce_lanes<{}>(total)", fold());
      line("{} = {};", element(nest.target->buffer, nest.target->offset), plan_->vector ? lanes : "total");
    }
    close_to(outside);
    if (plan_->enqueues_updates && !plan_->outlives_nest) line("updates.hand_over();");
    close();
  }

  void open_loop(const LoopPlan& loop) {
    const char index = kAxisNames[loop.axis];
    const Code begin = print(loop.begin);
    const Code end = name(loop.end);
    if (&loop == &plan_->loops.back() && plan_->unroll > 1) line("#pragma GCC unroll {}", plan_->unroll);
    open("for (int32_t {0} = {1}; {0} < {2}; ++{0}) {", index, begin, end);
    if (&loop == &plan_->loops.back() && !plan_->prefetches.empty()) {
      open("if ({} + {} < {}) {", index, kPrefetchRows, end);
      for (const auto& [row, elements] : plan_->prefetches)
        line("prefetch<{}>({});", elements, address(row.buffer, row.origin));
      close();
    }
    for (const Expr guard : loop.guards) open("if ({}) {", print(guard));
  }

  // The body of a nest that has no vector loop.
  void emit_element() {
    const nest::Nest& nest = plan_->nest;
    if (nest.effect == Effect::Check || nest.effect == Effect::Print) return emit_report();
    const Code value = print_as(nest.value, nest.value->type);
    if (nest.effect == Effect::Reduce) return line("total = {}::apply(total, {});", fold(), value);
    if (nest.effect == Effect::Store)
      return line("{} = {};", element(nest.target->buffer, nest.target->offset), value);

    const std::string target = address(nest.target->buffer, nest.target->offset);
    if (plan_->enqueues_updates) {
      line("updates.enqueue({{}, {}});", target, value);
      records_.line("struct Update{0} {\n  {1}* target;\n  {1} value;\n};\n", sites_.size(),
                    type_name(nest.value->type));
      add_site(format("flush_elements<{}, Update{}>", fold(), sites_.size()));
    } else {
      const std::string result =
          nest.old_value ? element(nest.old_value->buffer, nest.old_value->offset) + " = " : "";
      const char* manner = program().buffers[nest.target->buffer].is_private() ? "plain" : "atomic";
      if (nest.expected == nullptr) return line("{}{}<{}>({}, {});", result, manner, fold(), target, value);
      line("{}{}_swap_if({}, {}, {});", result, manner, target, print_as(nest.expected, nest.value->type),
           value);
    }
  }

  void emit_row(const VectorPlan& vector) {
    const Code begin = name(vector.loop.begin);
    const Code end = name(vector.loop.end);
    // The row's own loads may rely on it having a column.
    if (!plan_->is_whole_row()) open("if ({} < {}) {", begin, end);
    if (plan_->enqueues_updates) return enqueue_row(vector, begin, end);

    names_ = declare_rows(vector);
    const std::string loop =
        plan_->nest.effect == Effect::Reduce
            ? format("accumulate<{}, {}>(total, ", fold(), vector.totals)
            : format("for_vectors{}<{}>(", vector.is_unrolled ? "_unrolled" : "", vector.lanes);
    open("{}{}, {}, {}, {}", loop, begin, name(vector.clear_end), end, kLoopBody);
    emit_vector(vector);
    close("});");
  }

  // Declares all that the vector loop takes from outside.
  RowNames declare_rows(const VectorPlan& vector) {
    RowNames names;
    for (const Row& row : vector.rows) {
      const std::string start = address(row.buffer, row.origin);
      names.rows.push_back(row.origin->is_constant(0) ? start : fresh_name("row"));
      if (start != names.rows.back())
        line("{} {} = {};", codegen::pointer_type(program(), row.buffer), names.rows.back(), start);
    }
    for (const Expr scalar : vector.scalars) name(scalar);
    if (vector.may_stream) {
      const int position = program().parameters[vector.target->row.buffer].position;
      const Code end = name(vector.clear_end);
      names.streams = fresh_name("streams");
      line("const bool {} = streams_row(worker, {}, {}, {});", names.streams, position, names.rows[0], end);
      streams_ = true;
    }
    for (const auto [buffer, origin] : vector.next_rows)
      line("const auto* {} = {};", names.next_rows.emplace_back(fresh_name("next")), address(buffer, origin));
    return names;
  }

  void emit_vector(const VectorPlan& vector) {
    const nest::Nest& nest = plan_->nest;
    for (const std::string& next : names_.next_rows) line("prefetch<1>({} + column);", next);
    if (nest.effect == Effect::Check) {
      const Code failed = as_vector(nest.mask, DType::Bool);
      open("if (const int lane = first_lane(lanes & {}); lane >= 0) {", failed.within(0));
      emit_report();
      return close();
    }
    const Code value = as_vector(nest.value, nest.value->type);
    if (nest.effect == Effect::Reduce) return line("return {};", value);
    const std::string place = spell_place(*vector.target);
    const std::string lanes = spell_lanes(*vector.target);
    if (vector.may_stream) return line("store({}, {}, {}, {});", place, value, lanes, names_.streams);
    line("{}({}, {}, {});", vector.target->offsets != nullptr ? "scatter" : "store", place, value, lanes);
  }

  // Files what the vector loop would take from outside, and writes that loop's body into the record's type.
  void enqueue_row(const VectorPlan& vector, const Code& begin, const Code& end) {
    const DType type = plan_->nest.value->type;
    std::vector<std::string> fields;
    std::vector<std::string> values;
    std::vector<std::string> prefetches;
    const auto add_field = [&](std::string_view field_type, const std::string& field, std::string value) {
      fields.push_back(format("{} {};", field_type, field));
      values.push_back(std::move(value));
      return field;
    };
    names_ = {};
    for (const Row& row : vector.rows) {  // the target's comes first
      const std::string field = names_.rows.empty() ? "target" : fresh_name("row");
      names_.rows.push_back(
          add_field(codegen::pointer_type(program(), row.buffer), field, address(row.buffer, row.origin)));
      if (field != "target" && !row.origin->is_constant(0))
        prefetches.push_back(format("prefetch<Count>({} + column);", field));
    }
    std::vector<std::pair<Expr, Code>> bindings;
    for (const Expr scalar : vector.scalars) {
      const Code value = print(scalar);
      bindings.emplace_back(
          scalar, Code{add_field(type_name(nest::held_type(scalar)), fresh_name("scalar"), value.text)});
    }
    if (plan_->is_whole_row()) {
      fields.push_back(format("static constexpr int32_t begin = 0, end = {};", plan_->width()));
    } else {
      add_field("int32_t", "begin", format("int32_t({})", begin));
      add_field("int32_t", "end", format("int32_t({})", end));
    }
    line("updates.enqueue({{}});", join(values));

    std::swap(out(), records_);
    open("struct Update{} {", sites_.size());
    for (const auto& [scalar, field] : bindings) bind(scalar, field);
    for (const std::string& field : fields) line("{}", field);
    line("");
    open("TW_INLINE auto value(int32_t column, auto lanes) const {");
    line("return {};", as_vector(plan_->nest.value, type));
    close("}\n");
    line("template <int Count>");
    open("TW_INLINE void prefetch_sources(int32_t column) const {");
    for (const std::string& prefetch : prefetches) line("{}", prefetch);
    close();
    close("};\n");
    std::swap(out(), records_);
    add_site(format("RowFlush<{}, Update{}, {}, {}, {}>::flush", fold(), sites_.size(), type_name(type),
                    vector.lanes, plan_->width()));
  }

  void add_site(const std::string& flush) {
    const DType type = plan_->nest.value->type;
    const std::string totals = format("PrivateTotals<{}, {}>", fold(), type_name(type));
    sites_.push_back(format("{{},\n     {}::clear, {}::merge, sizeof(Update{}), {}, {}, {}}", flush, totals,
                            totals, sites_.size(), plan_->width() * size_of(type), plan_->nest.target->buffer,
                            plan_->outlives_nest ? "true" : "false"));
  }

  void emit_scan(const nest::Scan& scan, const std::string& combine, const std::string& tiles) override {
    line("scan<{}, {}, {}>({}, {});", scan.outer, scan.length, scan.inner, combine, tiles);
  }

  void emit_sort(const nest::Sort& sort) override {
    line("sort<{}, {}>({});", sort.lines, sort.length, program().name_of(sort.tile));
  }

  void emit_dot(const nest::Dot& dot) override {
    const auto tile = [&](int number) { return program().name_of(number); };
    const Shape& total = *program().buffers[dot.total].tile;
    const Shape& right = *program().buffers[dot.operands[1].buffer].tile;
    Shape constants{total[0], total[1], right[1 - dot.inner_axes[1]]};
    for (const int side : {0, 1}) {
      for (const int axis : {0, 1})
        constants.push_back(
            axis == dot.inner_axes[side] ? 1 : (*program().buffers[dot.operands[side].buffer].tile)[1]);
    }
    line("dot<{}>({}, {}, {});  // from {}", join(constants), tile(dot.total), tile(dot.operands[0].buffer),
         tile(dot.operands[1].buffer), nest::describe(dot.where));
  }

  void emit_prefetch(const nest::Prefetch& hint) override {
    const size_t outside = depth();
    // What the address has loaded is not to be used again.
    hint.rows > 1 ? open("for (int32_t i = 0; i < {}; ++i) {", hint.rows) : open("{");
    count_uses({&hint.start.offset, 1});
    line("prefetch<{}>({});", hint.count, address(hint.start.buffer, hint.start.offset));
    close_to(outside);
  }

  void emit_report() {
    std::vector<std::string> arguments{"worker", text_of(plan_->nest.message)};
    for (const Expr shown : plan_->nest.shown) {
      arguments.push_back(is_vector(shown)
                              ? format("{}(lane_of({}, lane))", type_name(shown->type), print(shown))
                              : print_as(shown, shown->type).text);
    }
    line("report({});", join(arguments));
  }

  std::string spell_place(const AccessPlan& access) {
    const std::vector<Row>& rows = plan_->vector->rows;
    const std::string& row = names_.rows[std::ranges::find(rows, access.row) - rows.begin()];
    if (access.offsets == nullptr) return row + " + column";
    return format("{}, {}", row, as_vector(access.offsets, nest::held_type(access.offsets)));
  }

  std::string spell_lanes(const AccessPlan& access) {
    return access.is_padded ? format("All<{}>()", plan_->vector->lanes) : spell_lanes(access.lanes);
  }

  std::string spell_lanes(const LanePlan& active) {
    std::string lanes = "lanes";
    if (active.limit != nullptr) {
      const std::string count = print(active.limit).within(codegen::kSumPrecedence) + " - column";
      // A flush knows nothing of where the limits begin.
      lanes = plan_->enqueues_updates ? format("lanes & first<{}>({})", plan_->vector->lanes, count)
                                      : format("at_most({}, lanes)", count);
    }
    if (active.mask != nullptr) lanes += " & " + as_vector(active.mask, DType::Bool).within(0);
    return lanes;
  }

  Code spell_condition(Expr choice) override {
    if (!is_vector(choice) || !plan_->vector->choices.contains(choice))
      return Emitter::spell_condition(choice);
    return {spell_lanes(plan_->vector->choices.at(choice))};
  }

  Code spell_load(Expr load) override {
    if (!is_vector(load)) return spell_element_load(load, load->mask());
    const AccessPlan& access = plan_->vector->loads.at(load);
    std::vector<std::string> arguments{spell_place(access), spell_lanes(access)};
    if (access.offsets != nullptr || !load->other()->is_constant(0))
      arguments.push_back(as_vector(load->other(), load->type).text);
    return {format("{}({})", access.offsets != nullptr ? "gather" : "load", join(arguments))};
  }

  Code spell_index(Expr index) override {
    return {is_vector(index) ? format("iota<{}>(column)", plan_->vector->lanes)
                             : text_of(kAxisNames[index->number])};
  }

  Code spell_program_id(int axis) override { return {format("program.{}", "xyz"[axis])}; }
  Code spell_num_programs(int axis) override { return {format("int32_t(worker.grid[{}])", axis)}; }
  void emit_fence() override { line("fence();"); }

  bool is_vector(Expr expr) const override {
    return plan_ != nullptr && plan_->vector && expr->varies_along(plan_->vector->loop.axis);
  }

  Code splat(Code scalar) const override { return {format("splat<{}>({})", plan_->vector->lanes, scalar)}; }
  Code as_vector(Expr expr, DType type) {
    return is_vector(expr) ? print_as(expr, type) : splat(print_as(expr, type));
  }

  Code identity() const {
    const DType type = plan_->nest.value->type;
    const Code value = codegen::literal(type, identity_of(plan_->nest.combine, type));
    return plan_->vector ? splat(value) : value;
  }

  std::string fold() const { return codegen::fold_name(plan_->nest.combine); }

  const Plan& whole_;
  bool streams_ = false;
  const NestPlan* plan_ = nullptr;
  RowNames names_;
  codegen::Writer records_;
  std::vector<std::string> sites_;
};

}  // namespace

std::string emit(nest::Program& program, const Plan& plan) { return CpuEmitter(program, plan).source(); }

std::string library_source(std::span<const std::pair<std::string, std::string>> exports_and_kernels) {
  std::string source = "#include \"backends/cpu/prelude/prelude.hpp\"\n";
  int number = 0;
  for (const auto& [name, kernel] : exports_and_kernels) {
    source += format(
        "\nnamespace tw::kernel{0} {\n{1}\n"
        "extern \"C\" [[gnu::visibility(\"default\")]] constinit const abi::Module {2} = kModule;\n\n"
        "}  // namespace tw::kernel{0}\n",
        number++, kernel, name);
  }
  return source;
}

}  // namespace tilewright::detail::cpu
