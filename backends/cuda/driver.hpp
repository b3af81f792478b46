// The part of the CUDA driver's API that is used, declared here so that no toolkit is needed to build.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "backends/cuda/shared_library.hpp"

namespace tilewright::detail::cuda {

using Status = int;
using Handle = void*;  // a context, a module, a function, a stream, an event, a pool or a graph

// The values of the driver's enumerations.
inline constexpr Status kNotReady = 600;
inline constexpr int kMultiprocessorCount = 16;
inline constexpr int kComputeCapabilityMajor = 75;
inline constexpr int kComputeCapabilityMinor = 76;
inline constexpr int kMaxSharedMemoryPerBlockOptIn = 97;
inline constexpr int kMemoryPoolsSupported = 115;
inline constexpr int kMaxDynamicSharedBytes = 8;
inline constexpr int kPoolReleaseThreshold = 4;
inline constexpr unsigned kPortableAndMapped = 3;
inline constexpr int kCaptureModeRelaxed = 2;
inline constexpr int kCaptureActive = 1;
inline constexpr unsigned kEventWithoutTiming = 2;
inline constexpr unsigned kUserObjectNoDestructorSync = 1;
inline constexpr unsigned kUserObjectMove = 1;
inline constexpr int kL2Promotion128 = 2;

// CUmemPoolProps, for pinned memory on a device.
struct PoolProperties {
  int allocation_type = 1;
  int handle_types = 0;
  int location_type = 1;
  int device;
  uint64_t reserved[9] = {};
};

using Event = std::shared_ptr<void>;

// Device addresses are declared as pointers, which the calling convention passes alike.
struct Driver {
  SharedLibrary library{{"libcuda.so.1"}, "no GPU: the NVIDIA driver cannot be loaded"};

  Status (*init)(unsigned) = library["cuInit"];
  Status (*version)(int*) = library["cuDriverGetVersion"];
  Status (*error_string)(Status, const char**) = library["cuGetErrorString"];
  Status (*device_count)(int*) = library["cuDeviceGetCount"];
  Status (*device)(int*, int) = library["cuDeviceGet"];
  Status (*device_name)(char*, int, int) = library["cuDeviceGetName"];
  Status (*device_attribute)(int*, int, int) = library["cuDeviceGetAttribute"];

  Status (*retain_primary_context)(Handle*, int) = library["cuDevicePrimaryCtxRetain"];
  Status (*current_context)(Handle*) = library["cuCtxGetCurrent"];
  Status (*set_current_context)(Handle) = library["cuCtxSetCurrent"];
  Status (*synchronize_context)() = library["cuCtxSynchronize"];

  Status (*create_stream)(Handle*, unsigned) = library["cuStreamCreate"];
  Status (*destroy_stream)(Handle) = library["cuStreamDestroy_v2"];
  Status (*synchronize_stream)(Handle) = library["cuStreamSynchronize"];
  Status (*wait_for_event)(Handle, Handle, unsigned) = library["cuStreamWaitEvent"];

  Status (*capture_status)(Handle, int*) = library["cuStreamIsCapturing"];
  Status (*capture_info)(Handle, int*, uint64_t*, Handle*, const Handle**,
                         size_t*) = library["cuStreamGetCaptureInfo_v2"];
  Status (*exchange_capture_mode)(int*) = library["cuThreadExchangeStreamCaptureMode"];
  Status (*create_user_object)(Handle*, void*, void (*)(void*), unsigned,
                               unsigned) = library["cuUserObjectCreate"];
  Status (*release_user_object)(Handle, unsigned) = library["cuUserObjectRelease"];
  Status (*retain_user_object)(Handle, Handle, unsigned, unsigned) = library["cuGraphRetainUserObject"];

  Status (*create_event)(Handle*, unsigned) = library["cuEventCreate"];
  Status (*destroy_event)(Handle) = library["cuEventDestroy_v2"];
  Status (*record_event)(Handle, Handle) = library["cuEventRecord"];
  Status (*query_event)(Handle) = library["cuEventQuery"];
  Status (*elapsed_time)(float*, Handle, Handle) = library["cuEventElapsedTime"];

  Status (*create_pool)(Handle*, const PoolProperties*) = library["cuMemPoolCreate"];
  Status (*set_pool_attribute)(Handle, int, void*) = library["cuMemPoolSetAttribute"];
  Status (*allocate)(void**, size_t, Handle, Handle) = library["cuMemAllocFromPoolAsync"];
  Status (*free)(void*, Handle) = library["cuMemFreeAsync"];
  Status (*allocate_now)(void**, size_t) = library["cuMemAlloc_v2"];
  Status (*allocate_host)(void**, size_t, unsigned) = library["cuMemHostAlloc"];
  Status (*free_now)(void*) = library["cuMemFree_v2"];
  Status (*free_host)(void*) = library["cuMemFreeHost"];
  Status (*set_bytes)(void*, unsigned char, size_t, Handle) = library["cuMemsetD8Async"];
  Status (*upload)(void*, const void*, size_t, Handle) = library["cuMemcpyHtoDAsync_v2"];
  Status (*download)(void*, const void*, size_t, Handle) = library["cuMemcpyDtoHAsync_v2"];
  Status (*copy)(void*, const void*, size_t, Handle) = library["cuMemcpyDtoDAsync_v2"];

  Status (*load_module)(Handle*, const void*) = library["cuModuleLoadData"];
  Status (*module_function)(Handle*, Handle, const char*) = library["cuModuleGetFunction"];
  Status (*set_function_attribute)(Handle, int, int) = library["cuFuncSetAttribute"];
  Status (*launch)(Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle,
                   void**, void**) = library["cuLaunchKernel"];

  Status (*encode_tensor_map)(void*, int, uint32_t, uint64_t, const uint64_t*, const uint64_t*,
                              const uint32_t*, const uint32_t*, int, int, int,
                              int) = library["cuTensorMapEncodeTiled"];

  // Throws "`action`: the driver's words" unless `status` is success.
  void check(Status status, std::string_view action) const {
    if (status != 0) fail(ErrorKind::System, "{}: {}", action, explain(status));
  }

  std::string explain(Status status) const;

  // The default stream also counts while a stream that is ordered with it is being captured.
  bool is_capturing(Handle stream) const {
    int status = 0;
    return capture_status(stream, &status) != 0 || status != 0;
  }

  // In the current context.
  Event new_event(unsigned flags, std::string_view action) const;
};

// Loaded and initialised. Throws, with the cause, if there is no driver or no GPU.
const Driver& driver();

// Makes a context current for a scope.
class ContextScope {
 public:
  explicit ContextScope(Handle context) : context_(context) {
    api_.check(api_.current_context(&previous_), "cannot read the current CUDA context");
    if (previous_ != context) api_.check(api_.set_current_context(context), "cannot switch the CUDA context");
  }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

  ~ContextScope() {
    if (previous_ != context_) api_.set_current_context(previous_);
  }

 private:
  const Driver& api_ = driver();
  Handle context_;
  Handle previous_ = nullptr;
};

// For destructors. A failure means that the driver has shut down, or that the next call will report it.
template <class Action>
void release_in(Handle context, const Action& action) noexcept {
  try {
    const ContextScope scope(context);
    action();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

// Lets this thread set things up while a stream is being captured.
class RelaxedCapture {
 public:
  RelaxedCapture() { driver().exchange_capture_mode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { driver().exchange_capture_mode(&mode_); }

 private:
  int mode_ = kCaptureModeRelaxed;
};

}  // namespace tilewright::detail::cuda
