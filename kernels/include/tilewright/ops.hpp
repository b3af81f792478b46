// The bundled operators. docs/operators.md gives the rules that they share.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>

#include "tilewright/tensor.hpp"

namespace tilewright::ops {

// A scalar factor. An integer stays exact, even beyond 2^53.
class Number {
 public:
  template <std::integral T>
  Number(T value) : real_(static_cast<double>(value)), integer_(static_cast<int64_t>(value)) {}
  Number(double value) : real_(value) {}

  double real() const { return real_; }
  std::optional<int64_t> integer() const { return integer_; }

 private:
  double real_;
  std::optional<int64_t> integer_;
};

struct SpmmAtomicOptions {
  std::optional<Tensor> edge_weight = {};   // [edges], of x's type
  std::optional<int64_t> num_targets = {};  // defaults to the rows of `out`, else of x
  std::optional<Tensor> out = {};           // overwritten, and returned
  std::optional<Stream> stream = {};        // defaults to the default stream of x's device
};

// out[t] = the sum of w * x[s] over the edges (s, t). Row 0 of edge_index holds the sources, row 1 the
// targets.
Tensor spmm_atomic(const Tensor& edge_index, const Tensor& x, const SpmmAtomicOptions& options = {});

struct IndexAddOptions {
  Number alpha = 1;
  std::optional<Tensor> out = {};  // overwritten, and returned
  std::optional<Stream> stream = {};
};

struct IndexAddInPlaceOptions {
  Number alpha = 1;
  std::optional<Stream> stream = {};
};

// A copy of `input`, with alpha times slice i of `source` along `dim` added to slice index[i].
Tensor index_add(const Tensor& input, int dim, const Tensor& index, const Tensor& source,
                 const IndexAddOptions& options = {});

// The same, into `input` itself, which it returns.
Tensor index_add_(const Tensor& input, int dim, const Tensor& index, const Tensor& source,
                  const IndexAddInPlaceOptions& options = {});

struct CumsumOptions {
  bool exclusive = false;          // each sum then stops before its own element
  std::optional<Tensor> out = {};  // overwritten, and returned
  std::optional<Stream> stream = {};
};

// The running sums of a vector: i64 for integers and bools, else of its own type.
Tensor cumsum(const Tensor& input, const CumsumOptions& options = {});

struct SortOptions {
  bool descending = false;
  std::optional<int64_t> key_limit =
      {};  // integer keys lie from 0 up to this, which saves passes; it is checked
  std::optional<Stream> stream = {};
};

struct Sorted {
  Tensor values;
  Tensor indices;  // i64: values[n] is keys[indices[n]]
};

// Sorts a vector, and keeps equal keys in their order. NaN counts as the largest, and -0.0 as 0.0.
Sorted sort(const Tensor& keys, const SortOptions& options = {});

}  // namespace tilewright::ops
