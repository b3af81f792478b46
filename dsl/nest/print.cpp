#include "dsl/nest/print.hpp"

#include <algorithm>
#include <unordered_map>

#include "tilewright/detail/format.hpp"

namespace tilewright::detail::nest {
namespace {

class Printer {
 public:
  Printer(const Program& program, const Annotations* annotations)
      : program_(program), annotations_(annotations) {
    line("kernel {} {", program.name);
    ++depth_;
    for (int buffer = 0; buffer < std::ssize(program.buffers); ++buffer) declare(buffer);
    --depth_;
    print(program.body);
    line("}");
  }

  std::string take() { return std::move(text_); }

 private:
  template <class... Values>
  void line(std::string_view pattern, const Values&... values) {
    text_.append(2 * depth_, ' ').append(format(pattern, values...)) += '\n';
  }

  std::string suffix(const Extension& attribute) const {
    const std::string text = attribute.describe(program_);
    return text.empty() ? "" : format(" {{}}", text);
  }

  void declare(int number) {
    const Buffer& buffer = program_.buffers[number];
    if (buffer.is_private()) {
      return line("{}: {}{}, from {}{}", program_.name_of(number), describe(buffer), suffix(buffer.attribute),
                  describe(buffer.where),
                  annotations_ != nullptr ? ": " + annotations_->of_buffer(number) : "");
    }
    if (number >= std::ssize(program_.parameters) ||
        program_.parameters[number].role != ir::Parameter::Role::Pointer)
      return;
    line("{}: {}*, aligned to {}{}{}{}", program_.name_of(number), buffer.element, buffer.alignment,
         buffer.merges ? ", its atomics may merge" : "", buffer.write_only ? ", write-only" : "",
         buffer.alias_class != number ? ", may alias " + program_.name_of(buffer.alias_class) : "");
  }

  void print(const Block& block) {
    ++depth_;
    for (const Statement& statement : block) {
      std::visit([this](const auto& kind) { print(kind); },
                 static_cast<const Statement::variant&>(statement));
      if (annotations_ == nullptr) continue;
      for (const std::string& note : annotations_->of_statement(statement)) line("  - {}", note);
    }
    --depth_;
  }

  void print(const Nest& nest) {
    line("{}{}", describe(nest), suffix(nest.attribute));
    if (annotations_ != nullptr) return;
    ++depth_;
    name_shared(nest.roots());
    const std::string mask = nest.mask->is_constant(1) ? "" : " if " + text(nest.mask);
    std::vector<std::string> values;
    if (nest.expected != nullptr) values.push_back(text(nest.expected));
    values.push_back(text(nest.value));
    switch (nest.effect) {
      case Effect::Store: line("{} = {}{}", text(*nest.target), values[0], mask); break;
      case Effect::Atomic:
        line("{}atomic_{}({}, {}){}", nest.old_value ? text(*nest.old_value) + " = " : "", nest.combine,
             text(*nest.target), join(values), mask);
        break;
      case Effect::Reduce:
        line("{} = reduce_{}({}) along {}{}", text(*nest.target), nest.combine, values[0],
             axis_names(nest.reduced), mask);
        break;
      default: line("message {}({}){}", nest.message, texts(nest.shown), mask);
    }
    --depth_;
  }

  void print(const Assign& assign) {
    if (annotations_ != nullptr) return;
    name_shared({&assign.value, 1});
    line("{}{} = {}", std::array{"let ", "var ", ""}[static_cast<size_t>(assign.mode)], text(assign.local),
         text(assign.value));
  }

  void print(const Scan& scan) {
    std::vector<std::string> tiles(scan.tiles.size());
    std::ranges::transform(scan.tiles, tiles.begin(), [&](int tile) { return program_.name_of(tile); });
    line("scan {} as {}", join(tiles), Shape{scan.outer, scan.length, scan.inner});
    if (annotations_ != nullptr) return;
    ++depth_;
    name_shared(scan.combined);
    line("({}), ({}) -> ({})", texts(scan.earlier), texts(scan.later), texts(scan.combined));
    --depth_;
  }

  void print(const Sort& sort) {
    line("sort {} as {}", program_.name_of(sort.tile), Shape{sort.lines, sort.length});
  }

  void print(const Dot& dot) {
    const auto operand = [&](const Place& place) {
      return annotations_ != nullptr || place.offset->is_constant(0) ? program_.name_of(place.buffer)
                                                                     : "&" + text(place);
    };
    names_.clear();
    line("{} += dot({}, {}){}, from {}{}", program_.name_of(dot.total), operand(dot.operands[0]),
         operand(dot.operands[1]), dot.is_tf32 ? " in tf32" : "", describe(dot.where), suffix(dot.attribute));
  }

  void print(const Prefetch& hint) {
    line("prefetch {}{} from {}[{}]", hint.rows > 1 ? format("{} x ", hint.rows) : "", hint.count,
         program_.name_of(hint.start.buffer), scalars({hint.start.offset})[0]);
  }

  void print(const For& loop) {
    const std::vector<std::string> header = scalars({loop.start, loop.condition, loop.step});
    annotations_ != nullptr
        ? line("for {")
        : line("for {} = {} while {} step {} {", text(loop.counter), header[0], header[1], header[2]);
    print(loop.body);
    line("}");
  }

