// Tensors from and to DLPack, without a copy. These are templates over the structures of the caller's own
// dlpack.h, so any version of it will do.
#pragma once

#include "tilewright/error.hpp"
#include "tilewright/tensor.hpp"

namespace tilewright {
namespace detail {

// These have the names and the values of DLPack's specification.
enum DLDeviceType : int32_t { kDLCPU = 1, kDLCUDA = 2, kDLCUDAHost = 3, kDLCUDAManaged = 13 };
enum DLDataTypeCode : uint8_t {
  kDLInt = 0,
  kDLUInt = 1,
  kDLFloat = 2,
  kDLBfloat = 4,
  kDLBool = 6,
  kDLFloat8_e4m3fn = 10,
  kDLFloat8_e5m2 = 12
};

// The caller's dlpack.h has these two as the macros DLPACK_MAJOR_VERSION and DLPACK_FLAG_BITMASK_READ_ONLY.
inline constexpr uint32_t kDlpackMajorVersion = 1;
inline constexpr uint64_t kDlpackFlagBitmaskReadOnly = 1;

constexpr DLDataTypeCode dlpack_code(DType type) {
  return type == DType::Bool       ? kDLBool
         : type == DType::BF16     ? kDLBfloat
         : type == DType::F8E4M3   ? kDLFloat8_e4m3fn
         : type == DType::F8E5M2   ? kDLFloat8_e5m2
         : is_floating(type)       ? kDLFloat
         : is_signed_integer(type) ? kDLInt
                                   : kDLUInt;
}
inline DLDeviceType dlpack_device_type(Device device) {
  return device.kind() == DeviceKind::Cuda ? kDLCUDA : kDLCPU;
}

// The fields of a DLTensor.
struct ForeignArray {
  void* data;
  uint64_t byte_offset;
  std::array<int, 3> dtype;   // code, bits and lanes
  std::array<int, 2> device;  // type and index
  int ndim;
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
      .dtype = {array.dtype.code, array.dtype.bits, array.dtype.lanes},
      .device = {static_cast<int>(array.device.device_type), array.device.device_id},
      .ndim = array.ndim,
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
    if ((managed->flags & detail::kDlpackFlagBitmaskReadOnly) != 0)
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
    managed.version = {detail::kDlpackMajorVersion, 0};
    managed.flags = tensor.is_read_only() ? detail::kDlpackFlagBitmaskReadOnly : 0;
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
