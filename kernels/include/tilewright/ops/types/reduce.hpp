// How the rows of a group become one.
#pragma once

#include <cstdint>
#include <string_view>

namespace tilewright::ops {

enum class Reduce : uint8_t { Sum, Mean, Min, Max, Mul };

// "sum", "mean", "min", "max" or "mul".
std::string_view to_string(Reduce reduce);
Reduce parse_reduce(std::string_view name);

}  // namespace tilewright::ops
