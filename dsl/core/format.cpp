#include "tilewright/format.hpp"

#include <charconv>

namespace tilewright::detail {

std::string fill_in(std::string_view pattern, std::span<const std::string> values) {
  std::string text;
  size_t next = 0;
  while (!pattern.empty()) {
    size_t number = 0;
    const auto [stop, error] = std::from_chars(pattern.begin() + 1, pattern.end(), number);
    const std::string_view after(stop, pattern.end());
    const bool numbered = pattern[0] == '{' && error == std::errc{} && after.starts_with('}');
    if (pattern.starts_with("{}") && next < values.size()) {
      text += values[next++];
      pattern.remove_prefix(2);
    } else if (numbered && number < values.size()) {
      text += values[number];
      pattern = after.substr(1);
    } else {
      text += pattern.front();
      pattern.remove_prefix(1);
    }
  }
  return text;
}

std::string shortest_decimal(double value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

}  // namespace tilewright::detail
