// Where kernels run and tensors live, and the streams that order work there.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace tilewright {

namespace detail {
class Backend;

// How a launch on a GPU treats failed checks.
enum class OnFailure : uint8_t {
  Raise,  // it throws that of an earlier launch, and does not run
  Defer,  // it runs whatever came before, since it is part of a call that has already looked
  Trap,   // likewise, and a failure of its own stops the GPU
};

}  // namespace detail

enum class DeviceKind { Cpu, Cuda, Interpreter };

// All are 0 where the device is no GPU.
struct DeviceProperties {
  int architecture = 0;  // 90 for sm_90
  int multiprocessors = 0;
  int64_t shared_memory = 0;  // the bytes that one program may use
};

class Device {
 public:
  static Device cpu();
  static Device interpreter();
  // Throws, with the cause, if there is no such GPU.
  static Device cuda(int index = 0);
  // "cpu", "interp", "cuda" or "cuda:N".
  static Device parse(std::string_view name);
  // The first GPU if one is usable, else the CPU.
  static Device best();
  // 0 without a driver or a GPU, and without NVRTC unless kernels are compiled ahead of time.
  static int cuda_count();

  explicit Device(detail::Backend& backend) : backend_(&backend) {}

  DeviceKind kind() const;
  int index() const;
  // The hardware, for people: "NVIDIA H100 80GB HBM3".
  std::string description() const;
  const DeviceProperties& properties() const;
  // Waits for all work on the device, then throws if a tl::check failed there.
  void synchronize() const;

  detail::Backend& backend() const { return *backend_; }

  friend bool operator==(Device, Device) = default;

 private:
  detail::Backend* backend_;
};

// The name that Device::parse reads.
std::string to_string(Device device);

class Shape;
class Stream;
class Tensor;
enum class DType : uint8_t;

// A source of device memory, in place of the library's own. Any thread may call it.
class Allocator {
 public:
  virtual ~Allocator() = default;

  // For work on `stream` from now on, aligned to 16 bytes. It throws if it has none. `bytes` is never 0.
  virtual void* allocate(size_t bytes, const Stream& stream) = 0;
  // Work that is already on `stream` may still use the memory.
  virtual void deallocate(void* data, size_t bytes, const Stream& stream) noexcept = 0;
  // Serves Tensor::result. A framework may hand out a contiguous array of its own here.
  virtual Tensor allocate_result(DType dtype, const Shape& shape, const Stream& stream);
};

// A queue of work on one device. The CPU and the interpreter finish each launch before it returns.
class Stream {
 public:
  // A device stands for its default stream.
  Stream(Device device) : device_(device) {}

  // A new stream. It runs beside other streams, and in order with the default one.
  static Stream create(Device device);
  // The caller's own CUstream or cudaStream_t, which must outlive this and every tensor allocated on it.
  static Stream wrap(Device device, void* handle);

  // The same queue. Tensors made on it, and so the operators' results and workspace, come from `allocator`.
  Stream with_allocator(std::shared_ptr<Allocator> allocator) const;

  Device device() const { return device_; }
  void* handle() const { return handle_.get(); }
  // Null for the library's own.
  const std::shared_ptr<Allocator>& allocator() const { return allocator_; }
  // Whether its work is being recorded in a CUDA graph, and does not run.
  bool is_capturing() const;
  // Waits for the work on this stream, then throws if a tl::check failed on the device.
  void synchronize() const;

  Stream with(detail::OnFailure policy) const;
  detail::OnFailure on_failure() const { return on_failure_; }

 private:
  Stream(Device device, std::shared_ptr<void> handle) : device_(device), handle_(std::move(handle)) {}

  Device device_;
  std::shared_ptr<void> handle_;
  std::shared_ptr<Allocator> allocator_;
  detail::OnFailure on_failure_ = detail::OnFailure::Raise;
};

namespace detail {

// Throws if a check is known to have failed on the device, and says that `call` did not run. It does not wait
// for work that has not failed.
void raise_earlier_failure(const Stream& stream, std::string_view call);
// The same, once the stream has finished.
void await_earlier_failure(const Stream& stream, std::string_view call);

// Keeps memory that was allocated on one stream until the work of other streams is done with it, and until
// the CUDA graphs that read it are destroyed.
class UseTracker {
 public:
  // Null for a device that finishes each launch at once.
  static std::shared_ptr<UseTracker> create(const Stream& home, const std::shared_ptr<const void>& memory);

  virtual ~UseTracker() = default;

  // Says that the work which is on the stream so far reads the memory.
  virtual void record_use(const Stream& stream) noexcept = 0;
  // Keeps further memory, from any stream, for as long.
  virtual void add(std::shared_ptr<const void> memory) = 0;
};

}  // namespace detail

// The threads that a CPU launch may use. The default, restored by 0, is OpenMP's.
int get_num_threads();
void set_num_threads(int count);

}  // namespace tilewright
