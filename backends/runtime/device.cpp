#include "tilewright/device.hpp"

#include <charconv>

#include "backends/runtime/backend.hpp"
#include "backends/runtime/messages.hpp"
#include "backends/runtime/system.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright {

Device Device::cpu() { return Device(detail::cpu_backend()); }
Device Device::interpreter() { return Device(detail::interpreter_backend()); }
Device Device::cuda(int index) { return Device(detail::cuda_backend(index)); }
int Device::cuda_count() { return detail::cuda_device_count(); }

Device Device::best() {
  try {
    if (cuda_count() > 0) return cuda();
  } catch (const Error& error) {
    detail::warn(detail::format("the GPU is not used: {}", error.what()));
  }
  return cpu();
}

Device Device::parse(std::string_view name) {
  if (name == "cpu") return cpu();
  if (name == "interp") return interpreter();
  if (name == "cuda") return cuda();
  if (constexpr std::string_view kPrefix = "cuda:"; name.starts_with(kPrefix)) {
    const char* last = name.data() + name.size();
    int index = 0;
    const auto [stop, error] = std::from_chars(name.data() + kPrefix.size(), last, index);
    if (error == std::errc{} && stop == last && index >= 0) return cuda(index);
  }
  detail::fail(ErrorKind::Value, "unknown device '{}': expected cpu, cuda, cuda:N or interp", name);
}

DeviceKind Device::kind() const { return backend_->kind(); }
int Device::index() const { return backend_->index(); }
std::string Device::description() const { return backend_->description(); }
const DeviceProperties& Device::properties() const { return backend_->properties(); }
void Device::synchronize() const { backend_->synchronize(); }

std::string to_string(Device device) {
  if (device.kind() == DeviceKind::Cuda) return detail::format("cuda:{}", device.index());
  return device.kind() == DeviceKind::Cpu ? "cpu" : "interp";
}

Stream Stream::create(Device device) { return {device, device.backend().create_stream()}; }

Stream Stream::wrap(Device device, void* handle) {
  if (handle != nullptr && device.kind() != DeviceKind::Cuda) {
    detail::fail(ErrorKind::Value, "Stream::wrap: {} has no streams of its own, so the handle must be null",
                 device);
  }
  return {device, std::shared_ptr<void>(std::shared_ptr<void>(), handle)};
}

Stream Stream::with_allocator(std::shared_ptr<Allocator> allocator) const {
  Stream same = *this;
  same.allocator_ = std::move(allocator);
  return same;
}

Stream Stream::with(detail::OnFailure policy) const {
  Stream same = *this;
  same.on_failure_ = policy;
  return same;
}

bool Stream::is_capturing() const { return device_.backend().is_capturing(handle()); }
void Stream::synchronize() const { device_.backend().synchronize_stream(handle()); }

void detail::raise_earlier_failure(const Stream& stream, std::string_view call) {
  blame_earlier_call(call, [&] { stream.device().backend().poll(stream.handle()); });
}

void detail::await_earlier_failure(const Stream& stream, std::string_view call) {
  blame_earlier_call(call, [&] { stream.synchronize(); });
}

std::shared_ptr<detail::UseTracker> detail::UseTracker::create(const Stream& home,
                                                               const std::shared_ptr<const void>& memory) {
  return home.device().backend().track_uses(home, memory);
}

}  // namespace tilewright
