// Running the examples as programs.
#pragma once

#include "tests/support/devices.hpp"
#include "tests/support/environment.hpp"

namespace tilewright::testing {

inline detail::ProcessResult run_example(const std::string& name, std::vector<std::string> arguments) {
  const std::filesystem::path tests = std::filesystem::canonical("/proc/self/exe").parent_path();
  arguments.insert(arguments.begin(), tests / "../examples" / name);
  return detail::run_process(arguments);
}

// The folder of real graphs, if TILEWRIGHT_DATA_DIR has one.
inline std::optional<std::filesystem::path> real_graphs() {
  const auto graphs =
      std::filesystem::path(detail::environment("TILEWRIGHT_DATA_DIR").value_or("")) / "graphs";
  return exists(graphs / "email-Enron.txt.gz") ? std::optional(graphs) : std::nullopt;
}

class ExampleTest : public DeviceTest {
 protected:
  // Its output, if it succeeds.
  std::string output_of(const std::string& name, std::vector<std::string> arguments = {}) const {
    arguments.insert(arguments.end(), {"--device", to_string(device())});
    const detail::ProcessResult result = run_example(name, arguments);
    EXPECT_FALSE(result.failed) << result.output;
    return result.output;
  }
};

}  // namespace tilewright::testing
