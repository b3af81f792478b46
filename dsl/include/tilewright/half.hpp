// The floating types of 16 and 8 bits on the host. They only store: arithmetic goes through float.
#pragma once

#include <bit>
#include <cstdint>

namespace tilewright {

// IEEE binary16. Construction rounds to nearest, ties to even.
struct f16 {
  f16() = default;
  explicit f16(float value);
  operator float() const;

  uint16_t bits = 0;
};

// bfloat16: the upper half of a float. Construction rounds to nearest, ties to even.
struct bf16 {
  bf16() = default;
  explicit bf16(float value);
  operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits = 0;
};

// The 8-bit floats of the OCP specification. Construction rounds to nearest, ties to even, and what is too
// large becomes the largest finite value: 448 for e4m3, which has no infinities, and 57,344 for e5m2.
template <int FractionBits>
struct Float8 {
  Float8() = default;
  explicit Float8(float value);
  operator float() const;

  uint8_t bits = 0;
};

using f8e4m3 = Float8<3>;
using f8e5m2 = Float8<2>;

}  // namespace tilewright
