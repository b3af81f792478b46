// Chooses a kernel's tile sizes and warps by timing them.
#pragma once

#include <functional>
#include <vector>

#include "tilewright/kernel.hpp"

namespace tilewright {

// One way to launch a kernel.
struct Config {
  Config(std::initializer_list<int64_t> values) : constants(values) {}
  Config(std::vector<int64_t> values, const LaunchOptions& launch_options)
      : constants(std::move(values)), options(launch_options) {}

  int64_t operator[](size_t n) const;

  std::vector<int64_t> constants;  // for its last parameters, which are Constexprs
  LaunchOptions options;
};

// Every combination of a value for each constant with a number of warps and one of stages.
std::vector<Config> all_configs(const std::vector<std::vector<int64_t>>& constants,
                                const std::vector<int>& warps = {4}, const std::vector<int>& stages = {3});

// A kernel that is launched with the fastest of some configurations. The first launch for a device and a
// class of sizes times them all, on copies of what the kernel writes, and keeps the answer on disk. Copies of
// an Autotuner share their answers, and any thread may launch it.
class Autotuner {
 public:
  Autotuner(const Kernel& kernel, std::vector<Config> configs);

  const detail::KernelSource& source() const;
  const std::vector<Config>& configs() const;

  // `grid` is a Grid, or a function from a Config to one. `arguments` are all but the configuration's
  // constants. Returns the configuration that ran.
  template <class GridOf = Grid, class... Arguments>
  const Config& launch(const Stream& stream, const GridOf& grid, const Arguments&... arguments) const {
    if constexpr (std::invocable<const GridOf&, const Config&>) {
      return launch_erased(stream, std::cref(grid), detail::to_arguments(arguments...));
    } else {
      return launch(
          stream, [&](const Config& /*config*/) { return Grid(grid); }, arguments...);
    }
  }

 private:
  class State;
  using GridFunction = std::function<Grid(const Config&)>;

  const Config& launch_erased(const Stream& stream, const GridFunction& grid,
                              std::span<const detail::Argument> arguments) const;

  std::shared_ptr<State> state_;
};

}  // namespace tilewright
