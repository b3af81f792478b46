// The one exception type that the library throws.
#pragma once

#include <stdexcept>
#include <string>

namespace tilewright {

enum class ErrorKind {
  Value,     // a wrong shape, size, device or option
  Type,      // a wrong element type
  Index,     // a failed tl::check, or an access outside a buffer
  File,      // a file that cannot be read, understood or written
  Kernel,    // a mistake in a kernel, found while tracing or compiling it
  System,    // a missing or failing compiler, driver or device
  Internal,  // a bug in Tilewright
};

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace tilewright
