// The structures of DLPack 1, by the names in its specification. nanobind declares the first three.
#pragma once

#include <nanobind/ndarray.h>

#include "tilewright/dlpack.hpp"

namespace tilewright::python::dlpack {

using DLTensor = nanobind::dlpack::dltensor;
using DLDataType = nanobind::dlpack::dtype;
using DLDevice = nanobind::dlpack::device;
using enum tilewright::detail::DLDeviceType;

struct DLPackVersion {
  uint32_t major = tilewright::detail::kDlpackMajorVersion;
  uint32_t minor = 0;
};

struct DLManagedTensorVersioned {
  DLPackVersion version = {};
  void* manager_ctx = nullptr;
  void (*deleter)(DLManagedTensorVersioned*) = nullptr;
  uint64_t flags = 0;
  DLTensor dl_tensor = {};
};

struct DLPackExchangeAPIHeader {
  DLPackVersion version;
  const DLPackExchangeAPIHeader* prev_api;
};

// What the capsule `__dlpack_c_exchange_api__` points at. Each function returns 0, or else has failed.
struct DLPackExchangeAPI {
  using SetError = void (*)(void* error_ctx, const char* kind, const char* message);

  DLPackExchangeAPIHeader header;
  // This one needs no GIL.
  int (*managed_tensor_allocator)(DLTensor* prototype, DLManagedTensorVersioned** out, void* error_ctx,
                                  SetError);
  int (*managed_tensor_from_py_object_no_sync)(PyObject*, DLManagedTensorVersioned** out);
  int (*managed_tensor_to_py_object_no_sync)(DLManagedTensorVersioned*, PyObject** out);
  int (*dltensor_from_py_object_no_sync)(PyObject*, DLTensor* out);
  int (*current_work_stream)(int32_t device_type, int32_t device_id, void** out);
};

constexpr DLDataType element_of(DType type) {
  return {tilewright::detail::dlpack_code(type), static_cast<uint8_t>(8 * size_of(type)), 1};
}

constexpr std::optional<DType> type_of(DLDataType element) {
  for (int n = static_cast<int>(DType::F64); n >= 0; --n) {
    if (element_of(static_cast<DType>(n)) == element) return static_cast<DType>(n);
  }
  return std::nullopt;
}

inline DLDevice place_of(Device device) {
  return {tilewright::detail::dlpack_device_type(device), device.index()};
}

}  // namespace tilewright::python::dlpack
