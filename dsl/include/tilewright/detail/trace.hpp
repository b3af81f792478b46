// The untyped core under the language's templates. Each function adds to the kernel that this thread is
// tracing, converting and broadcasting its operands, and throws with the user's file and line on a mistake.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <source_location>
#include <string_view>
#include <vector>

#include "tilewright/detail/op.hpp"
#include "tilewright/detail/word.hpp"
#include "tilewright/shape.hpp"

namespace tilewright::detail {

using Location = std::source_location;

// A node of the IR, by number. The trace's number tells a value that has escaped from another kernel.
struct Value {
  uint32_t trace = 0;
  uint32_t node = 0;
};

using Values = std::vector<Value>;
// The user's function in a reduction or a scan. It gets the fields of two states, as scalars.
using Combine = std::function<Values(const Values& earlier, const Values& later)>;

enum class MemoryOrder : uint8_t { Relaxed, Acquire, Release, AcquireRelease };

inline constexpr int kMaxTileRank = 4;
inline constexpr int kMaxMessageValues = 6;

// The type in which a dot adds up.
constexpr DType product_type(DType operands) {
  return operands == DType::I8 ? DType::I32 : operands == DType::F64 ? DType::F64 : DType::F32;
}

namespace trace {

// Parameters, by their position in the kernel's signature.
Value parameter(int position);
Word constexpr_value(int position);
bool is_present(int position);
int view_rank(int position);
Value view_size(Value data, int dim, Location where);
Value view_stride(Value data, int dim, Location where);
Value view_at(Value data, const Values& indices);
// `ends` are further limits of the last dimensions.
Value view_contains(Value data, const Values& indices, const Values& ends);
// The indices of the tile of `shape` that starts at `corner`, and spans the last dimensions.
Values view_tile_indices(Value data, const Values& corner, const Shape& shape, Location where);
Value list_size(int position, Location where);
// The data of a View.
Value list_entry(int position, Value index);

Value constant(DType type, Word word, Location where);
// A literal that meets a tile of `type`. An integer must keep its value.
Value literal(DType own, Word word, DType type, Location where);
Value program_id(int64_t axis, Location where);
Value num_programs(int64_t axis, Location where);
Value arange(int64_t start, int64_t end, Location where);

Value expand_dims(Value tile, int64_t axis, Location where);
Value broadcast_to(Value tile, const Shape& shape, Location where);
Shape shape_of(Value tile, Location where);
// One extent may be -1.
Value reshape(Value tile, Shape shape, Location where);
Value permute(Value tile, const Shape& axes, Location where);
Value flip(Value tile, int64_t axis, Location where);
Value slice(Value tile, int64_t axis, int64_t start, int64_t stop, int64_t step, Location where);
Value select(Value tile, int64_t axis, Value index, Location where);
Value gather(Value tile, Value index, int64_t axis, Location where);
// These two convert their operands to `type`.
Value cat(DType type, Value first, Value second, int64_t axis, Location where);
Value join(DType type, Value first, Value second, Location where);
Value interleave(DType type, Value first, Value second, Location where);
std::array<Value, 2> split(Value tile, Location where);

// `type` is what the operands are converted to, which for Op::Cast is the result.
Value map(Op op, DType type, std::initializer_list<Value> operands, Location where);
// Computes it once, so that all its uses see the same bits.
Value keep(Value tile, Location where);
Value bitcast(Value tile, DType type, Location where);
Value multiple_of(Value tile, int64_t divisor, Location where);
Value offset(Value pointer, Value elements, bool backwards, Location where);

// Without an axis, these go along all of them.
Value reduce(Op op, DType type, Value tile, std::optional<int64_t> axis, Location where);
Values reduce(const Values& state, std::optional<int64_t> axis, const Combine& combine, Location where);
Value histogram(Value tile, int64_t bins, Value mask, std::optional<int64_t> axis, Location where);
// The first position of the minimum or the maximum.
Value find_extreme(Op op, DType type, Value tile, int64_t axis, Location where);
Value scan(Op op, DType type, Value tile, int64_t axis, bool reverse, Location where);
Values scan(const Values& state, int64_t axis, const Combine& combine, bool reverse, Location where);
Value sort(Value tile, int64_t axis, bool descending, Location where);

Value dot(Value a, Value b, Value accumulator, bool allows_tf32, Location where);

enum class Distribution : uint8_t { Bits, Uniform, Normal };
std::array<Value, 4> random(Distribution distribution, Value seed, Value offset, Location where);

Value load(Value pointer, Value mask, Value other, Location where, std::optional<DType> as = {});
void prefetch(Value pointer, int64_t count, Location where);
void store(Value pointer, Value value, Value mask, Location where);
Value atomic(Op op, Value pointer, Value value, Value mask, MemoryOrder order, Location where);
Value compare_and_swap(Value pointer, Value expected, Value value, Value mask, MemoryOrder order,
                       Location where);
Value scratch(DType type, int64_t count, Location where);

// Refuses this trace, in the user's words.
[[noreturn]] void refuse(std::string_view text, Location where);

void report_as(std::string_view subject, Location where);
enum class Report : uint8_t { Check, Assert, Print };
void report(Report kind, Value condition, std::string_view text, const Values& values, Location where);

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
void continue_loop(Location where);
void return_from_program(Location where);

}  // namespace trace
}  // namespace tilewright::detail
