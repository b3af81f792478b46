// Inputs for the tutorials, and the checking of their results.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>
#include <tilewright/tensor.hpp>
#include <vector>

namespace examples {

// The same on every run.
inline std::vector<float> normal_numbers(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<float> numbers(count);
  std::ranges::generate(numbers, [&] { return normal(random); });
  return numbers;
}

inline bool announce(const char* what, tilewright::Device device, bool right) {
  std::printf("%s on %s: %s\n", what, to_string(device).c_str(), right ? "right" : "WRONG");
  return right;
}

// Prints and returns whether no element is further than `tolerance` from the one expected.
template <class T>
bool verify(const char* what, const tilewright::Tensor& result, const std::vector<T>& expected,
            double tolerance = 0) {
  const auto is_close = [&](T a, T b) { return a == b || std::abs(a - b) <= tolerance; };
  return announce(what, result.device(), std::ranges::equal(result.to_vector<T>(), expected, is_close));
}

}  // namespace examples
