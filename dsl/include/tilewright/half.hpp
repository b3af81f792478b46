// The 16-bit floating types on the host. They only store: arithmetic goes through float.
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

}  // namespace tilewright
