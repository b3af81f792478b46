// What the runtime asks of a back end. There is one Backend object for each device, and it is never
// destroyed.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tilewright/device.hpp"

namespace tilewright::detail {

class Executable;
struct Specialization;

class Backend {
 public:
  Backend(DeviceKind kind, int index, const DeviceProperties& properties = {}, bool is_shape_generic = false)
      : kind_(kind), index_(index), properties_(properties), is_shape_generic_(is_shape_generic) {}
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  DeviceKind kind() const { return kind_; }
  int index() const { return index_; }
  const DeviceProperties& properties() const { return properties_; }
  virtual std::string description() const = 0;

  // Memory and streams. The defaults suit a device that works in host memory and finishes each launch at
  // once. `stream` is a Stream's handle, and `bytes` is never 0.
  virtual bool uses_host_memory() const { return true; }
  virtual void* allocate(size_t bytes, void* stream);
  virtual void deallocate(void* data, void* stream) noexcept;
  virtual void zero(void* data, size_t bytes, void* stream);
  virtual void upload(void* to, const void* from, size_t bytes, void* stream);
  virtual void download(void* to, const void* from, size_t bytes, void* stream);
  virtual void copy(void* to, const void* from, size_t bytes, void* stream);
  // Calls `use` with a copy of `words` that the work which it puts on the stream can read. It does not wait.
  virtual void with_table(std::span<const int64_t> words, void* /*stream*/,
                          const std::function<void(const int64_t*)>& use) {
    use(words.data());
  }
  virtual std::shared_ptr<void> create_stream() { return nullptr; }
  virtual void synchronize_stream(void* /*stream*/) {}
  virtual void synchronize() {}
  // Throws if a check is known to have failed, and waits only then.
  virtual void poll(void* /*stream*/) {}
  virtual std::shared_ptr<UseTracker> track_uses(const Stream& /*home*/,
                                                 const std::shared_ptr<const void>& /*memory*/) {
    return nullptr;
  }
  // Whether work on the stream is being recorded, and does not run.
  virtual bool is_capturing(void* /*stream*/) const { return false; }
  // Waits for whatever a compile has left running, which would distort a time.
  virtual void await_compiles() {}
  // How long the device takes over what `work` puts on the stream.
  virtual double seconds_for(const std::function<void()>& work, void* stream);

  // Whether compiled code gains from knowing the alignment of its arguments.
  virtual bool uses_alignment() const { return false; }
  virtual std::unique_ptr<Executable> compile(const Specialization& kernel) = 0;

  // The targets for which the program has kernels that were compiled ahead of time, and that this device
  // runs.
  virtual std::vector<std::string> precompiled_targets() const { return {}; }
  // Whether it was made so, or one of those targets has the operators' shape-generic kernels.
  bool is_shape_generic() const;
  // Gives the code that was compiled ahead of time for exactly this kernel, or null.
  virtual std::unique_ptr<Executable> find_precompiled(const Specialization& kernel);
  // Whether it only stands in for a device, to learn what to compile ahead of time.
  virtual bool is_recording() const { return false; }

 private:
  DeviceKind kind_;
  int index_;
  DeviceProperties properties_;
  mutable std::atomic<bool> is_shape_generic_;
  mutable std::atomic<int> libraries_seen_ = 0;  // of those with shape-generic kernels, which dlopen may add
};

// Defined by the back ends.
Backend& cpu_backend();
Backend& interpreter_backend();
Backend& cuda_backend(int index);
int cuda_device_count();

}  // namespace tilewright::detail
