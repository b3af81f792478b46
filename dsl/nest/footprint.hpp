// The memory that one load of a nest reads, as a matrix whose rows are contiguous. Loads that differ only by
// a transposition have one footprint, and an element that is unpacked into several counts once.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail::nest {

struct Footprint {
  Shape extents;
  Expr load;                // in a nest of those extents; it gives 0 where it is masked off
  std::vector<Expr> point;  // the row and the column that each position of the original nest reads
};

std::optional<Footprint> footprint_of(Builder& builder, Expr load, const Shape& extents);

// What a load that varies along at most one axis reads, wherever that lies, as a matrix of one row.
std::optional<Footprint> line_of(Builder& builder, Expr load, const Shape& extents);

}  // namespace tilewright::detail::nest
