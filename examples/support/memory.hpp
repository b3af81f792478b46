// Linux grants more memory than it has, and kills the program that uses it. So the examples ask first.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace examples {

// Sizes are doubles, as the product of a user's numbers may overflow an integer.
inline bool fits_in_memory(double bytes) {
  double room = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * getpagesize();
  // A container may be allowed less than the machine has.
  for (const char* file : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (double limit = 0; std::ifstream(file) >> limit) room = std::min(room, limit);
  }
  return bytes < 0.8 * room;  // the rest is for other programs
}

}  // namespace examples
