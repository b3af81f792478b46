// What a scheduled message consists of.
#pragma once

#include "kernels/messages/dataflow.hpp"

namespace tilewright::detail::message {

enum class Engine : uint8_t {
  Groups,  // the edges of one node after another: work_items.hpp
  Blocks,  // rows in blocks of one size, which suit a dot
  Gemm,    // one Linear or Outer, of operands in memory
  Copies,  // one Cat, likewise
};

// The features are cut into slices along their first axis that is longer than 1. Each program takes one, of
// those nodes that are `cut`, and the whole of the others.
struct Slicing {
  Shape shape_of(Expr x) const;

  int count = 1;
  ExprSet cut = {};
};

// One pass over the edges or the nodes. All between its reads and its stores stays in tiles.
struct Step {
  // What it computes on its rows.
  Exprs row_work() const;
  Exprs stores() const;

  Engine engine;
  Place rows;
  Place end = Place::Shared;  // by which the edges are grouped, if they are
  bool has_dots = false;
  ExprSet reads = {};
  Exprs aggregates = {};   // by `end`
  Exprs row_stores = {};   // a row for each of `rows`
  Exprs node_stores = {};  // a row for each node of `end`, once its aggregates are complete
  Exprs totals = {};       // over all of `rows`
  Slicing slicing = {};
  // For a stage of a pass whose products are not fused: the reads that have rows for one chunk of the edges
  // alone. If it `fills`, so have its stores.
  ExprSet chunked = {};
  bool fills = false;
};

bool is_edge_product(Expr x);
// The matrices of the products on edges among these nodes.
int64_t bytes_of_matrices(const ExprSet& nodes);

// Where a view's elements lie in each row of a tensor.
struct Access {
  Expr tensor;
  Shape strides;
  int64_t offset = 0;
};

// Absent unless `x` is read, or is a strided view of what is.
std::optional<Access> access_of(Expr x, const ExprSet& reads);

// The first axis that is longer than 1, or the rank.
int leading_axis(const Shape& shape);

// The most slices that its operations allow, while each has `narrowest` elements.
Slicing slice_features(const Step& step, int narrowest);

// Of the widest tile for one row, with each axis padded to a power of two.
int64_t widest_row(const Step& step);
int64_t padded_width(const Shape& shape);

// What a Gemm or Copies reads for an operand, which is a strided view of that.
Expr stored_form(Expr operand);

}  // namespace tilewright::detail::message
