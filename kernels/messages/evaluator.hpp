// Traces a step's nodes in the tile language. A node becomes a tile of [rows, features], with this program's
// slice of the features, and with one row if all lanes have the same.
#pragma once

#include "kernels/edges/cells.hpp"
#include "kernels/messages/step.hpp"
#include "tilewright/detail/signature.hpp"

namespace tilewright::detail::message {

// Some rows of a tensor.
struct Site {
  Site(const Rows& rows, const tl::Tile<bool, 1>& present);

  Value number;
  Value mask;
  std::optional<Value> prefetched;
};

// After its engine's parameters, a step's kernel has a seed, the seed's offset, the states of unfinished
// aggregates, and one for each of these.
Exprs tensors_of(const Step& step);
std::vector<detail::ParameterType> parameters_of(const Step& step);

// The untyped helpers of the engines.
Value number_tile(DType type, double number);
// `tile` where the mask of its rows holds, and else `other`.
Value where_rows(Value mask, Value tile, double other, DType type);
// With axes of extent 1 after the rows, so that it broadcasts with features of that rank.
Value with_rank(Value tile, int features);
// [rows, features]
Shape with_rows(int64_t rows, Shape features);

// Whether `x` is an Outer whose sums are kept transposed, since it has too few rows for a wgmma.
bool is_transposed(Expr x);

// A copy goes on from what the original has evaluated, as the body of a loop does.
class Evaluator {
 public:
  Evaluator(const Step& step, int first_parameter, bool allows_tf32);

  const Step& step() const { return *step_; }
  DType real() const { return real_; }

  // The same on these nodes. If they `have_edges`, only edges use what is evaluated there.
  Evaluator on_nodes(Place end, const Site& nodes, bool have_edges) const;
  // The same on these edges, at each end that it is not on already.
  Evaluator on_edges(const EdgeTile& edges, const std::optional<Site>& in_chunk = {}) const;

  Value operator()(Expr x);
  void bind(Expr x, Value tile) { tiles_[x] = tile; }
  // Evaluates all that the roots need of that place or less.
  void hoist(const Exprs& roots, Place place);

  // Loads the edges' rows now, as far as registers allow, so that they are on their way together and do not
  // wait behind a dot.
  void start_loads();
  void prefetch(const EdgeTile& edges) const;

  void store(Expr x) { store(x, (*this)(x), step_->fills ? *in_chunk_ : site_of(x->place)); }
  void store(Expr x, Value tile, const Site& site) const;
  // `sums` plus the Linear `x`, or the Outer `x` of the present rows.
  Value add_product(Expr x, Value sums);

  // In the states, from `column` on, with the features of `model`.
  Value load_state(Expr model, int64_t column, const Site& site, double other) const;
  void store_state(Expr model, int64_t column, Value tile, const Site& site) const;

  const Site& site_of(Place place) const { return *sites_[static_cast<size_t>(place)]; }

 private:
  Value compute(Expr x);
  Value load(Expr x, const Access& access) const;
  Value share(Expr x);
  Value operand_of(Expr product, size_t n);
  bool is_loaded(Expr x) const { return access_of(x, step_->reads).has_value(); }
  // What it evaluates for each edge, down to the loads.
  ExprSet nodes_on_edges() const;
  Value parameter_of(Expr x, bool is_stored = false) const;
  // The offset of each of this program's features of `x` within a row.
  Value columns(Expr x, const Access& access) const;
  Value first_column(Expr x, const Access& access) const;
  Value pointers(Value view, Expr x, const Access& access, const Site& site) const;

  const Step* step_;
  int first_parameter_;
  bool allows_tf32_;
  DType real_;
  bool have_edges_ = false;
  std::array<std::optional<Site>, 4> sites_;  // by place
  std::optional<Site> in_chunk_;
  std::map<Expr, Value> tiles_;
};

}  // namespace tilewright::detail::message
