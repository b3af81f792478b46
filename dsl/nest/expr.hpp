// Scalar expressions: one element of a tile, as a function of its position in a loop nest.
//
// Expressions are interned, so equal ones are the same pointer, and each carries the facts that the back ends
// decide by: the axes along which it varies, its range, and the power of two that divides it.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <vector>

#include "tilewright/detail/op.hpp"
#include "tilewright/detail/word.hpp"

namespace tilewright::detail::nest {

// A bit for each axis of a nest.
using Axes = unsigned;

constexpr Axes axis_bit(int axis) { return 1U << axis; }

// Bounds on a word, both included.
struct Interval {
  int64_t low = std::numeric_limits<int64_t>::min();
  int64_t high = std::numeric_limits<int64_t>::max();

  bool within(const Interval& outer) const { return low >= outer.low && high <= outer.high; }
};

// Divisors are tracked up to this, which also stands for that of 0.
inline constexpr int64_t kMaxDivisor = int64_t{1} << 30;

enum class Kind : uint8_t {
  Constant,     // number: its word
  Parameter,    // number: the parameter
  Distance,     // elements from the buffer that a pointer parameter shares to that parameter; number: it
  ProgramId,    // number: the grid axis
  NumPrograms,  // number: the grid axis
  Local,        // number: the local
  Index,        // number: the axis of the nest
  Map,          // `op` on the operands
  Load,         // (offset, mask, other); number: the buffer
};

struct Node;
using Expr = const Node*;

struct Node {
  Kind kind;
  DType type;
  int64_t number = 0;
  Op op = Op::Add;
  std::vector<Expr> operands = {};

  Interval range = {};  // of an integer or a bool
  int64_t divisor = 1;  // of an integer
  Axes axes = 0;
  bool reads_memory = false;
  int id = 0;  // operands come before their users

  bool is(Op operation) const { return kind == Kind::Map && op == operation; }
  bool is_constant() const { return kind == Kind::Constant; }
  bool is_constant(Word word) const { return is_constant() && number == word; }
  bool varies_along(int axis) const { return (axes & axis_bit(axis)) != 0; }

  Expr offset() const { return operands[0]; }
  Expr mask() const { return operands[1]; }
  Expr other() const { return operands[2]; }
};

// Visits each node under `roots` once, operands first. It skips the operands of a node that `enter` refuses.
void visit(std::span<const Expr> roots, const std::function<void(Expr)>& visitor,
           const std::function<bool(Expr)>& enter = nullptr);

// Whether `test` holds for a node under `root`.
bool any_node(Expr root, const std::function<bool(Expr)>& test);

// The terms of `a && b && ...`, oldest first, so that a term follows those that mask its own loads.
std::vector<Expr> conjuncts(Expr mask);

// constant + the sum of coefficient * atom, in wrapping 64-bit arithmetic.
struct Linear {
  struct Term {
    Expr atom;
    int64_t coefficient;
  };

  // Of an i64 expression.
  static Linear of(Expr expr);

  void add(Expr expr, int64_t scale);
  // The terms whose atoms are chosen, and the others with the constant.
  std::pair<Linear, Linear> partition(const std::function<bool(Expr)>& chosen) const;

  // Uniform atoms come first and inner axes last, so that each partial sum can leave the loops inside it.
  std::vector<Term> terms;
  int64_t constant = 0;
};

}  // namespace tilewright::detail::nest
