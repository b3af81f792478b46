// A scheduled message as text.
#pragma once

#include "kernels/messages/step.hpp"

namespace tilewright::detail::message {

// `inputs` has the node of each argument, or null.
std::string print(const std::vector<Step>& steps, const Exprs& inputs, const Exprs& results);

}  // namespace tilewright::detail::message
