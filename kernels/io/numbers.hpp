// Reads ids and weights from fields, whatever the locale.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "kernels/io/file.hpp"

namespace tilewright::detail::io {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Whether `text` is a number in digits, of any size, with a decimal point, a decimal comma or neither.
bool is_number(std::string_view text);

// A whole number from 0 to 2^63 - 2, so that one more still fits. "7.0" and "7.000000e+00", which programs
// write for a table of floats, are 7. "7.000", which may be 7000, and "1.2e+07", which was rounded, are not.
std::optional<int64_t> parse_whole(std::string_view text);

// Why parse_whole refuses `text`, to follow it in a message: "is negative".
std::string_view why_not_whole(std::string_view text);

// Reads the weights of one file, which may use decimal points or decimal commas but not both.
class WeightParser {
 public:
  double parse(std::string_view text, const Place& place);
  // Throws if every comma in the file may as well have separated thousands.
  void finish() const;

 private:
  struct Example {
    std::string text;
    Place place;
  };

  void note_decimal_mark(std::string_view text, const Place& place);

  std::optional<Example> point_;
  std::optional<Example> comma_;
  bool comma_is_decimal_ = false;
  std::string respelled_;
};

}  // namespace tilewright::detail::io
