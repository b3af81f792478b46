// How dots and their operands are spelled. prelude/dot.hpp defines what this names.
#pragma once

#include "backends/cuda/dot_plan.hpp"

namespace tilewright::detail::cuda {

// The type that says where the elements of a SharedTile lie.
std::string spell_staging(const nest::Buffer& tile);

// Gives the declaration of `name`, an operand that starts at this `offset` in its tile.
std::string declare_operand(const nest::Program& program, const nest::Dot& dot, int side,
                            std::string_view name, std::string_view offset);

// Gives the statement that multiplies the operands `a` and `b`.
std::string spell_product(const nest::Program& program, const nest::Dot& dot);

// Gives the definitions of the forms of wgmma that the program uses. There are hundreds, each with its own
// operands.
std::string define_wgmmas(const nest::Program& program);

}  // namespace tilewright::detail::cuda
