// The expression builder against plain evaluation: its rewrites keep the value, and its facts hold.
#include <gtest/gtest.h>

#include <random>

#include "dsl/core/evaluate.hpp"
#include "dsl/nest/access.hpp"
#include "dsl/nest/facts.hpp"

namespace tilewright::detail::nest {
namespace {

// A leaf's value is in `leaves`, by its number.
Word value_of(Expr root, const std::array<Word, 3>& leaves) {
  std::map<Expr, Word> values;
  visit({&root, 1}, [&](Expr expr) {
    Word value = expr->is_constant() ? expr->number : expr->operands.empty() ? leaves[expr->number] : 0;
    if (expr->kind == Kind::Map) {
      const Word a = values[expr->operands.front()];
      const Word b = values[expr->operands.back()];
      const DType type = expr->operands[0]->type;
      value = expr->op == Op::Cast    ? convert_word(a, type, expr->type)
              : expr->op == Op::Where ? (a != 0 ? values[expr->operands[1]] : b)
                                      : evaluate(expr->op, type, a, b);
    }
    EXPECT_TRUE((Interval{value, value}).within(expr->range));
    EXPECT_EQ(value % expr->divisor, 0);
    values[expr] = value;
  });
  return values[root];
}

TEST(Simplifier, KeepsValuesAndInfersTrueFacts) {
  std::mt19937_64 random(5);
  for (int trial = 0; trial < 3000 && !HasFailure(); ++trial) {
    Builder b;
    const std::array<Word, 3> leaves{static_cast<Word>(random() % 100),
                                     static_cast<Word>(random() % 1000 * 4),
                                     static_cast<Word>(random()) >> random() % 64};
    std::vector<std::pair<Expr, Word>> pool{{b.index(0, 100), leaves[0]},
                                            {b.leaf(Kind::Parameter, DType::I64, 1, {0, 4000}, 4), leaves[1]},
                                            {b.leaf(Kind::Parameter, DType::I64, 2, {}), leaves[2]}};
    for (int step = 0; step < 12; ++step) {
      const Word small = static_cast<Word>(random() % 40) - 6;
      const auto [left, left_value] = pool[random() % pool.size()];
      const auto [other, other_value] =
          random() % 2 == 0 ? pool[random() % pool.size()] : std::pair(b.integer(small), small);
      const DType type = random() % 3 == 0 ? static_cast<DType>(1 + random() % 8) : DType::I64;
      const auto op = static_cast<Op>(random() % static_cast<int>(Op::Floor));
      if ((op == Op::Excess && type != DType::I64) || op == Op::MulHigh) continue;
      const DType via = is_signed_integer(type) ? DType::I64 : type;
      const auto narrowed = [&](Expr expr) { return b.cast(b.cast(expr, type), via); };
      const auto narrowed_value = [&](Word word, Expr expr) {
        return convert_word(convert_word(word, expr->type, type), type, via);
      };

      const Expr result = b.map(op, narrowed(left), info(op).arity == 2 ? narrowed(other) : nullptr);
      pool.emplace_back(
          result, evaluate(op, via, narrowed_value(left_value, left), narrowed_value(other_value, other)));
      ASSERT_EQ(value_of(result, leaves), pool.back().second) << "trial " << trial << ", " << to_string(op);
    }
  }
}

TEST(Simplifier, ABoundGivesTheIndicesAtWhichItHolds) {
  constexpr int kExtent = 6;
  Builder b;
  const Expr position = b.map(Op::Add, b.leaf(Kind::Parameter, DType::I64, 1, {}), b.index(0, kExtent));
  const Expr limit = b.leaf(Kind::Parameter, DType::I64, 2, {});
  for (const Op op : {Op::Lt, Op::Le, Op::Gt, Op::Ge}) {
    const Expr mask = b.map(op, position, limit);
    const MaskParts parts = split_mask(b, {&mask, 1}, 0, kExtent);
    ASSERT_EQ(parts.bounds.size(), 1);
    for (const Word start : {-3, 0, 4}) {
      for (const Word n : std::array<Word, 7>{INT64_MIN, -4, -1, 0, 5, 11, INT64_MAX}) {
        for (Word i = 0; i < kExtent; ++i) {
          const bool inside =
              value_of(parts.begin, {i, start, n}) <= i && i < value_of(parts.end, {i, start, n});
          EXPECT_EQ(inside, value_of(mask, {i, start, n}) != 0) << to_string(op) << ' ' << start << ' ' << n;
        }
      }
    }
  }
}

TEST(Simplifier, NarrowsWhereTheRangeOrTheUseAllows) {
  Builder b;
  const Expr index = b.index(0, 1024);
  const Expr loaded = b.cast(b.load(0, index, b.boolean(true), b.constant(DType::I32, 0)), DType::I64);
  const Expr product = b.map(Op::Mul, loaded, index);
  EXPECT_EQ(held_type(b.map(Op::Mul, index, index)), DType::I32);
  EXPECT_EQ(held_type(product), DType::I64);
  EXPECT_EQ(b.cast(product, DType::I32)->operands[0]->type, DType::U32);
}

}  // namespace
}  // namespace tilewright::detail::nest
