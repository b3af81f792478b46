// The text of the nest IR, as TILEWRIGHT_DUMP writes it.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail::nest {

// The index along each axis of a nest has one of these names.
inline constexpr std::string_view kAxisNames = "ijlmp";

// Within a statement, `%n` names a value that is loaded or used twice. `vn` is local n.
std::string print(const Program& program);

// What a back end has decided about each private buffer and each statement.
struct Annotations {
  std::function<std::string(int buffer)> of_buffer;
  std::function<std::vector<std::string>(const Statement&)> of_statement;
};

// Prints the program's outline, with the annotations in place of its expressions.
std::string print(const Program& program, const Annotations& annotations);

// These give "atomic add over [32, 32], from spmm.cpp:14", "f32[64, 32]" and "spmm.cpp:14".
std::string describe(const Nest& nest);
std::string describe(const Buffer& buffer);
std::string describe(Location where);

}  // namespace tilewright::detail::nest
