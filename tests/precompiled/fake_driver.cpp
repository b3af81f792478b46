#include "fake_driver.hpp"

#include <elf.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "backends/cuda/prelude/abi.hpp"

FakeDriver& fake_driver() {
  static FakeDriver state;
  return state;
}

void FakeDriver::destroy_graphs() {
  for (const auto& destroy : std::exchange(user_objects, {})) destroy();
  ++capture_id;
}

namespace {

constexpr int kInvalidValue = 1;
constexpr int kOutOfMemory = 2;
constexpr int kNotReady = 600;
constexpr int kNotSupported = 801;

struct Gpu {
  int major;
  int minor;
  int shared_bytes;
  bool has_pools;
};

// The address of each serves as its context.
std::array<Gpu, 3> gpus{{{9, 0, 227 << 10, true}, {8, 6, 99 << 10, true}, {8, 0, 163 << 10, false}}};
thread_local Gpu* current = nullptr;

bool is_captured(void* stream) { return stream != nullptr && stream == fake_driver().capturing; }

int give(const char* function, void** result, size_t bytes = 1) {
  if (fake_driver().failing == function) return kOutOfMemory;
  fake_driver().held.insert(*result = std::calloc(bytes, 1));
  return 0;
}

int take_back(void* own) {
  if (fake_driver().held.erase(own) == 0) std::abort();
  std::free(own);
  return 0;
}

template <class T>
int answer(T* result, T value) {
  *result = value;
  return 0;
}

int copy(void* to, const void* from, size_t bytes) {
  std::memcpy(to, from, bytes);
  return 0;
}

void* something() { return &fake_driver(); }

}  // namespace

void* current_context() { return current; }

// Each leaves out the last parameters, if it has no use for them.
extern "C" {

int cuInit() { return 0; }
int cuDriverGetVersion(int* version) { return answer(version, fake_driver().version); }
int cuGetErrorString(int /*status*/, const char** words) { return answer(words, "out of memory"); }
int cuDeviceGetCount(int* count) { return answer<int>(count, gpus.size()); }
int cuDeviceGet(int* device, int index) { return answer(device, index); }
int cuDeviceGetName(char* name) { return copy(name, "Fake", 5); }

int cuDeviceGetAttribute(int* value, int which, int device) {
  const Gpu& gpu = gpus.at(device);
  switch (which) {
    case 16: return answer(value, 100);
    case 75: return answer(value, gpu.major);
    case 76: return answer(value, gpu.minor);
    case 97: return answer(value, gpu.shared_bytes);
    case 115: return answer(value, gpu.has_pools ? 1 : 0);
    default: return kInvalidValue;
  }
}

int cuDevicePrimaryCtxRetain(Gpu** context, int device) {
  fake_driver().opened.insert(device);
  return answer(context, &gpus.at(device));
}

int cuCtxGetCurrent(Gpu** context) { return answer(context, current); }
int cuCtxSetCurrent(Gpu* context) { return answer(&current, context); }
int cuCtxSynchronize() { return 0; }

int cuStreamCreate(void** stream) { return give(__func__, stream); }
int cuStreamDestroy_v2(void* stream) { return take_back(stream); }
int cuStreamSynchronize() { return 0; }
int cuStreamWaitEvent() { return 0; }

int cuStreamIsCapturing(void* stream, int* status) { return answer(status, is_captured(stream) ? 1 : 0); }
int cuThreadExchangeStreamCaptureMode() { return 0; }
int cuGraphRetainUserObject() { return 0; }
int cuUserObjectRelease() { return 0; }

int cuStreamGetCaptureInfo_v2(void* stream, int* status, uint64_t* id, void** graph) {
  *id = fake_driver().capture_id;
  *graph = something();
  return cuStreamIsCapturing(stream, status);
}

int cuUserObjectCreate(void** object, void* payload, void (*destroy)(void*)) {
  fake_driver().user_objects.emplace_back([=] { destroy(payload); });
  return answer(object, something());
}

// An event holds the stream on which it was recorded.
int cuEventCreate(void** event) { return give(__func__, event, sizeof(void*)); }
int cuEventDestroy_v2(void* event) { return take_back(event); }
int cuEventRecord(void** event, void* stream) { return answer(event, stream); }
int cuEventQuery(void** event) { return *event != nullptr && *event == fake_driver().busy ? kNotReady : 0; }
int cuEventElapsedTime(float* milliseconds) { return answer(milliseconds, 1.0F); }

int cuMemPoolCreate(void** pool) { return current->has_pools ? answer(pool, something()) : kNotSupported; }
int cuMemPoolSetAttribute() { return 0; }
int cuMemAllocFromPoolAsync(void** data, size_t bytes) { return give(__func__, data, bytes); }
int cuMemAlloc_v2(void** data, size_t bytes) { return give(__func__, data, bytes); }
int cuMemHostAlloc(void** data, size_t bytes) { return give(__func__, data, bytes); }
int cuMemFreeAsync(void* data) { return take_back(data); }
int cuMemFree_v2(void* data) { return take_back(data); }
int cuMemFreeHost(void* data) { return take_back(data); }
int cuMemsetD8Async() { return 0; }
int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes) { return copy(to, from, bytes); }
int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes) { return copy(to, from, bytes); }
int cuMemcpyDtoDAsync_v2(void* to, const void* from, size_t bytes) { return copy(to, from, bytes); }

// A cubin's flags hold its architecture, in the second byte from version 8 of its ABI on.
int cuModuleLoadData(void** module, const Elf64_Ehdr* cubin) {
  if (fake_driver().failing == __func__ || std::memcmp(cubin->e_ident, ELFMAG, SELFMAG) != 0)
    return kOutOfMemory;
  fake_driver().architectures.push_back(
      static_cast<int>(cubin->e_flags >> (cubin->e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff));
  return answer(module, something());
}

int cuModuleGetFunction(void** function) { return answer(function, something()); }
int cuTensorMapEncodeTiled() { return 0; }

int cuFuncSetAttribute(void* /*function*/, int /*which*/, int shared_bytes) {
  return shared_bytes <= current->shared_bytes ? 0 : kInvalidValue;
}

int cuLaunchKernel(void* /*function*/, int /*x*/, int /*y*/, int /*z*/, int /*threads_x*/, int /*threads_y*/,
                   int /*threads_z*/, int /*shared_bytes*/, void* /*stream*/, void** parameters) {
  if (fake_driver().failing == __func__) return kOutOfMemory;
  ++fake_driver().launches;
  if (const std::optional<int> count = std::exchange(fake_driver().fails_check_after, std::nullopt)) {
    const auto& launch = *static_cast<tw::gpu_abi::Launch*>(parameters[*count]);
    launch.reports->failure.number = launch.first_message;
    launch.reports->state = tw::gpu_abi::Reports::kReady;
  }
  return 0;
}

}  // extern "C"
