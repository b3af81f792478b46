// Induction variable analysis, which tells what a loop will access in a later iteration.
#pragma once

#include <map>
#include <set>

#include "dsl/nest/program.hpp"

namespace tilewright::detail::cuda {

// Its expressions are those of statements that stand directly in the loop's body.
class InductionVariables {
 public:
  InductionVariables(nest::Program& program, const nest::For& loop);

  // Whether it depends only on the counter, on variables that advance by the same step in each iteration,
  // and on loop invariants.
  bool can_advance(nest::Expr expr) const;
  // Whether it could stand before the loop as it is.
  bool is_invariant(nest::Expr expr) const;

  // Gives the same, without the constants that the loop's body declares.
  nest::Expr expanded(nest::Expr expr) const { return with(constants_, expr); }

  // Gives statements that save the induction variables. They go before the loop, or at the start of its body.
  nest::Block snapshot();

  struct Iteration {
    nest::If guard;  // that the loop gets so far; what is advanced goes into it
    std::function<nest::Expr(nest::Expr)> advance;
  };
  // The one that is so many `iterations` after the latest snapshot, at which the counter had this value.
  Iteration later(nest::Expr counter, nest::Expr iterations);

 private:
  using Values = std::map<int64_t, nest::Expr>;  // by local

  nest::Expr with(const Values& values, nest::Expr expr) const;
  bool depends_on_changes(nest::Expr expr, const std::function<bool(int64_t local)>& is_excused) const;

  nest::Program& program_;
  nest::For loop_;              // without its body
  std::set<int64_t> changing_;  // locals, with the counter
  std::set<int64_t> written_;   // buffers
  Values constants_;            // in terms of the start of their iteration
  Values variables_;
  Values steps_;
  Values snapshots_;
};

}  // namespace tilewright::detail::cuda
