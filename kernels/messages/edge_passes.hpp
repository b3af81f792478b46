// The first half of scheduling: which work on edges shares a pass, and the order of those passes.
#pragma once

#include "kernels/messages/step.hpp"
#include "kernels/tuning/common.hpp"

namespace tilewright::detail::message {

// Whether `x` has a few numbers for each edge, which come from many.
bool narrows(Expr x);

class EdgePasses {
 public:
  // A pass takes on more products while their gradients have at most `most_sums` elements, and their matrices
  // `matrix_bytes`.
  EdgePasses(const Exprs& wanted, const ExprSet& given, int64_t most_sums, int64_t matrix_bytes);

  bool is_given(Expr x) const {
    return x->kind == Kind::Input || x->kind == Kind::Scalar || x->kind == Kind::Degree || given_.contains(x);
  }
  // Absent if `x` is computed in tiles.
  std::optional<Engine> library_engine(Expr x) const;
  // Whether its users must find it in memory.
  bool is_barrier(Expr x) const {
    return is_given(x) || x->reduces_rows() || library_engine(x) || cuts_.contains(x);
  }
  // The last pass that `x` has to wait for, or -1.
  int last_pass_for(Expr x) const;

  // They have no reads yet, and no stores on nodes.
  std::vector<Step> steps;

 private:
  // A task is what a pass computes: an aggregate, a total, or a value that it stores for each edge.
  void find_tasks(const Exprs& wanted);
  void cut_below_light_aggregates();
  void order_tasks();
  Step fill_pass(Expr first, const Exprs& ready) const;

  // What a task computes in tiles, and the barriers at which that ends.
  ExprSet body_of(Expr task) const;
  bool has_dots(Expr task) const;

  const ExprSet& given_;
  int64_t most_sums_;
  int64_t matrix_bytes_;
  ExprSet tasks_;
  ExprSet cuts_;  // the tasks on edges that other tasks read
  std::map<Expr, int> pass_of_;
};

}  // namespace tilewright::detail::message
