// Random inputs, which are the same on every run.
#pragma once

#include <random>
#include <tilewright/tilewright.hpp>

namespace examples {

using Random = std::mt19937_64;

// A CPU tensor of f32, from `low` up to `high`.
inline tilewright::Tensor uniform(const tilewright::Shape& shape, float low, float high, Random& random) {
  std::uniform_real_distribution<float> draw(low, high);
  std::vector<float> values(shape.product());
  for (float& value : values) value = draw(random);
  return tilewright::Tensor::from(values, shape);
}

// A CPU tensor of f32 near 1 and -1, so that a long product neither vanishes nor overflows. They have so few
// bits that the product of two is exact, and so f32 and f64 agree on which products tie.
inline tilewright::Tensor factors(const tilewright::Shape& shape, Random& random) {
  std::uniform_int_distribution<int> steps(192, 320);
  std::vector<float> values(shape.product());
  for (float& value : values) {
    value = static_cast<float>(steps(random)) / 256;
    if (random() % 2 == 0) value = -value;
  }
  return tilewright::Tensor::from(values, shape);
}

}  // namespace examples
