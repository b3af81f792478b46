// The untyped core under the language's templates. Each function adds to the kernel that this thread is
// tracing, converting and broadcasting its operands, and throws with the user's file and line on a mistake.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <source_location>
#include <string_view>

#include "tilewright/lang/op.hpp"
#include "tilewright/lang/word.hpp"
#include "tilewright/shape.hpp"

namespace tilewright::detail {

using Location = std::source_location;

// A node of the IR, by number. The trace's number tells a value that has escaped from another kernel.
struct Value {
  uint32_t trace = 0;
  uint32_t node = 0;
};

enum class MemoryOrder : uint8_t { Relaxed, Acquire, Release, AcquireRelease };

inline constexpr int kMaxTileRank = 3;
inline constexpr int kMaxCheckValues = 6;

namespace trace {

// Parameters, by their position in the kernel's signature.
Value parameter(int position);
Word constexpr_value(int position);
int view_rank(int position);
Value view_size(Value data, int dim, Location where);
Value view_stride(Value data, int dim, Location where);
Value view_at(Value data, std::initializer_list<Value> indices);

Value constant(DType type, Word word, Location where);
// A literal that meets a tile of `type`. An integer must keep its value.
Value literal(DType own, Word word, DType type, Location where);
Value program_id(int64_t axis, Location where);
Value num_programs(int64_t axis, Location where);
Value arange(int64_t start, int64_t end, Location where);

Value expand_dims(Value tile, int64_t axis, Location where);
Value broadcast_to(Value tile, const Shape& shape, Location where);
Shape shape_of(Value tile, Location where);

// `type` is what the operands are converted to, which for Op::Cast is the result.
Value map(Op op, DType type, std::initializer_list<Value> operands, Location where);
Value offset(Value pointer, Value elements, bool backwards, Location where);
// Without an axis, along all of them.
Value reduce(Op op, DType type, Value tile, std::optional<int64_t> axis, Location where);

Value load(Value pointer, Value mask, Value other, Location where);
void store(Value pointer, Value value, Value mask, Location where);
Value atomic_add(Value pointer, Value value, Value mask, MemoryOrder order, Location where);
void check(Value condition, std::string_view message, std::initializer_list<Value> values, Location where);

Value declare(Value initial, DType type, Location where);
Value read(Value variable, Location where);
void write(Value variable, Value value, Location where);

// Each begin_ opens a region, which end_region closes.
Value begin_for(Value start, Value end, Value step, Location where);
void begin_loop(Location where);
Value begin_if(Value condition, Location where);
void begin_else(Value branch, Location where);
void end_region();
// Notes a loop that the C++ code left early, which fails the trace.
void abandon_region(Location where) noexcept;
void break_loop(Location where);
void return_from_program(Location where);

}  // namespace trace
}  // namespace tilewright::detail
