#include "tilewright/half.hpp"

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

}  // namespace tilewright
