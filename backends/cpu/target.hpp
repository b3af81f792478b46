// The instruction sets that CPU kernels are compiled for.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace tilewright::detail::cpu {

struct Target {
  std::string name;
  int vector_bytes;
  std::vector<std::string> flags;
  bool supported;  // by this CPU
};

// Best first. The last runs anywhere.
std::span<const Target> targets();

// The one that TILEWRIGHT_CPU_TARGET names, else the best that this CPU supports.
const Target& default_target();

}  // namespace tilewright::detail::cpu
