// The least that a GPU launch can cost: cuLaunchKernel on an empty kernel, straight through the driver.
#pragma once

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace bench {

class BareLaunch {
 public:
  // Makes the device's primary context current. The driver and the module stay loaded until exit.
  BareLaunch(int device_index, void* stream) : driver_(dlopen("libcuda.so.1", RTLD_NOW)), stream_(stream) {
    if (driver_ == nullptr) throw std::runtime_error(dlerror());
    int device = 0;
    void* context = nullptr;
    void* module = nullptr;
    call("cuInit", 0U);
    call("cuDeviceGet", &device, device_index);
    call("cuDevicePrimaryCtxRetain", &context, device);
    call("cuCtxSetCurrent", context);
    call("cuModuleLoadData", &module, kPtx);
    call("cuModuleGetFunction", &function_, module, "nothing");
    launch_ = find<LaunchKernel>("cuLaunchKernel");
  }

  void operator()(void* in, void* out, int64_t count) const {
    std::array<void*, 3> arguments{static_cast<void*>(&in), static_cast<void*>(&out), &count};
    check(launch_(function_, 1, 1, 1, 128, 1, 1, 0, stream_, arguments.data(), nullptr), "cuLaunchKernel");
  }

 private:
  // The function, the grid, the block, bytes of shared memory, the stream, the arguments, and extras.
  using LaunchKernel = int(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
                           void**, void**);

  static constexpr const char* kPtx = R"(
.version 7.0
.target sm_75
.address_size 64
.visible .entry nothing(.param .u64 in_, .param .u64 out_, .param .u64 count_) { ret; }
)";

  static void check(int status, const char* name) {
    if (status != 0) throw std::runtime_error(std::string(name) + " returned " + std::to_string(status));
  }

  template <class Function>
  Function* find(const char* name) const {
    void* symbol = dlsym(driver_, name);
    if (symbol == nullptr) throw std::runtime_error(std::string("the CUDA driver lacks ") + name);
    return reinterpret_cast<Function*>(symbol);
  }

  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    check(find<int(Arguments...)>(name)(arguments...), name);
  }

  void* driver_;
  void* stream_;
  void* function_ = nullptr;
  LaunchKernel* launch_ = nullptr;
};

}  // namespace bench
