// Where kernels run and tensors live, and the streams that order work there.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace tilewright {

namespace detail {
class Backend;
}

enum class DeviceKind { Cpu, Cuda, Interpreter };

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

 private:
  Stream(Device device, std::shared_ptr<void> handle) : device_(device), handle_(std::move(handle)) {}

  Device device_;
  std::shared_ptr<void> handle_;
  std::shared_ptr<Allocator> allocator_;
};

// The threads that a CPU launch may use. The default, restored by 0, is OpenMP's.
int get_num_threads();
void set_num_threads(int count);

}  // namespace tilewright
