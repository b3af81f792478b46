// Every function of the C interface returns null, or a message that says what failed.
#pragma once

#include <exception>
#include <string>

namespace bench {

// The message lives until this thread's next failure.
template <class Body>
const char* guarded(const Body& body) {
  thread_local std::string message;
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

}  // namespace bench
