#pragma once

#include <concepts>
#include <cstdint>
#include <optional>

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

}  // namespace tilewright::ops
