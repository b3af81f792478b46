#include "tilewright/tensor.hpp"

#include <cstring>

#include "backends/runtime/backend.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright {
namespace {

using detail::fail;

inline size_t dense_bytes(DType dtype, const Shape& shape) {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    fail(ErrorKind::Value, "Tensor: shape {} has a negative size", shape);
  }
  int64_t bytes = 0;
  if (__builtin_mul_overflow(shape.product(), size_of(dtype), &bytes)) {
    fail(ErrorKind::Value, "Tensor: {} of shape {} takes more than 2^63 bytes", dtype, shape);
  }
  return bytes;
}

std::shared_ptr<void> allocate(size_t bytes, const Stream& stream) {
  if (!stream.allocator()) {
    return {stream.device().backend().allocate(bytes, stream.handle()),
            [stream](void* data) { stream.device().backend().deallocate(data, stream.handle()); }};
  }
  void* data = stream.allocator()->allocate(bytes, stream);
  if (data == nullptr) fail(ErrorKind::System, "the stream's allocator gave no memory for {} bytes", bytes);
  return {data, [stream, bytes](void* used) { stream.allocator()->deallocate(used, bytes, stream); }};
}

// Packs the elements of `layout`, whose first lies at `from`, in row-major order.
std::byte* pack(const Tensor& layout, int dim, const std::byte* from, std::byte* to) {
  const int64_t width = size_of(layout.dtype());
  if (dim == layout.rank()) return std::copy_n(from, width, to);
  for (int64_t i = 0; i < layout.shape()[dim]; ++i) {
    to = pack(layout, dim + 1, from + i * layout.strides()[dim] * width, to);
  }
  return to;
}

}  // namespace

Tensor::Tensor(void* data, DType dtype, const Shape& shape, const Shape& strides, Device device,
               std::shared_ptr<void> owner)
    : data_(data),
      dtype_(dtype),
      device_(device),
      shape_(shape),
      strides_(strides),
      owner_(std::move(owner)) {}

Tensor Tensor::empty(DType dtype, const Shape& shape, const Stream& stream) {
  const size_t bytes = dense_bytes(dtype, shape);
  std::shared_ptr<void> memory = bytes > 0 ? allocate(bytes, stream) : nullptr;
  void* data = memory.get();
  return {data, dtype, shape, detail::row_major_strides(shape), stream.device(), std::move(memory)};
}

Tensor Allocator::allocate_result(DType dtype, const Shape& shape, const Stream& stream) {
  return Tensor::empty(dtype, shape, stream);
}

Tensor Tensor::result(DType dtype, const Shape& shape, const Stream& stream) {
  dense_bytes(dtype, shape);  // checks the shape
  return stream.allocator() ? stream.allocator()->allocate_result(dtype, shape, stream)
                            : empty(dtype, shape, stream);
}

Tensor Tensor::zeros(DType dtype, const Shape& shape, const Stream& stream) {
  Tensor tensor = empty(dtype, shape, stream);
  detail::clear(stream, tensor);
  return tensor;
}

Tensor Tensor::from_host(DType dtype, const void* values, size_t count, const Shape& shape,
                         const Stream& stream) {
  const size_t bytes = dense_bytes(dtype, shape);
  if (count * size_of(dtype) != bytes) {
    fail(ErrorKind::Value, "Tensor::from: shape {} holds {} elements, but {} were given", shape,
         shape.product(), count);
  }
  Tensor tensor = empty(dtype, shape, stream);
  if (bytes > 0) stream.device().backend().upload(tensor.data_, values, bytes, stream.handle());
  return tensor;
}

Tensor Tensor::wrap(void* data, DType dtype, const Shape& shape, const Shape& strides, Device device,
                    std::shared_ptr<void> owner) {
  if (shape.size() != strides.size()) {
    fail(ErrorKind::Value, "Tensor::wrap: shape {} and strides {} differ in rank", shape, strides);
  }
  if (dense_bytes(dtype, shape) > 0 && data == nullptr) {
    fail(ErrorKind::Value, "Tensor::wrap: the address is null, but shape {} is not empty", shape);
  }
  if (reinterpret_cast<uintptr_t>(data) % size_of(dtype) != 0) {
    fail(ErrorKind::Value, "Tensor::wrap: the address is not aligned to the {} bytes of {}", size_of(dtype),
         dtype);
  }
  return {data, dtype, shape, strides, device, std::move(owner)};
}

bool Tensor::is_contiguous() const {
  if (numel() == 0) return true;
  int64_t dense = 1;
  for (int dim = rank() - 1; dim >= 0; --dim) {
    if (shape_[dim] != 1 && strides_[dim] != dense) return false;
    dense *= shape_[dim];
  }
  return true;
}

Tensor Tensor::as_read_only() const {
  Tensor view = *this;
  view.is_read_only_ = true;
  return view;
}

Tensor Tensor::transpose(int dim0, int dim1) const {
  const int a = normalize(dim0, "transpose");
  const int b = normalize(dim1, "transpose");
  Tensor view = *this;
  std::swap(view.shape_[a], view.shape_[b]);
  std::swap(view.strides_[a], view.strides_[b]);
  return view;
}

Tensor Tensor::permute(const Shape& dims) const {
  Tensor view = *this;
  unsigned seen = 0;
  for (int to = 0; to < dims.size(); ++to) {
    const int from = normalize(dims[to], "permute");
    seen |= 1U << from;
    view.shape_[to] = shape_[from];
    view.strides_[to] = strides_[from];
  }
  if (dims.size() != rank() || std::popcount(seen) != rank()) {
    fail(ErrorKind::Value, "Tensor::permute: {} does not name each of {} dimensions once", dims, rank());
  }
  return view;
}

