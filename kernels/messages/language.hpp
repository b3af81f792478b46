// The front end: messages.hpp's functions check their operands, and add to the dataflow that is being traced.
#pragma once

#include "kernels/messages/dataflow.hpp"

namespace tilewright::detail::message {

// While it lives, this thread traces into `flow`.
class Tracing {
 public:
  explicit Tracing(Dataflow& flow);
  Tracing(const Tracing&) = delete;
  Tracing& operator=(const Tracing&) = delete;
  ~Tracing();

  // Also notes `where`, for the nodes and errors that follow.
  static Tracing& current(Location where);

  Value value_of(Expr x) const { return {serial_, static_cast<uint32_t>(x->id)}; }
  Expr node_of(Value value) const;
  Expr node_of(const Operand& operand) const;
  // Each dropout draws from a stream of its own.
  Expr draw(Place place, const Shape& shape);

  Dataflow& flow;

 private:
  uint32_t serial_;
  int64_t streams_ = 0;
  Tracing* outer_;
};

}  // namespace tilewright::detail::message
