// Tensors from and to DLPack, without a copy. These are templates over the structures of the caller's own
// dlpack.h, so any version of it will do.
#pragma once

#include "tilewright/error.hpp"
#include "tilewright/tensor.hpp"

namespace tilewright {
namespace detail {

// The values of DLDataTypeCode and of DLDeviceType.
constexpr uint8_t dlpack_code(DType type) {
  return type == DType::Bool       ? 6
         : type == DType::BF16     ? 4
         : is_floating(type)       ? 2
         : is_signed_integer(type) ? 0
                                   : 1;
}
inline int32_t dlpack_device_type(Device device) { return device.kind() == DeviceKind::Cuda ? 2 : 1; }

// This is DLPACK_FLAG_BITMASK_READ_ONLY.
inline constexpr uint64_t kDlpackReadOnly = 1;

// The fields of a DLTensor.
struct ForeignArray {
  void* data;
  uint64_t byte_offset;
  std::array<int, 3> element;  // code, bits and lanes
  std::array<int, 2> device;   // type and index
  int rank;
  const int64_t* shape;
  const int64_t* strides;
};

Tensor wrap_foreign(const ForeignArray& array, std::shared_ptr<void> owner);
void expect_dlpack_version(uint32_t major);

}  // namespace detail

// A view of a DLTensor. `owner` is held while the tensor or a view of it lives.
template <class Array>
  requires requires(Array array) { array.byte_offset; }
Tensor from_dlpack(const Array& array, std::shared_ptr<void> owner = nullptr) {
  const detail::ForeignArray foreign = {
      .data = array.data,
      .byte_offset = array.byte_offset,
      .element = {array.dtype.code, array.dtype.bits, array.dtype.lanes},
      .device = {static_cast<int>(array.device.device_type), array.device.device_id},
      .rank = array.ndim,
      .shape = array.shape,
      .strides = array.strides};
  return detail::wrap_foreign(foreign, std::move(owner));
}

// Takes over a DLManagedTensor or a DLManagedTensorVersioned. Its deleter is called once, also if this
// throws. The read-only flag makes the tensor read-only.
template <class Managed>
Tensor from_dlpack(Managed* managed) {
  if (managed == nullptr) throw Error(ErrorKind::Value, "from_dlpack: the pointer is null");
  std::shared_ptr<void> owner(managed, [](Managed* own) {
    if (own->deleter != nullptr) own->deleter(own);
  });
  if constexpr (requires { managed->version; }) {
    detail::expect_dlpack_version(managed->version.major);
    if ((managed->flags & detail::kDlpackReadOnly) != 0)
      return from_dlpack(managed->dl_tensor, std::move(owner)).as_read_only();
  }
  return from_dlpack(managed->dl_tensor, std::move(owner));
}

// A new one of either, which keeps the elements alive until its deleter is called. Only the versioned
// structure has a flag for a read-only tensor.
template <class Managed>
Managed* to_dlpack(const Tensor& tensor) {
  struct Shared {
    Tensor tensor;
    Managed managed = {};
  };
  auto* const shared = new Shared{tensor};
  Managed& managed = shared->managed;
  if constexpr (requires { managed.version; }) {
    managed.version = {1, 0};
    managed.flags = tensor.is_read_only() ? detail::kDlpackReadOnly : 0;
  }
  managed.manager_ctx = shared;
  managed.deleter = [](Managed* own) { delete static_cast<Shared*>(own->manager_ctx); };

  auto& array = managed.dl_tensor;
  array.data = tensor.data();
  array.device = {
      static_cast<decltype(array.device.device_type)>(detail::dlpack_device_type(tensor.device())),
      tensor.device().index()};
  array.ndim = tensor.rank();
  array.dtype = {detail::dlpack_code(tensor.dtype()), static_cast<uint8_t>(8 * size_of(tensor.dtype())), 1};
  array.shape = const_cast<int64_t*>(shared->tensor.shape().begin());
  array.strides = const_cast<int64_t*>(shared->tensor.strides().begin());
  return &managed;
}

}  // namespace tilewright
