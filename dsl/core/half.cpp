#include "tilewright/half.hpp"

#include <algorithm>
#include <cmath>

namespace tilewright {
namespace {

// Shifts right, rounding to nearest with ties to even.
uint32_t round_off(uint32_t bits, int dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1)) >> dropped;
}

constexpr uint32_t kF16Rebias = (127 - 15) << 23;

}  // namespace

f16::f16(float value) : bits(std::signbit(value) ? 0x8000 : 0) {
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) {
    bits |= 0x7e00;
  } else if (magnitude >= 65520.0F) {
    bits |= 0x7c00;
  } else if (magnitude < 0x1p-14F) {
    bits |= static_cast<uint16_t>(std::nearbyint(magnitude * 0x1p24F));
  } else {
    bits |= round_off(std::bit_cast<uint32_t>(magnitude) - kF16Rebias, 13);
  }
}

f16::operator float() const {
  const uint32_t body = bits & 0x7fffU;
  float magnitude = static_cast<float>(body) * 0x1p-24F;
  if (body >= 0x7c00) {
    magnitude = std::bit_cast<float>((body << 13) | 0x7f800000U);
  } else if (body >= 0x0400) {
    magnitude = std::bit_cast<float>((body << 13) + kF16Rebias);
  }
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

bf16::bf16(float value) : bits(std::isnan(value) ? 0x7fc0 : round_off(std::bit_cast<uint32_t>(value), 16)) {}

template <int FractionBits>
Float8<FractionBits>::Float8(float value) : bits(std::signbit(value) ? 0x80 : 0) {
  constexpr int kBias = (64 >> FractionBits) - 1;
  const float magnitude = std::min(std::fabs(value), FractionBits == 3 ? 448.0F : 57344.0F);
  if (std::isnan(value)) {
    bits |= 0x7f;
  } else if (magnitude < std::ldexp(1.0F, 1 - kBias)) {
    bits |= static_cast<uint8_t>(std::nearbyint(std::ldexp(magnitude, kBias - 1 + FractionBits)));
  } else {
    bits |= round_off(std::bit_cast<uint32_t>(magnitude) - ((127 - kBias) << 23), 23 - FractionBits);
  }
}

// In the high bits of an f16, e5m2 is itself, and e4m3 a 256th of itself.
template <int FractionBits>
Float8<FractionBits>::operator float() const {
  const bool is_nan = (bits & 0x7f) == 0x7f;
  const auto half =
      static_cast<uint16_t>((bits & 0x80) << 8 | (is_nan ? 0x7e00 : (bits & 0x7f) << (10 - FractionBits)));
  return std::bit_cast<f16>(half) * (FractionBits == 3 ? 256.0F : 1.0F);
}

template struct Float8<2>;
template struct Float8<3>;

}  // namespace tilewright
