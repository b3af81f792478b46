#include "backends/cuda/dialect.hpp"

#include "tilewright/detail/format.hpp"

namespace tilewright::detail::cuda {

std::string SharedTile::describe(const nest::Program& /*program*/) const {
  return format("{}{}{}", swizzle > 0 ? format("swizzle {}", swizzle) : "no swizzle",
                stages > 1 ? format(", {} stages", stages) : "",
                borrows_stages ? ", in the stages' memory" : "");
}

std::string Wait::describe(const nest::Program& program) const {
  std::string text = "wait";
  if (groups_left) text += format(", leaving {} commit groups", *groups_left);
  if (dots_left) text += format(", leaving {} dots", *dots_left);
  for (const int total : totals) text += format(", for {}", program.name_of(total));
  return text;
}

}  // namespace tilewright::detail::cuda
