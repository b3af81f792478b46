// The aggregates of a pass as one monoid. Its state has a tile for each sum, product and extreme. A sum may
// be weighted by an extreme, and is then rescaled whenever that moves: this is the online softmax, and also
// counts ties. An edge and a partial result are both elements of it.
#pragma once

#include "kernels/messages/evaluator.hpp"

namespace tilewright::detail::message {

class Accumulators {
 public:
  // Declares the variables of so many lanes, with their sums in that type.
  Accumulators(const Evaluator& evaluator, int lanes, DType sums);

  // The columns of a state in memory.
  static int64_t state_width(const Step& step);

  // The values on edges that an element is made of.
  ExprSet terms() const;
  // The element of some edges, whose values `evaluate` gives.
  Values element(const std::function<Value(Expr)>& evaluate, Value present) const;
  Values load(const Site& site) const;
  void store(const Values& state, const Site& site) const;

  void take(const Values& element);
  void assign(const Values& state);
  void clear(Value lanes);
  Values state() const;
  // That of all lanes together.
  Values combined() const;

  // Binds each aggregate, from the states of groups of these sizes.
  void finish(Evaluator& epilogue, const Values& state, Value sizes) const;

 private:
  struct Field {
    Expr term;
    Expr model;  // has its features
    Op op;
    Expr weighted = {};  // the SoftmaxSum or TieSum that it is
    size_t peak = 0;     // the field that weights it
    int64_t column = 0;
  };

  static std::vector<Field> fields_of(const Step& step);
  static size_t find(const std::vector<Field>& fields, Expr term, Op op);
  // `tile`, which has the features of the field's peak, as it broadcasts with the field's own.
  Value aligned(const Field& field, Value tile) const;
  DType type_of(const Field& field) const { return field.op == Op::Add ? sums_ : real_; }

  const Evaluator& evaluator_;
  DType real_;
  DType sums_;
  std::vector<Field> fields_;
  Values variables_;
};

}  // namespace tilewright::detail::message