Tensor Tensor::slice(int dim, int64_t start, int64_t stop, int64_t step) const {
  const int axis = normalize(dim, "slice");
  if (step < 1) fail(ErrorKind::Value, "Tensor::slice: step is {}, but must be positive", step);
  if (start < 0 || start > stop || stop > shape_[axis]) {
    fail(ErrorKind::Index, "Tensor::slice: {} to {} is not within dimension {} of size {}", start, stop, axis,
         shape_[axis]);
  }
  Tensor view = *this;
  view.shape_[axis] = cdiv(stop - start, step);
  if (view.shape_[axis] > 1) view.strides_[axis] *= step;
  if (view.numel() > 0)
    view.data_ = static_cast<std::byte*>(data_) + start * strides_[axis] * size_of(dtype_);
  return view;
}

Tensor Tensor::select(int dim, int64_t index) const {
  const int axis = normalize(dim, "select");
  if (index < 0 || index >= shape_[axis]) {
    fail(ErrorKind::Index, "Tensor::select: index is {}, but dimension {} has size {}", index, axis,
         shape_[axis]);
  }
  Tensor view = slice(axis, index, index + 1);
  view.shape_.erase(axis);
  view.strides_.erase(axis);
  return view;
}

Tensor Tensor::expand(const Shape& shape) const {
  dense_bytes(dtype_, shape);
  Tensor view = *this;
  while (view.rank() < shape.size()) {
    view.shape_.insert(0, 1);
    view.strides_.insert(0, 0);
  }
  for (int dim = 0; dim < shape.size(); ++dim) {
    if (view.shape_[dim] != 1 || shape[dim] == 1) continue;
    view.shape_[dim] = shape[dim];
    view.strides_[dim] = 0;
  }
  if (view.shape_ != shape) fail(ErrorKind::Value, "Tensor::expand: {} does not expand to {}", shape_, shape);
  return view;
}

Tensor Tensor::reshape(const Shape& shape) const {
  if (dense_bytes(dtype_, shape) != dense_bytes(dtype_, shape_)) {
    fail(ErrorKind::Value, "Tensor::reshape: {} and {} differ in their number of elements", shape_, shape);
  }
  if (!is_contiguous()) {
    fail(ErrorKind::Value, "Tensor::reshape: shape {} with strides {} is not contiguous", shape_, strides_);
  }
  Tensor view = *this;
  view.shape_ = shape;
  view.strides_ = detail::row_major_strides(shape);
  return view;
}

Tensor Tensor::carve(int64_t offset, const Shape& shape) const {
  if (rank() != 1 || !is_contiguous()) {
    fail(ErrorKind::Value, "Tensor::carve: shape {} with strides {} is not a contiguous vector", shape_,
         strides_);
  }
  const size_t width = size_of(dtype_);
  if (offset < 0 || offset > shape_[0] || dense_bytes(dtype_, shape) > (shape_[0] - offset) * width) {
    fail(ErrorKind::Index, "Tensor::carve: shape {} from element {} does not fit in {} elements", shape,
         offset, shape_[0]);
  }
  Tensor view = *this;
  view.data_ = static_cast<std::byte*>(data_) + offset * width;
  view.shape_ = shape;
  view.strides_ = detail::row_major_strides(shape);
  return view;
}

Tensor Tensor::to(Device device) const {
  if (device == device_) return *this;
  if (device_.backend().uses_host_memory() && is_contiguous()) {
    return from_host(dtype_, data_, numel(), shape_, device);
  }
  if (!device.backend().uses_host_memory()) {
    const Tensor staged = empty(dtype_, shape_);
    copy_to_host(staged.data_);
    return staged.to(device);
  }
  Tensor copy = empty(dtype_, shape_, device);
  copy_to_host(copy.data_);
  return copy;
}

void Tensor::copy_to_host(void* destination, const std::optional<Stream>& after) const {
  if (after && after->device() != device_)
    fail(ErrorKind::Value, "Tensor::copy_to_host: the tensor is on {}, but the stream is on {}", device_,
         after->device());
  if (after && after->is_capturing())
    fail(ErrorKind::Value, "values cannot be copied to the host while the stream is being captured");
  after ? after->synchronize() : device_.synchronize();
  void* const stream = after ? after->handle() : nullptr;
  if (numel() == 0) return;
  detail::Backend& backend = device_.backend();
  if (is_contiguous()) return backend.download(destination, data_, dense_bytes(dtype_, shape_), stream);

  const auto* first = static_cast<const std::byte*>(data_);
  std::vector<std::byte> staged;
  if (!backend.uses_host_memory()) {
    const detail::ByteRange range = detail::byte_range(*this);
    const uintptr_t lead = reinterpret_cast<uintptr_t>(data_) - range.begin;
    staged.resize(range.end - range.begin);
    backend.download(staged.data(), first - lead, staged.size(), stream);
    first = staged.data() + lead;
  }
  pack(*this, 0, first, static_cast<std::byte*>(destination));
}

int Tensor::normalize(int64_t dim, const char* caller) const {
  if (dim < -rank() || dim >= rank()) {
    fail(ErrorKind::Index, "Tensor::{}: dim is {}, but the tensor has rank {}", caller, dim, rank());
  }
  return static_cast<int>(dim < 0 ? dim + rank() : dim);
}

void Tensor::expect_dtype(DType expected, const char* caller) const {
  if (expected != dtype_) {
    fail(ErrorKind::Type, "Tensor::{}: asked for {}, but the tensor holds {}", caller, expected, dtype_);
  }
}

void detail::clear(const Stream& stream, const Tensor& tensor) {
  const size_t bytes = dense_bytes(tensor.dtype(), tensor.shape());
  if (bytes > 0) stream.device().backend().zero(tensor.data(), bytes, stream.handle());
}

}  // namespace tilewright
