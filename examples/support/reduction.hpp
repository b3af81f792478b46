// What each tw::ops::Reduce means, in f64.
#pragma once

#include <algorithm>
#include <functional>
#include <numeric>
#include <tilewright/tilewright.hpp>

namespace examples {

inline double reduction(tilewright::ops::Reduce reduce, const std::vector<double>& terms) {
  using enum tilewright::ops::Reduce;
  if (reduce == Mul) return std::accumulate(terms.begin(), terms.end(), 1.0, std::multiplies{});
  if (terms.empty()) return 0;
  if (reduce == Min) return std::ranges::min(terms);
  if (reduce == Max) return std::ranges::max(terms);
  const double sum = std::accumulate(terms.begin(), terms.end(), 0.0);
  return reduce == Mean ? sum / static_cast<double>(terms.size()) : sum;
}

// The derivative of their reduction by each of the terms. For a product, none may be 0.
inline std::vector<double> derivatives(tilewright::ops::Reduce reduce, const std::vector<double>& terms) {
  using enum tilewright::ops::Reduce;
  const double result = reduction(reduce, terms);
  const auto ties = static_cast<double>(std::ranges::count(terms, result));
  std::vector<double> slopes(terms.size());
  std::ranges::transform(terms, slopes.begin(), [&](double term) {
    if (reduce == Sum) return 1.0;
    if (reduce == Mean) return 1 / static_cast<double>(terms.size());
    if (reduce == Mul) return result / term;
    return term == result ? 1 / ties : 0.0;  // equal extremes share it
  });
  return slopes;
}

}  // namespace examples
