#include "backends/cuda/driver.hpp"

namespace tilewright::detail::cuda {

std::string Driver::explain(Status status) const {
  const char* words = nullptr;
  error_string(status, &words);
  return format("{} (CUDA error {})", words != nullptr ? words : "unknown error", status);
}

Event Driver::new_event(unsigned flags, std::string_view action) const {
  Handle event = nullptr;
  check(create_event(&event, flags), action);
  return {event, destroy_event};
}

const Driver& driver() {
  static const Driver instance = [] {
    const Driver loaded;
    loaded.check(loaded.init(0), "no GPU: the NVIDIA driver does not start");
    return loaded;
  }();
  return instance;
}

}  // namespace tilewright::detail::cuda
