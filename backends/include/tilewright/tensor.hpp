// A strided array on a device. Copies of a Tensor, and its views, share their elements.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "tilewright/device.hpp"
#include "tilewright/dtype.hpp"
#include "tilewright/shape.hpp"

namespace tilewright {

class Tensor {
 public:
  // New, contiguous tensors. Memory is taken and given back in the order of `stream`.
  static Tensor empty(DType dtype, const Shape& shape, const Stream& stream = Device::cpu());
  static Tensor zeros(DType dtype, const Shape& shape, const Stream& stream = Device::cpu());
  // Like `empty`, but tells the stream's Allocator that this one goes back to the caller.
  static Tensor result(DType dtype, const Shape& shape, const Stream& stream);

  template <Element T>
  static Tensor empty(const Shape& shape, const Stream& stream = Device::cpu()) {
    return empty(dtype_of<T>, shape, stream);
  }

  template <Element T>
  static Tensor zeros(const Shape& shape, const Stream& stream = Device::cpu()) {
    return zeros(dtype_of<T>, shape, stream);
  }

  // Copies `values`, given in row-major order.
  template <Element T>
  static Tensor from(const std::vector<T>& values, const Shape& shape, const Stream& stream = Device::cpu()) {
    if constexpr (std::same_as<T, bool>) {
      const std::vector<uint8_t> bytes(values.begin(), values.end());
      return from_host(DType::Bool, bytes.data(), bytes.size(), shape, stream);
    } else {
      return from_host(dtype_of<T>, values.data(), values.size(), shape, stream);
    }
  }

  // The caller's own memory, without a copy. Strides count elements. `owner` is held while the tensor or
  // a view of it lives.
  static Tensor wrap(void* data, DType dtype, const Shape& shape, const Shape& strides, Device device,
                     std::shared_ptr<void> owner = nullptr);

  // The same as a vector, which `reshape` turns into any shape. Constant elements make it read-only.
  template <class T, size_t Extent>
    requires Element<std::remove_const_t<T>>
  static Tensor wrap(std::span<T, Extent> elements, Device device = Device::cpu()) {
    return wrap(elements.data(), static_cast<int64_t>(elements.size()), device);
  }

  template <class T>
    requires Element<std::remove_const_t<T>>
  static Tensor wrap(T* data, int64_t length, Device device) {
    Tensor vector = wrap(const_cast<std::remove_const_t<T>*>(data), dtype_of<T>, {length}, {1}, device);
    vector.is_read_only_ = std::is_const_v<T>;
    return vector;
  }

  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  int rank() const { return shape_.size(); }
  const Shape& shape() const { return shape_; }
  const Shape& strides() const { return strides_; }
  // Here and below, a negative `dim` counts from the end.
  int64_t size(int dim) const { return shape_[normalize(dim, "size")]; }
  int64_t stride(int dim) const { return strides_[normalize(dim, "stride")]; }
  int64_t numel() const { return shape_.product(); }
  bool is_contiguous() const;
  // Launches and operators refuse to write a read-only tensor. Its views are read-only too.
  bool is_read_only() const { return is_read_only_; }

  // The address of the first element, on the tensor's device.
  void* data() const { return data_; }

  template <Element T>
  T* data() const {
    expect_dtype(dtype_of<T>, "data");
    return static_cast<T*>(data_);
  }

  // Views.
  Tensor as_read_only() const;
  Tensor transpose(int dim0, int dim1) const;
  Tensor permute(const Shape& dims) const;
  Tensor slice(int dim, int64_t start, int64_t stop, int64_t step = 1) const;
  Tensor select(int dim, int64_t index) const;
  // Repeats dimensions of size 1, with a stride of 0.
  Tensor expand(const Shape& shape) const;
  // Needs a contiguous tensor.
  Tensor reshape(const Shape& shape) const;
  // A contiguous tensor of `shape` within this vector, from element `offset`: many tensors from one
  // allocation.
  Tensor carve(int64_t offset, const Shape& shape) const;

  // This tensor if it is on `device`, else a contiguous copy there.
  Tensor to(Device device) const;

  // The elements in row-major order. This waits for the work on `after`, or else for all on the device.
  template <Element T>
  std::vector<T> to_vector(const std::optional<Stream>& after = {}) const {
    expect_dtype(dtype_of<T>, "to_vector");
    std::vector<std::conditional_t<std::same_as<T, bool>, uint8_t, T>> values(numel());
    copy_to_host(values.data(), after);
    if constexpr (std::same_as<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

  // The same, into host memory.
  void copy_to_host(void* destination, const std::optional<Stream>& after = {}) const;

 private:
  Tensor(void* data, DType dtype, const Shape& shape, const Shape& strides, Device device,
         std::shared_ptr<void> owner);

  static Tensor from_host(DType dtype, const void* values, size_t count, const Shape& shape,
                          const Stream& stream);
  int normalize(int64_t dim, const char* caller) const;
  void expect_dtype(DType expected, const char* caller) const;

  void* data_;
  DType dtype_;
  bool is_read_only_ = false;
  Device device_;
  Shape shape_;
  Shape strides_;
  std::shared_ptr<void> owner_;
};

namespace detail {

// The addresses from a tensor's lowest byte to just past its highest.
struct ByteRange {
  uintptr_t begin;
  uintptr_t end;

  bool overlaps(const ByteRange& other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }
};

// For a loop that knows its tensors' rank and element width.
inline ByteRange byte_range(const Tensor& tensor, int rank, int64_t width) {
  const auto first = reinterpret_cast<uintptr_t>(tensor.data());
  ByteRange range{first, first + width};
  for (int dim = 0; dim < rank; ++dim) {
    if (tensor.shape()[dim] == 0) return {first, first};
    const int64_t reach = (tensor.shape()[dim] - 1) * tensor.strides()[dim] * width;
    range.begin += std::min<int64_t>(reach, 0);
    range.end += std::max<int64_t>(reach, 0);
  }
  return range;
}

inline ByteRange byte_range(const Tensor& tensor) {
  return byte_range(tensor, tensor.rank(), size_of(tensor.dtype()));
}

// Sets the bytes of a contiguous tensor to 0.
void clear(const Stream& stream, const Tensor& tensor);

}  // namespace detail
}  // namespace tilewright
