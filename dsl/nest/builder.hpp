// Makes scalar expressions, simplifying as it goes.
//
// What it returns is in a normal form, which keeps the analyses and the preludes small:
//  - An i64 sum is a Linear, term by term.
//  - Arithmetic and comparisons work on i64, u32, u64, f32 and f64 alone. There is no Gt or Ge.
//  - A cast never touches a bool. A narrower float is cast to and from f32, and no float to a narrow integer.
#pragma once

#include <deque>
#include <map>
#include <tuple>

#include "dsl/nest/expr.hpp"
#include "tilewright/shape.hpp"

namespace tilewright::detail::nest {

class Builder {
 public:
  Builder() = default;
  Builder(Builder&&) = default;  // a copy would point into the original's nodes

  Expr constant(DType type, Word word);
  Expr integer(int64_t value) { return constant(DType::I64, value); }
  Expr boolean(bool value) { return constant(DType::Bool, to_word(value)); }
  Expr leaf(Kind kind, DType type, int64_t number, Interval range, int64_t divisor = 1);
  Expr index(int axis, int64_t extent);
  std::vector<Expr> indices(const Shape& extents);

  // Any operation but Where and the casts, on as many operands of one type as it takes.
  Expr map(Op op, Expr a, Expr b = nullptr, Expr c = nullptr);
  Expr where(Expr condition, Expr a, Expr b);
  Expr cast(Expr value, DType type);
  Expr bitcast(Expr value, DType type);
  // What a Map of `type` computes, whatever its operation.
  Expr apply(Op op, DType type, std::span<const Expr> operands);
  Expr load(int buffer, Expr offset, Expr mask, Expr other);

  Expr sum(const Linear& form);
  Expr all_of(std::span<const Expr> masks);

  // `expr` with other operands.
  Expr rebuild(Expr expr, std::span<const Expr> operands);

  // Decides what becomes of a node, given its rewritten operands. Null rebuilds it from those.
  using Rule = std::function<Expr(Expr original, std::span<const Expr> operands)>;
  // Rewrites `roots` in place, bottom-up.
  void rewrite(std::span<Expr* const> roots, const Rule& rule);
  // Replaces the index along each axis by that entry of `point`.
  Expr reindex(Expr root, std::span<const Expr> point);
  Expr substitute(Expr root, const std::map<Expr, Expr>& replacements);

 private:
  using Key = std::tuple<Kind, DType, int64_t, Op, std::vector<Expr>, int64_t>;

  Expr intern(Node node);
  Expr plain_map(Op op, DType type, std::vector<Expr> operands);
  Expr simplify_logic(Op op, Expr a, Expr b);
  Expr fuse_range_test(Expr earlier, Expr upper);
  Expr simplify_index_arithmetic(Op op, Expr a, Expr b);
  Expr divide_by_constant(Op op, Expr dividend, int64_t divisor);
  Expr low_bits(Expr value);

  std::deque<Node> nodes_;
  std::map<Key, Expr> interned_;
  std::map<Expr, Expr> low_bits_;
};

}  // namespace tilewright::detail::nest