  void print(const Loop& loop) {
    line("loop {");
    print(loop.body);
    line("}");
  }

  void print(const If& branch) {
    line("if {} {", scalars({branch.condition})[0]);
    print(branch.then);
    if (!branch.otherwise.empty()) line("} else {");
    print(branch.otherwise);
    line("}");
  }

  void print(Signal signal) {
    line(std::array{"break", "continue", "return", "fence"}[static_cast<size_t>(signal)]);
  }
  void print(const Extension& statement) { line("{}", statement.describe(program_)); }

  // The texts of a statement's own expressions, which an outline leaves out.
  std::vector<std::string> scalars(const std::vector<Expr>& roots) {
    std::vector<std::string> all(roots.size(), "...");
    if (annotations_ != nullptr) return all;
    name_shared(roots);
    std::ranges::transform(roots, all.begin(), [&](Expr root) { return text(root); });
    return all;
  }

  // Expressions are DAGs, whose text as trees could be exponentially long.
  void name_shared(std::span<const Expr> roots) {
    std::unordered_map<Expr, int> uses;
    for (const Expr root : roots) ++uses[root];
    visit(roots, [&](Expr expr) {
      for (const Expr operand : expr->operands) ++uses[operand];
    });
    names_.clear();
    visit(roots, [&](Expr expr) {
      if (expr->operands.empty() || (uses[expr] == 1 && expr->kind != Kind::Load)) return;
      const std::string name = format("%{}", names_.size());
      line("{} = {}", name, text(expr));
      names_[expr] = name;
    });
  }

  std::string text(Expr expr) const {
    if (const auto found = names_.find(expr); found != names_.end()) return found->second;
    const auto number = static_cast<int>(expr->number);
    switch (expr->kind) {
      case Kind::Constant: return word_text(expr->type, expr->number);
      case Kind::Parameter: return program_.name_of(number);
      case Kind::Distance: return format("distance({})", program_.name_of(number));
      case Kind::ProgramId: return format("program_id({})", number);
      case Kind::NumPrograms: return format("num_programs({})", number);
      case Kind::Local: return format("v{}", number);
      case Kind::Index: return text_of(kAxisNames[number]);
      case Kind::Load:
        if (expr->mask()->is_constant(1)) return text(place_of(expr));
        return format("{} if {} else {}", text(place_of(expr)), text(expr->mask()), text(expr->other()));
      default: return text_of_map(expr);
    }
  }

  std::string text_of_map(Expr map) const {
    const OpInfo& row = info(map->op);
    if (map->op == Op::Cast) return format("{}({})", map->type, texts(map->operands));
    if (map->op == Op::Bitcast) return format("bitcast<{}>({})", map->type, texts(map->operands));
    if (row.precedence == 0) return format("{}({})", map->op, texts(map->operands));
    std::vector<std::string> operands;
    for (const Expr operand : map->operands) {
      const int inner =
          operand->kind == Kind::Map && !names_.contains(operand) ? info(operand->op).precedence : 0;
      const bool binds = inner < row.precedence || (inner == row.precedence && operands.empty());
      operands.push_back(binds ? text(operand) : format("({})", text(operand)));
    }
    const bool is_logical = map->operands[0]->type == DType::Bool && !row.logical_spelling.empty();
    return fill_in(is_logical ? row.logical_spelling : row.spelling, operands);
  }

  std::string text(const Place& place) const {
    return format("{}[{}]", program_.name_of(place.buffer), text(place.offset));
  }

  std::string texts(std::span<const Expr> exprs) const {
    std::vector<std::string> all(exprs.size());
    std::ranges::transform(exprs, all.begin(), [&](Expr expr) { return text(expr); });
    return join(all);
  }

  static std::string axis_names(Axes axes) {
    std::string names;
    for (int axis = 0; axis < std::ssize(kAxisNames); ++axis) {
      if ((axes & axis_bit(axis)) != 0) names += kAxisNames[axis];
    }
    return join(names);
  }

  const Program& program_;
  const Annotations* annotations_;
  std::unordered_map<Expr, std::string> names_;
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

std::string print(const Program& program) { return Printer(program, nullptr).take(); }
std::string print(const Program& program, const Annotations& annotations) {
  return Printer(program, &annotations).take();
}

std::string describe(const Nest& nest) {
  std::string effect =
      std::array{"store", "atomic", "reduction", "check", "print"}[static_cast<size_t>(nest.effect)];
  if (nest.effect == Effect::Atomic) effect += format(" {}", nest.combine);
  return format("{} over {}, from {}", effect, nest.extents, describe(nest.where));
}

std::string describe(const Buffer& buffer) {
  return format("{}{}", buffer.element, buffer.tile.value_or(Shape{buffer.scratch}));
}

std::string describe(Location where) {
  std::string place = ir::short_location(where);
  // A file's name is the user's text, and must not end a comment in generated code.
  std::ranges::replace_if(
      place, [](char c) { return c < ' ' || c > '~' || c == '\\'; }, '_');
  return place;
}

}  // namespace tilewright::detail::nest
