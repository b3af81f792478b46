// The spellings of numbers that are accepted, and those refused because they have two readings.
#include <algorithm>
#include <charconv>

#include "kernels/io/fields.hpp"

namespace tilewright::detail::io {
namespace {

constexpr std::string_view kAdvice = "use decimal points and no thousands separator";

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

// Sets `value`, or else returns the fault. It works on the digits, because a double would round a large id.
std::string_view read_whole(std::string_view text, int64_t& value) {
  const std::optional<Decimal> number = scan(text);
  if (!number) return "is not a number";
  if (number->negative) return "is negative";
  if (number->may_be_thousands()) return "may be a fraction or have a thousands separator";

  const std::string digits = std::string(number->whole).append(number->fraction);
  const int64_t point = std::max<int64_t>(std::ssize(number->whole) + number->exponent.value_or(0), 0);
  if (point > std::ssize(digits)) return "may have been rounded, as its last digits are not written";
  if (digits.find_first_not_of('0', point) != std::string::npos) return "is not a whole number";
  const bool fits = parse_all("0" + digits.substr(0, point), value) == std::errc{} && value < INT64_MAX;
  return fits ? "" : "is too large for 64 bits";
}

}  // namespace

bool is_number(std::string_view text) {
  return scan(text).has_value() && !text.starts_with(',') && !text.ends_with(',');
}

std::optional<int64_t> parse_whole(std::string_view text) {
  int64_t value = 0;
  const bool is_plain = parse_all(text, value) == std::errc{} && text[0] != '-' && value < INT64_MAX;
  return is_plain || read_whole(text, value).empty() ? std::optional(value) : std::nullopt;
}

int64_t expect_whole(std::string_view text, std::string_view what, const Place& place,
                     std::string_view advice) {
  if (const std::optional<int64_t> value = parse_whole(text)) return *value;
  int64_t unused = 0;
  place.fail("{} {} {}{}", what, excerpt(text), read_whole(text, unused), advice);
}

int64_t expect_size(std::string_view text, std::string_view what, const Place& place) {
  constexpr int64_t kLargest = int64_t{1} << 40;
  const int64_t size = expect_whole(text, format("the number of {}", what), place);
  if (size > kLargest) place.fail("the number of {} is {}, but the limit is {}", what, size, kLargest);
  return size;
}

double WeightParser::parse(std::string_view text, const Place& place, std::string_view advice) {
  double value = 0;
  std::errc error = parse_all(text, value);
  if (error == std::errc::invalid_argument && is_number(text)) {
    std::string respelled(text.substr(text.starts_with('+') ? 1 : 0));
    for (char& c : respelled) c = c == ',' ? '.' : c == 'd' || c == 'D' ? 'e' : c;
    error = parse_all(respelled, value);
  }
  if (error == std::errc::invalid_argument) place.fail("weight {} is not a number{}", excerpt(text), advice);
  if (error != std::errc{}) place.fail("weight {} is beyond the range of f64", excerpt(text));

  const auto mark = std::ranges::find_if(text, [](char c) { return c == '.' || c == ','; });
  if (mark == text.end()) return value;
  const bool is_comma = *mark == ',';
  if (const std::optional<Line>& other = is_comma ? point_ : comma_)
    place.fail("weight {} and {} on line {} mix points and commas; {}", excerpt(text), excerpt(other->text),
               other->place.line, kAdvice);
  if (std::optional<Line>& first = is_comma ? comma_ : point_; !first) first = {std::string(text), place};
  if (is_comma && !comma_is_decimal_) comma_is_decimal_ = !scan(text).value_or(Decimal{}).may_be_thousands();
  return value;
}

void WeightParser::finish() const {
  if (!comma_ || comma_is_decimal_) return;
  const auto& [text, place] = *comma_;
  place.fail("the comma in weight {} may mark decimals or thousands; {}", excerpt(text), kAdvice);
}

}  // namespace tilewright::detail::io
