// The spellings of numbers that are accepted, and those refused because they have two readings.
#include "kernels/io/numbers.hpp"

#include <algorithm>
#include <charconv>
#include <limits>

namespace tilewright::detail::io {
namespace {

// Like from_chars, but for all of `text`.
template <class T>
std::errc parse_all(std::string_view text, T& value) {
  const char* last = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), last, value);
  return stop == last ? error : std::errc::invalid_argument;
}

bool take(std::string_view& text, std::string_view any_of) {
  if (text.empty() || any_of.find(text.front()) == std::string_view::npos) return false;
  text.remove_prefix(1);
  return true;
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits(text.begin(), std::ranges::find_if_not(text, is_digit));
  text.remove_prefix(digits.size());
  return digits;
}

// The parts of a number as it is written.
struct Decimal {
  bool negative = false;
  std::string_view whole;
  std::string_view fraction;
  std::optional<int64_t> exponent;

  // "1,234" and "12.500" are thousands to half of the world.
  bool may_be_thousands() const {
    return !whole.empty() && whole.size() <= 3 && whole[0] != '0' && fraction.size() == 3 && !exponent;
  }
};

std::optional<Decimal> scan(std::string_view text) {
  Decimal number;
  number.negative = text.starts_with('-');
  take(text, "+-");
  number.whole = take_digits(text);
  if (take(text, ".,")) number.fraction = take_digits(text);
  if (number.whole.empty() && number.fraction.empty()) return std::nullopt;
  // Fortran writes D for the exponent of a double.
  if (take(text, "eEdD")) {
    const int64_t sign = text.starts_with('-') ? -1 : 1;
    take(text, "+-");
    int size = 0;
    if (parse_all(take_digits(text), size) != std::errc{}) return std::nullopt;
    number.exponent = sign * size;
  }
  return text.empty() ? std::optional(number) : std::nullopt;
}

struct Whole {
  int64_t value = 0;
  std::string_view fault;  // empty if there is a value
};

// Works on the digits, because a double would round a large id.
Whole read_whole(std::string_view text) {
  const std::optional<Decimal> number = scan(text);
  if (!number) return {0, "is not a number"};
  if (number->negative) return {0, "is negative"};
  if (number->may_be_thousands()) return {0, "may be a fraction or have a thousands separator"};

  const std::string digits = std::string(number->whole).append(number->fraction);
  const int64_t point = std::max<int64_t>(std::ssize(number->whole) + number->exponent.value_or(0), 0);
  if (point > std::ssize(digits)) return {0, "may have been rounded, as its last digits are not written"};
  if (digits.find_first_not_of('0', point) != std::string::npos) return {0, "is not a whole number"};
  int64_t value = 0;
  if (parse_all("0" + digits.substr(0, point), value) != std::errc{} ||
      value == std::numeric_limits<int64_t>::max()) {
    return {0, "is too large for 64 bits"};
  }
  return {value, {}};
}

}  // namespace

bool is_number(std::string_view text) {
  return scan(text).has_value() && !text.starts_with(',') && !text.ends_with(',');
}

std::optional<int64_t> parse_whole(std::string_view text) {
  uint64_t plain = 0;
  if (parse_all(text, plain) == std::errc{} && plain < uint64_t{std::numeric_limits<int64_t>::max()}) {
    return static_cast<int64_t>(plain);
  }
  const Whole whole = read_whole(text);
  return whole.fault.empty() ? std::optional(whole.value) : std::nullopt;
}

std::string_view why_not_whole(std::string_view text) { return read_whole(text).fault; }

double WeightParser::parse(std::string_view text, const Place& place) {
  double value = 0;
  std::errc error = parse_all(text, value);
  if (error == std::errc::invalid_argument && is_number(text)) {
    respelled_ = text.substr(text.starts_with('+') ? 1 : 0);
    std::ranges::replace(respelled_, ',', '.');
    std::ranges::replace_if(
        respelled_, [](char c) { return c == 'd' || c == 'D'; }, 'e');
    error = parse_all(respelled_, value);
  }
  if (error == std::errc::result_out_of_range)
    place.fail("weight {} is beyond the range of f64", excerpt(text));
  if (error != std::errc{}) place.fail("weight {} is not a number", excerpt(text));
  note_decimal_mark(text, place);
  return value;
}

void WeightParser::note_decimal_mark(std::string_view text, const Place& place) {
  const auto mark = std::ranges::find_if(text, [](char c) { return c == '.' || c == ','; });
  if (mark == text.end()) return;
  const bool is_comma = *mark == ',';
  if (const std::optional<Example>& other = is_comma ? point_ : comma_) {
    place.fail(
        "weight {} and {} on line {} mix points and commas; use one decimal mark and no thousands separator",
        excerpt(text), excerpt(other->text), other->place.line);
  }
  if (std::optional<Example>& first = is_comma ? comma_ : point_; !first) first = {std::string(text), place};
  if (is_comma && !comma_is_decimal_) comma_is_decimal_ = !scan(text).value_or(Decimal{}).may_be_thousands();
}

void WeightParser::finish() const {
  if (comma_ && !comma_is_decimal_) {
    comma_->place.fail(
        "the comma in weight {} may mark decimals or thousands; use a decimal point and no thousands "
        "separator",
        excerpt(comma_->text));
  }
}

}  // namespace tilewright::detail::io
