// Which seeds a property test runs.
#pragma once

#include <cstdlib>
#include <numeric>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace tilewright::testing {

// The first `count`, unless the environment variable says FIRST:COUNT.
inline std::vector<unsigned> seeds_from(const std::string& variable, unsigned count) {
  unsigned first = 0;
  char colon = 0;
  const char* range = std::getenv(variable.c_str());
  if (range != nullptr && !(std::istringstream(range) >> first >> colon >> count))
    throw std::invalid_argument(variable + " must be FIRST:COUNT");
  std::vector<unsigned> seeds(count);
  std::iota(seeds.begin(), seeds.end(), first);
  return seeds;
}

}  // namespace tilewright::testing
