#include "tests/support/message_oracle.hpp"

#include <cmath>

namespace tilewright::testing {
namespace {

using detail::Op;
using detail::message::Expr;
using detail::message::Kind;
using detail::message::Place;

double apply_to_doubles(Op op, double a, double b = 0, double c = 0) {
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Mod: return std::fmod(a, b);
    case Op::Minimum: return a < b || std::isnan(a) ? a : b;
    case Op::Maximum: return a > b || std::isnan(a) ? a : b;
    case Op::Neg: return -a;
    case Op::Abs: return std::abs(a);
    case Op::And: return a != 0 && b != 0;
    case Op::Or: return a != 0 || b != 0;
    case Op::Xor: return a != b;
    case Op::Not: return a == 0;
    case Op::Eq: return a == b;
    case Op::Ne: return a != b;
    case Op::Lt: return a < b;
    case Op::Le: return a <= b;
    case Op::Gt: return a > b;
    case Op::Ge: return a >= b;
    case Op::Floor: return std::floor(a);
    case Op::Ceil: return std::ceil(a);
    case Op::Trunc: return std::trunc(a);
    case Op::Rint: return std::rint(a);
    case Op::Round: return std::round(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Fma: return a * b + c;
    case Op::Exp: return std::exp(a);
    case Op::Exp2: return std::exp2(a);
    case Op::Expm1: return std::expm1(a);
    case Op::Log: return std::log(a);
    case Op::Log2: return std::log2(a);
    case Op::Log1p: return std::log1p(a);
    case Op::Pow: return std::pow(a, b);
    case Op::Rsqrt: return 1 / std::sqrt(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Atan2: return std::atan2(a, b);
    case Op::Tanh: return std::tanh(a);
    case Op::Erf: return std::erf(a);
    case Op::Sigmoid: return 1 / (1 + std::exp(-a));
    case Op::Where: return a != 0 ? b : c;
    default: throw std::logic_error("the oracle has no " + std::string(to_string(op)));
  }
}

class MessageOracle {
 public:
  MessageOracle(const MessageGraph& graph, uint64_t seed) : graph_(graph), seed_(seed) {}

  void evaluate(Expr x) {
    if (values.contains(x)) return;
    if (x->kind == Kind::Uniform) return draw(x);
    Doubles& out = values[x];
    for (int64_t row = 0; row < graph_.count(x->place); ++row) {
      for (int64_t n = 0; n < x->width(); ++n) out.push_back(element(x, row, index_of(n, x->shape)));
    }
  }

  std::map<Expr, Doubles> values;

 private:
  static Shape index_of(int64_t number, const Shape& shape) {
    Shape index = shape;
    for (int axis = shape.size() - 1; axis >= 0; number /= shape[axis--]) index[axis] = number % shape[axis];
    return index;
  }

  static int64_t number_of(const Shape& index, const Shape& shape) {
    int64_t number = 0;
    for (int axis = -shape.size(); axis < 0; ++axis)
      number = number * shape[axis] + (shape[axis] == 1 ? 0 : index[axis]);
    return number;
  }

  int64_t row_at(Place place, Place from, int64_t row) const {
    if (place == from || place == Place::Shared) return place == from ? row : 0;
    return static_cast<int64_t>((place == Place::Source ? graph_.sources : graph_.targets)[row]);
  }

  // As a user on that row of `from` sees it.
  double at(Expr x, Place from, int64_t row, const Shape& index) const {
    return values.at(x)[row_at(x->place, from, row) * x->width() + number_of(index, x->shape)];
  }

  const std::vector<int64_t>& rows_of(Place over, Place place, int64_t row) {
    std::vector<std::vector<int64_t>>& groups = groups_[{over, place}];
    if (groups.empty()) {
      groups.resize(graph_.count(place));
      for (int64_t n = 0; n < graph_.count(over); ++n) groups[row_at(place, over, n)].push_back(n);
    }
    return groups[row];
  }

  double reduce_rows(Op op, Expr term, Place over, Place place, int64_t row, const Shape& index) {
    std::optional<double> total;
    for (const int64_t n : rows_of(over, place, row))
      total = total ? apply_to_doubles(op, *total, at(term, over, n, index)) : at(term, over, n, index);
    return total.value_or(op == Op::Mul ? 1 : 0);
  }

  double among_edges(Expr x, int64_t edge, const Shape& index) {
    const int64_t node = row_at(x->over, Place::Edge, edge);
    const auto [known, is_new] = peaks_.try_emplace({x->id, node, number_of(index, x->shape)});
    if (is_new) known->second = reduce_rows(x->op, x[0], Place::Edge, x->over, node, index);
    const double own = at(x[0], Place::Edge, edge, index);
    return x->kind == Kind::Wins ? own == known->second
                                 : std::exp(own - (known->second == -kInf ? 0 : known->second));
  }

  double element(Expr x, int64_t row, Shape index) {
    const auto operand = [&](size_t n) {
      return n < x->operands.size() ? at(x[n], x->place, row, index) : 0;
    };
    const auto along = [&](int axis, int64_t position, size_t n = 0) {
      index[axis] = position;
      return operand(n);
    };
    switch (x->kind) {
      case Kind::Constant: return detail::real_of(x->attribute);
      case Kind::Degree: return static_cast<double>(rows_of(Place::Edge, x->place, row).size());
      case Kind::Map: return apply_to_doubles(x->op, operand(0), operand(1), operand(2));
      case Kind::Softplus: return std::max(operand(0), 0.0) + std::log1p(std::exp(-std::abs(operand(0))));
      case Kind::Guard: return operand(1) > 0 ? operand(0) : 0;
      case Kind::Convert:
        return x->type == DType::Bool
                   ? operand(0)
                   : detail::real_of(detail::convert_word(detail::to_word(operand(0)), DType::F64, x->type));
      case Kind::Reshape: return at(x[0], x->place, row, index_of(number_of(index, x->shape), x[0]->shape));
      case Kind::Transpose: std::swap(index[-1], index[-2]); return operand(0);
      case Kind::Slice: return along(x->axis, index[x->axis] + x->attribute);
      case Kind::Cat: {
        size_t piece = 0;
        while (index[x->axis] >= x[piece]->shape[x->axis]) index[x->axis] -= x[piece++]->shape[x->axis];
        return operand(piece);
      }
      case Kind::Reduce:
      case Kind::Share: {
        const double own = operand(0);
        double total = along(x->axis, 0);
        for (int64_t n = 1; n < x[0]->shape[x->axis]; ++n)
          total = apply_to_doubles(x->op, total, along(x->axis, n));
        double ties = 0;
        for (int64_t n = 0; n < x[0]->shape[x->axis]; ++n) ties += along(x->axis, n) == total;
        return x->kind == Kind::Reduce ? total : (own == total) / ties;
      }
      case Kind::Linear: {
        const int64_t column = index[-1];
        double sum = 0;
        for (int64_t k = 0; k < x[1]->shape[0]; ++k)
          sum += along(-1, k) * at(x[1], x->place, row, {k, column});
        return sum;
      }
      case Kind::Outer: {
        double sum = 0;
        for (int64_t n = 0; n < graph_.count(x->over); ++n) {
          for (int64_t m = 0; m < x[0]->width() / x->shape[0]; ++m) {
            sum += at(x[0], x->over, n, index_of(m * x->shape[0] + index[0], x[0]->shape)) *
                   at(x[1], x->over, n, index_of(m * x->shape[1] + index[1], x[1]->shape));
          }
        }
        return sum;
      }
      case Kind::Weight:
      case Kind::Wins: return among_edges(x, row, index);
      case Kind::Aggregate: return reduce_rows(x->op, x[0], x->over, x->place, row, index);
      default: return operand(0);
    }
  }

  void draw(Expr x) {
    static const Kernel kernel{
        "draw", [](tl::View<double> out, tl::Scalar<uint64_t> seed, tl::Scalar<int64_t> first) {
          auto n = tl::program_id(0) * 256 + tl::arange(0, 256);
          tl::store(out(n), tl::rand(seed, first + n));
        }};
    const Tensor out = Tensor::empty<double>({graph_.count(x->place) * x->width()}, Device::interpreter());
    kernel.launch(out.device(), cdiv(out.numel(), 256), out, seed_, x->attribute << 52);
    values[x] = doubles_of(out);
  }

  const MessageGraph& graph_;
  uint64_t seed_;
  std::map<std::pair<Place, Place>, std::vector<std::vector<int64_t>>> groups_;
  std::map<std::array<int64_t, 3>, double> peaks_;
};

}  // namespace

int64_t MessageGraph::count(Place place) const {
  return std::array{int64_t{1}, num_sources, num_targets, std::ssize(sources)}[static_cast<size_t>(place)];
}

std::vector<Doubles> evaluate_message(const detail::message::Function& function, const MessageGraph& graph,
                                      const std::vector<Doubles>& inputs, uint64_t seed) {
  MessageOracle oracle(graph, seed);
  for (size_t n = 0; n < inputs.size(); ++n) {
    if (function.inputs[n]) oracle.values[function.inputs[n]] = inputs[n];
  }
  for (const Expr x : cone(function.results)) oracle.evaluate(x);
  std::vector<Doubles> results;
  results.reserve(function.results.size());
  for (const Expr x : function.results) results.push_back(oracle.values.at(x));
  return results;
}

}  // namespace tilewright::testing
