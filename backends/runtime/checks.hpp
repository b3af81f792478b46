// The messages of tl::check. Generated code reports only a number and raw values, so no user's text is in it.
#pragma once

#include <span>

#include "dsl/ir/ir.hpp"

namespace tilewright::detail {

// Numbers the function's checks for the whole process, and returns the first number. They stay known after
// the kernel is gone, since a GPU may report later still.
int register_checks(const ir::Function& function);

// Each of `values` holds an element in its low bytes.
[[noreturn]] void throw_failed_check(int number, std::span<const uint64_t, kMaxCheckValues> values);

}  // namespace tilewright::detail
