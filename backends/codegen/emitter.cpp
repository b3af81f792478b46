#include "backends/codegen/emitter.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "dsl/nest/facts.hpp"

namespace tilewright::detail::codegen {
namespace {

using nest::Expr;
using nest::held_type;
using nest::Kind;

constexpr size_t kLongestInlineText = 72;

std::string_view stem_for(Expr expr) {
  if (expr->type == DType::Bool) return "mask";
  if (is_floating(expr->type)) return expr->kind == Kind::Load ? "loaded" : "value";
  return expr->kind == Kind::Load ? "index" : "n";
}

}  // namespace

void Emitter::emit(const nest::Block& block) {
  const auto is_nest = [](const nest::Statement& statement) {
    return std::holds_alternative<nest::Nest>(statement);
  };
  for (auto next = block.begin(); next != block.end();) {
    if (is_nest(*next)) {
      const auto first = std::exchange(next, std::find_if_not(next, block.end(), is_nest));
      emit_nests({first, next});
      continue;
    }
    before(*next);
    const auto emit_kind = [this]<class Kind>(const Kind& kind) {
      if constexpr (!std::same_as<Kind, nest::Nest>) emit(kind);
    };
    std::visit(emit_kind, static_cast<const nest::Statement::variant&>(*next++));
  }
}

void Emitter::emit(const nest::Assign& assign) {
  using Mode = nest::Assign::Mode;
  count_uses({&assign.value, 1});
  const DType type = assign.local->type;
  const bool is_load = assign.value->kind == Kind::Load;
  const Code value = is_load ? spell_load(assign.value) : print_as(assign.value, type);
  std::string& local = locals_[assign.local->number];
  if (assign.mode == Mode::Update) {
    line("{} = {};", local, value);
  } else {
    local = fresh_name(assign.mode == Mode::Variable ? "var" : "scalar");
    line("{}{} {} = {};", assign.mode == Mode::Constant ? "const " : "", type_name(type), local, value);
  }
  // Memory may change before the next statement.
  std::erase_if(scopes_.back(), [](const auto& entry) { return entry.first->reads_memory; });
}

void Emitter::emit(const nest::Scan& scan) {
  std::vector<std::string> parameters;
  parameters.reserve(2 * scan.tiles.size());
  for (const Expr field : scan.earlier)
    parameters.push_back(
        format("{}& {}", type_name(field->type), locals_[field->number] = fresh_name("earlier")));
  for (const Expr field : scan.later)
    parameters.push_back(
        format("{} {}", type_name(field->type), locals_[field->number] = fresh_name("later")));
  const std::string combine = fresh_name("combine");
  open("const auto {} = [&]({}) {", combine, join(parameters));
  count_uses(scan.combined);
  std::vector<std::string> results;
  for (const Expr value : scan.combined) {
    const Code code = print_as(value, value->type);
    line("const {} {} = {};", type_name(value->type), results.emplace_back(fresh_name("combined")), code);
  }
  for (size_t n = 0; n < results.size(); ++n) line("{} = {};", locals_[scan.earlier[n]->number], results[n]);
  close("};");

  std::vector<std::string> tiles;
  tiles.reserve(scan.tiles.size());
  for (const int tile : scan.tiles) tiles.push_back(program_.name_of(tile));
  emit_scan(scan, combine, join(tiles));
}

void Emitter::emit_for(const nest::For& loop) {
  count_uses(std::array{loop.start, loop.condition, loop.step});
  const std::string counter = locals_[loop.counter->number] = fresh_name("k");
  const Code start = print(loop.start);
  const Code step = name(loop.step);
  const auto is_logic = [](Expr expr) { return expr->type == DType::Bool; };
  nest::visit(
      {&loop.condition, 1}, [&](Expr expr) { is_logic(expr) ? Code{} : name(expr); }, is_logic);
  may_declare_ = false;  // a declaration would stand before the counter's
  const Code condition = print(loop.condition);
  may_declare_ = true;
  if (loop.is_entered) line("int64_t {} = {};", counter, start);
  loop.is_entered ? open("do {")
                  : open("for (int64_t {0} = {1}; {2}; {0} += {3}) {", counter, start, condition, step);
  begin_iteration(loop.body);
  emit(loop.body);
  close(loop.is_entered ? format("} while ({} += {}, {});", counter, step, condition) : "}");
}

void Emitter::emit(const nest::Loop& loop) {
  open("while (true) {");
  begin_iteration(loop.body);
  emit(loop.body);
  close();
}

void Emitter::emit(const nest::If& branch) {
  const bool inverted = branch.then.empty();
  const Expr condition = inverted ? program_.builder.map(Op::Not, branch.condition) : branch.condition;
  count_uses({&condition, 1});
  open("if ({}) {", print(condition));
  emit(inverted ? branch.otherwise : branch.then);
  if (!inverted && !branch.otherwise.empty()) {
    scopes_.back().clear();
    out_.outdent();
    line("} else {");
    out_.indent();
    emit(branch.otherwise);
  }
  close();
}

void Emitter::emit(nest::Signal signal) {
  switch (signal) {
    case nest::Signal::Break: return line("break;");
    case nest::Signal::Continue: return line("continue;");
    case nest::Signal::Return: return line("return;");
    case nest::Signal::Fence: return emit_fence();
  }
}

void Emitter::close(std::string_view text) {
  scopes_.pop_back();
  out_.outdent();
  line("{}", text);
}

void Emitter::close_to(size_t depth) {
  while (scopes_.size() > depth) close();
}

void Emitter::count_uses(std::span<const Expr> roots) {
  uses_.clear();
  for (const Expr root : roots) ++uses_[root];
  nest::visit(roots, [&](Expr expr) {
    for (const Expr operand : expr->operands) ++uses_[operand];
  });
}

const Code* Emitter::find(Expr expr) const {
  for (const auto& scope : scopes_ | std::views::reverse) {
    if (const auto found = scope.find(expr); found != scope.end()) return &found->second;
  }
  return nullptr;
}

Code Emitter::print(Expr expr) {
  if (const Code* known = find(expr)) return *known;
  Code code = spell_node(expr);
  if (const Code* known = find(expr)) return *known;  // spelling it has declared it
  const bool deserves_name =
      expr->kind == Kind::Load || uses_[expr] > 1 || code.text.size() > kLongestInlineText;
  return may_declare_ && !expr->operands.empty() && deserves_name ? define(expr, code) : code;
}

Code Emitter::name(Expr expr) {
  const Code code = print(expr);
  return expr->operands.empty() || find(expr) != nullptr ? code : define(expr, code);
}

Code Emitter::define(Expr expr, const Code& code) {
  return scopes_.back()[expr] = declare(expr, fresh_name(stem_for(expr)), code);
}

Code Emitter::declare(Expr expr, const std::string& name, const Code& code) {
  line("const {} {} = {};", is_vector(expr) ? "auto" : type_name(held_type(expr)), name, code);
  return {name};
}

void Emitter::hoist(std::span<const Expr> roots, nest::Axes axes) {
  const auto stays = [&](Expr expr) { return (expr->axes & ~axes) != 0 || expr->reads_memory; };
  nest::visit(
      roots, [&](Expr expr) { stays(expr) ? Code{} : name(expr); }, stays);
}

Code Emitter::print_as(Expr expr, DType type) {
  if (expr->is_constant()) return literal(type, expr->number);
  const Code code = print(expr);
  return held_type(expr) == type ? code : Code{format(info(Op::Cast).spelling, code, type_name(type))};
}

Code Emitter::spell_node(Expr expr) {
  const auto number = static_cast<int>(expr->number);
  switch (expr->kind) {
    case Kind::Constant: return literal(held_type(expr), expr->number);
    case Kind::Parameter: return {program_.name_of(number)};
    case Kind::Distance:
      return {format("distance({}, {})", program_.name_of(program_.buffers[number].base),
                     program_.name_of(number))};
    case Kind::ProgramId: return spell_program_id(number);
    case Kind::NumPrograms: return spell_num_programs(number);
    case Kind::Local: return {locals_.at(number)};
    case Kind::Index: return spell_index(expr);
    case Kind::Load: return spell_load(expr);
    default: return spell_map(expr);
  }
}

Code Emitter::spell_map(Expr map) {
  if (map->op == Op::Cast) return print_as(map->operands[0], held_type(map));
  if (map->op == Op::Bitcast) {
    const Expr from = map->operands[0];
    return {format(info(map->op).spelling, print_as(from, from->type), type_name(map->type))};
  }
  const DType type = nest::working_type(map);
  // Between scalars, C++ widens one operand of an infix operator to the other's 64 bits by itself.
  const bool widens_itself =
      type == DType::I64 && info(map->op).precedence > 0 && !is_vector(map) &&
      std::ranges::any_of(map->operands, [&](Expr operand) { return held_type(operand) == type; });
  std::vector<Code> operands;
  for (const Expr operand : map->operands) {
    if (map->op == Op::Where && operands.empty()) {
      operands.push_back(spell_condition(map));
      continue;
    }
    const Code code = widens_itself ? print(operand) : print_as(operand, type);
    operands.push_back(is_vector(map) && !is_vector(operand) ? splat(code) : code);
  }
  return spell(map->op, type, operands);
}

Code Emitter::spell_element_load(Expr load, Expr mask) {
  const auto buffer = static_cast<int>(load->number);
  if (mask->is_constant(1)) return {element(buffer, load->offset())};
  const std::string condition = print(mask).within(kConditionalPrecedence - 1);
  const std::string loaded = element(buffer, load->offset());
  return {format("{} ? {} : {}", condition, loaded, print_as(load->other(), load->type)),
          kConditionalPrecedence};
}

std::string Emitter::address(int buffer, Expr offset) {
  const std::string base = program_.name_of(buffer);
  return offset->is_constant(0)
             ? base
             : format("{} + {}", base, spell_offset(buffer, offset).within(kProductPrecedence));
}

std::string Emitter::element(int buffer, Expr offset) {
  return format("{}[{}]", program_.name_of(buffer), spell_offset(buffer, offset));
}

}  // namespace tilewright::detail::codegen
