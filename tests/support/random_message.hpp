// A seeded random message, of all operations of the language. Its values stay of the order of 1.
#pragma once

#include "tilewright/message_kernel.hpp"

namespace tilewright::testing {

struct RandomMessage {
  explicit RandomMessage(unsigned seed);

  detail::message::MessageSource source;
  std::vector<Shape> features;  // of each parameter
};

}  // namespace tilewright::testing
