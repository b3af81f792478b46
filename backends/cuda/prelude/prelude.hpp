// All that generated CUDA code includes. It is plain C++ over the functions of ptx.hpp.
#pragma once

// Each builds on those before it.
#include "backends/cuda/prelude/ptx.hpp"
//
#include "backends/codegen/scalar_prelude.hpp"
#include "backends/cuda/prelude/abi.hpp"

// A loop over registers. It must unroll, or they would become an array in memory.
// NOLINTNEXTLINE(bugprone-macro-parentheses): `index` is a name.
#define TW_EACH_BY(index, count, step) TW_UNROLL for (int index = 0; index < (count); index += (step))
#define TW_EACH(index, count) TW_EACH_BY(index, count, 1)

#include "backends/cuda/prelude/memory.hpp"
//
#include "backends/cuda/prelude/atomics.hpp"
#include "backends/cuda/prelude/collectives.hpp"

namespace tw {

using gpu_abi::Launch;
using gpu_abi::Reports;
using gpu_abi::TensorMap;

TW_INLINE int32_t program_id(const Launch& launch, int axis) {
  return block_index(axis) + (axis == 0 ? 0 : launch.first_program[axis]);
}

// The reciprocal flushes to zero, so it is scaled into the normal range.
TW_INLINE float sigmoid(float x) { return 0.25F * reciprocal(fma(exp(-x), 0.25F, 0.25F)); }
TW_INLINE double sigmoid(double x) { return 1 / (1 + exp(-x)); }

// With a correctly rounded reciprocal, one correction gives the correctly rounded quotient, as long as
// nothing comes near the ends of the range (Brisebarre, Muller and Raina, 2004). A negative divisor would
// give 0 the wrong sign.
class SharedDivisor {
 public:
  TW_INLINE SharedDivisor& operator=(float value) {
    value_ = value;
    reciprocal_ = 1 / value;
    return *this;
  }

  TW_INLINE bool is_safe_for(float x) const {
    const bool is_tiny = from_bits<uint32_t>(x) * 2 - 1 < (127U - 80) << 24;  // but not 0
    return (value_ >= 0x1p-40F) & (value_ <= 0x1p40F) & (absolute(x) < 0x1p80F) & !is_tiny;
  }

  TW_INLINE float divide(float x) const {
    const float estimate = x * reciprocal_;
    return fma(-fma(value_, estimate, -x), reciprocal_, estimate);
  }

 private:
  float value_;
  float reciprocal_;
};

TW_COLD float divide_apart(float a, float b) { return a / b; }

template <class... Values>
TW_INLINE void write_message(volatile gpu_abi::Message& message, int number, Values... values) {
  message.number = number;
  [[maybe_unused]] int n = 0;
  ((message.values[n++] = raw(values)), ...);
}

template <class... Values>
TW_COLD void report(Reports* reports, bool traps, int number, Values... values) {
  const volatile uint32_t& state = reports->state;
  // The read is cheaper than the atomic, which every bad lane would try.
  if (state == Reports::kNone &&
      compare_and_swap(&reports->state, Reports::kNone, Reports::kBeingWritten) == Reports::kNone) {
    write_message(reports->failure, number, values...);
    publish_to_host(&reports->state, Reports::kReady);
  }
  // The writer traps too, and its read returns only once the host has the message.
  if (traps && state != Reports::kBeingWritten) trap();
}

template <class... Values>
TW_COLD void print(Reports* reports, int number, Values... values) {
  const uint64_t line = atomic_add(&reports->printed, uint64_t(1));
  if (line < Reports::kLines) write_message(reports->lines[line], number, values...);
}

}  // namespace tw
