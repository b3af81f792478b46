#include "tilewright/lang/word.hpp"

#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>

#include "tilewright/format.hpp"

namespace tilewright::detail {
namespace {

// NaN gives 0, and anything out of range the nearest end.
template <std::integral T>
T saturate(double value) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  return value >= static_cast<double>(Limits::max()) ? Limits::max() : static_cast<T>(value);
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::same_as<To, bool>) {
    return value != 0;
  } else if constexpr (is_half(dtype_of<To>)) {
    return To(static_cast<float>(value));
  } else if constexpr (std::integral<To> && std::floating_point<From>) {
    return saturate<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace

Word convert_word(Word word, DType from, DType to) {
  Word result = 0;
  visit_dtype(element_types, to, [&]<class To> {
    if (is_floating(from)) {
      result = to_word(convert<To>(real_of(word)));
    } else {
      result = to_word(from == DType::U64 ? convert<To>(static_cast<uint64_t>(word)) : convert<To>(word));
    }
  });
  return result;
}

Word read_word(DType type, const void* address) {
  if (type == DType::Bool) return *static_cast<const uint8_t*>(address) != 0 ? 1 : 0;
  Word result = 0;
  visit_dtype(element_types, type, [&]<class T> {
    T value{};
    std::memcpy(static_cast<void*>(&value), address, sizeof value);
    result = to_word(value);
  });
  return result;
}

void write_word(DType type, void* address, Word word) {
  visit_dtype(element_types, type, [&]<class T> {
    const T value = std::integral<T> ? convert<T>(word) : convert<T>(real_of(word));
    std::memcpy(address, &value, sizeof value);
  });
}

bool is_representable(Word word, DType from, DType to) {
  const bool reinterpreted = word < 0 && (from == DType::U64) != (to == DType::U64);
  return convert_word(word, from, to) == word && !reinterpreted;
}

std::string word_text(DType type, Word word) {
  if (type == DType::Bool) return word != 0 ? "true" : "false";
  if (type == DType::U64) return std::to_string(static_cast<uint64_t>(word));
  if (!is_floating(type)) return std::to_string(word);
  if (type == DType::F64) return shortest_decimal(real_of(word));
  std::array<char, 32> digits{};
  const auto value = static_cast<float>(real_of(word));
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

}  // namespace tilewright::detail
