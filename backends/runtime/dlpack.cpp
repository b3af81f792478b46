#include "tilewright/dlpack.hpp"

#include "tilewright/detail/format.hpp"

namespace tilewright::detail {
namespace {

DType element_type(std::array<int, 3> element) {
  for (int n = 0; n <= static_cast<int>(DType::F64); ++n) {
    const auto type = static_cast<DType>(n);
    if (element == std::array<int, 3>{dlpack_code(type), 8 * size_of(type), 1}) return type;
  }
  fail(ErrorKind::Type, "from_dlpack: no element type has code {}, {} bits and {} lanes", element[0],
       element[1], element[2]);
}

Device device_of(int type, int index) {
  if (type == kDLCPU || type == kDLCUDAHost) return Device::cpu();
  if (type == kDLCUDA || type == kDLCUDAManaged) return Device::cuda(index);
  fail(ErrorKind::Value, "from_dlpack: device type {} is neither the CPU nor a CUDA GPU", type);
}

}  // namespace

Tensor wrap_foreign(const ForeignArray& array, std::shared_ptr<void> owner) {
  if (array.ndim < 0 || array.ndim > kMaxRank)
    fail(ErrorKind::Value, "from_dlpack: the rank is {}, but must be from 0 to {}", array.ndim, kMaxRank);
  const Shape shape(std::span(array.shape, array.ndim));
  return Tensor::wrap(
      static_cast<std::byte*>(array.data) + array.byte_offset, element_type(array.dtype), shape,
      array.strides != nullptr ? Shape(std::span(array.strides, array.ndim)) : row_major_strides(shape),
      device_of(array.device[0], array.device[1]), std::move(owner));
}

void expect_dlpack_version(uint32_t major) {
  if (major != kDlpackMajorVersion)
    fail(ErrorKind::Value, "from_dlpack: the tensor is of DLPack {}, but only 1 is known", major);
}

}  // namespace tilewright::detail
