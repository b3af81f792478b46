#include "tilewright/shape.hpp"

#include <algorithm>

#include "tilewright/detail/format.hpp"

namespace tilewright {

void Shape::insert(int axis, int64_t value) {
  if (size_ == kMaxRank) detail::fail(ErrorKind::Value, "a shape has at most {} dimensions", kMaxRank);
  axis = from_front(axis, size_ + 1);
  for (int i = size_++; i > axis; --i) values_[i] = values_[i - 1];
  values_[axis] = value;
}

void Shape::erase(int axis) {
  for (int i = from_front(axis, size_) + 1; i < size_; ++i) values_[i - 1] = values_[i];
  values_[--size_] = 0;
}

int64_t Shape::product() const {
  int64_t result = 1;
  bool overflows = false;
  for (const int64_t size : *this) {
    if (size == 0) return 0;
    overflows |= __builtin_mul_overflow(result, size, &result);
  }
  if (overflows) detail::fail(ErrorKind::Value, "shape {} has more than 2^63 elements", *this);
  return result;
}

void Shape::fail_axis(int axis) const {
  detail::fail(ErrorKind::Index, "shape {} has no axis {}", *this, axis);
}

std::string to_string(const Shape& shape) { return "[" + detail::join(shape) + "]"; }

namespace detail {

void fail_zero_divisor() { fail(ErrorKind::Value, "cdiv: the divisor is 0"); }

Shape row_major_strides(const Shape& shape) {
  Shape strides = shape;
  uint64_t stride = 1;  // may wrap only where the array is empty, and its strides unused
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = static_cast<int64_t>(stride);
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

}  // namespace detail
}  // namespace tilewright
