#include "kernels/messages/print.hpp"

#include <algorithm>

namespace tilewright::detail::message {
namespace {

std::string operation_of(Expr x) {
  static constexpr std::array kNames{
      "input",  "scalar", "constant",  "degree",    "uniform",     "tag",     "map",  "softplus", "convert",
      "detach", "guard",  "broadcast", "reshape",   "transpose",   "slice",   "cat",  "reduce",   "share",
      "linear", "weight", "wins",      "aggregate", "softmax_sum", "tie_sum", "outer"};
  static_assert(kNames.size() == static_cast<size_t>(Kind::Outer) + 1);
  const std::string_view name = kNames[static_cast<size_t>(x->kind)];
  switch (x->kind) {
    case Kind::Map: return std::string(to_string(x->op));
    case Kind::Convert: return format("{} to {}", name, x->type);
    case Kind::Slice: return format("{} axis {} from {}", name, x->axis, x->attribute);
    case Kind::Cat: return format("{} axis {}", name, x->axis);
    case Kind::Reduce:
    case Kind::Share: return format("{} {} axis {}", name, x->op, x->axis);
    case Kind::Aggregate:
    case Kind::TieSum: return format("{} {}", name, x->op);
    default: return std::string(name);
  }
}

std::string heading_of(const Step& step) {
  if (step.engine == Engine::Gemm) return "a GEMM";
  if (step.engine == Engine::Copies) return "copies";
  std::string text = step.rows == Place::Shared ? "on parameters" : format("over the {}s", step.rows);
  if (is_end(step.end)) text += format(" by {}", step.end);
  if (step.has_dots) text += ", with dots";
  return step.slicing.count > 1 ? format("{}, in {} slices", text, step.slicing.count) : text;
}

class Printer {
 public:
  explicit Printer(const Exprs& inputs) {
    for (size_t position = 0; position < inputs.size(); ++position) {
      if (inputs[position]) names_[inputs[position]] = format("arg{}", position);
    }
  }

  std::string list(const Exprs& nodes, std::string_view separator) {
    std::vector<std::string> names;
    for (const Expr x : nodes) {
      if (!names_.contains(x))
        names_[x] = x->kind == Kind::Constant ? text_of(real_of(x->attribute))
                    : x->kind == Kind::Degree ? format("{}_degree", x->place)
                                              : format("%{}", numbered_++);
      names.push_back(names_[x]);
    }
    return join(names, separator);
  }

  std::string body_of(const Step& step) {
    std::string text = format("  reads {}\n", list({step.reads.begin(), step.reads.end()}, ", "));
    for (const Expr x : cone(step.stores(), [&](Expr node) { return step.reads.contains(node); })) {
      if (step.reads.contains(x) || x->kind == Kind::Constant || x->kind == Kind::Degree) continue;
      const std::string name = list({x}, "");
      const std::string operands = x->operands.empty() ? "" : " " + list(x->operands, " ");
      text += format("  {} = {}{} : {}{}\n", name, operation_of(x), operands, x->place, x->shape);
    }
    return text + format("  stores {}\n", list(step.stores(), ", "));
  }

 private:
  std::map<Expr, std::string> names_;
  int numbered_ = 0;
};

}  // namespace

std::string print(const std::vector<Step>& steps, const Exprs& inputs, const Exprs& results) {
  Printer printer(inputs);
  std::string text;
  for (int number = 0; const Step& step : steps)
    text += format("pass {}: {}\n{}", ++number, heading_of(step), printer.body_of(step));
  return text + format("results {}\n", printer.list(results, ", "));
}

}  // namespace tilewright::detail::message
