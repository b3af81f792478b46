// The checks of a message's arguments, and how they enter a call.
#pragma once

#include "kernels/messages/function.hpp"
#include "kernels/messages/pass.hpp"

namespace tilewright::detail::message {

// Before tracing: that the arguments from `first` on suit the lambda's parameters.
void check_parameters(const Call& call, const MessageSource& source, std::span<const Argument> arguments,
                      size_t first);

// All that a trace depends on, of the arguments of the lambda.
std::vector<int64_t> signature_of(const MessageSource& source, std::span<const Argument> arguments);

// After tracing: that each tensor has the type and the features of its input, and the rows of its place.
EdgeSet take_arguments(const Call& call, const ops::Edges& edges, const Exprs& inputs,
                       std::span<const Argument> arguments, const MessageOptions& options);

void bind_arguments(Execution& run, const Exprs& inputs, std::span<const Argument> arguments);

}  // namespace tilewright::detail::message
