// Induction variable analysis, which tells what a loop's nests will access in a later iteration.
#pragma once

#include <map>
#include <set>

#include "dsl/nest/program.hpp"

namespace tilewright::detail::cuda {

class InductionVariables {
 public:
  InductionVariables(nest::Program& program, nest::For& loop);

  // Whether the nest depends only on the counter, on variables that advance by the same step in each
  // iteration, and on loop invariants. It must stand directly in the loop's body.
  bool can_advance(const nest::Nest& nest) const { return advanceable_.contains(&nest); }

  // Gives statements that save the induction variables. They go before the loop, or at the start of its body.
  nest::Block snapshot();
  // Gives the nests as they will be so many `iterations` after the latest snapshot, at which the counter had
  // this value. Their condition is that the loop gets that far.
  nest::If advance(std::span<const nest::Nest* const> nests, nest::Expr counter, nest::Expr iterations);

 private:
  using Values = std::map<int64_t, nest::Expr>;  // by local

  nest::Expr with(const Values& values, nest::Expr expr);
  bool is_known(nest::Expr expr) const;

  nest::Program& program_;
  nest::For loop_;              // without its body
  std::set<int64_t> changing_;  // locals
  std::set<int64_t> written_;   // buffers
  Values variables_;
  Values steps_;
  Values snapshots_;
  std::map<const nest::Nest*, nest::Nest> advanceable_;  // in terms of the start of its iteration
};

}  // namespace tilewright::detail::cuda
