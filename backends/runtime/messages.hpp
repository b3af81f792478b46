// What checks and prints say. Generated code reports only a number and raw values, so no user's text is in
// it.
#pragma once

#include <span>

#include "dsl/ir/ir.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail {

// Each holds an element in its low bytes.
using ShownValues = std::array<uint64_t, ir::kMaxShownValues>;

// Numbers the function's messages for the whole process, and returns the first number. They stay known after
// the kernel is gone, since a GPU may report later still.
int register_messages(const ir::Function& function);

[[noreturn]] void throw_failed_check(int number, const ShownValues& values);
void print_message(int number, const ShownValues& values);

// Calls `look`, before `call` has done anything. A failed check that it finds is an earlier call's.
template <class Look>
void blame_earlier_call(std::string_view call, const Look& look) {
  try {
    look();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Index) throw;
    fail(ErrorKind::Index, "{} did not run, because an earlier call failed: {}", call, error.what());
  }
}

}  // namespace tilewright::detail
