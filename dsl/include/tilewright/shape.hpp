// A short list of sizes or strides, held inline.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstdint>
#include <iterator>
#include <string>
#include <vector>

namespace tilewright {

inline constexpr int kMaxRank = 8;

namespace detail {

// An integer, or what acts as one: a plain enum, or a tl::Constexpr of either.
template <class T>
concept IntegerLike = std::convertible_to<T, int64_t> && requires(T value) { value % 2; };

}  // namespace detail

class Shape {
 public:
  Shape() = default;

  // `{rows, cols}`, in any mix of integer types.
  template <std::integral... Sizes>
    requires(sizeof...(Sizes) >= 1 && sizeof...(Sizes) <= kMaxRank)
  Shape(Sizes... sizes) : values_{static_cast<int64_t>(sizes)...}, size_(sizeof...(Sizes)) {}

  template <std::ranges::range Sizes>
    requires std::integral<std::ranges::range_value_t<Sizes>>
  Shape(const Sizes& sizes) {
    for (const auto size : sizes) push_back(static_cast<int64_t>(size));
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  // A negative axis counts from the end.
  int64_t operator[](int axis) const { return values_[from_front(axis, size_)]; }
  int64_t& operator[](int axis) { return values_[from_front(axis, size_)]; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + size_; }

  // These throw beyond kMaxRank entries.
  void push_back(int64_t value) { insert(size_, value); }
  void insert(int axis, int64_t value);
  void erase(int axis);

  // Throws if the product does not fit in 64 bits.
  int64_t product() const;

  friend bool operator==(const Shape&, const Shape&) = default;

 private:
  int from_front(int axis, int places) const {
    if (axis < -places || axis >= places) fail_axis(axis);
    return axis < 0 ? axis + places : axis;
  }
  [[noreturn]] void fail_axis(int axis) const;

  std::array<int64_t, kMaxRank> values_{};  // zero beyond size_
  int size_ = 0;
};

// "[2, 3]"
std::string to_string(const Shape& shape);

namespace detail {

[[noreturn]] void fail_zero_divisor();

constexpr int64_t next_power_of_two(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value)));
}

// The strides, in elements, of a dense row-major array.
Shape row_major_strides(const Shape& shape);

}  // namespace detail

// The quotient rounded towards positive infinity, for any signs.
template <detail::IntegerLike A, detail::IntegerLike B>
constexpr int64_t cdiv(A dividend, B divisor) {
  const auto a = static_cast<int64_t>(dividend);
  const auto b = static_cast<int64_t>(divisor);
  if (b == 0) detail::fail_zero_divisor();
  return a / b + (a % b != 0 && (a < 0) == (b < 0) ? 1 : 0);
}

}  // namespace tilewright
