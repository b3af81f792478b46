#include "tilewright/detail/word.hpp"

#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>

#include "tilewright/detail/format.hpp"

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
  } else if constexpr (is_narrow_float(dtype_of<To>)) {
    return To(static_cast<float>(value));
  } else if constexpr (std::integral<To> && std::floating_point<From>) {
    return saturate<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

// Converting a NaN would change its payload, which a bit cast can see. So its bits are moved by hand.
struct NanFormat {
  // The one NaN of e4m3 has all bits set, as if they were its exponent.
  static constexpr std::array kFractionBits{0, 2, 10, 7, 23, 52};

  explicit NanFormat(DType type)
      : sign_bit(8 * size_of(type) - 1),
        fraction_bits(kFractionBits[static_cast<size_t>(type) - static_cast<size_t>(DType::F8E4M3)]) {}

  uint64_t fraction_mask() const { return (uint64_t{1} << fraction_bits) - 1; }

  uint64_t from(const NanFormat& other, uint64_t bits) const {
    const uint64_t aligned = (bits & other.fraction_mask()) << (63 - other.fraction_bits);
    const uint64_t fraction = aligned >> (63 - fraction_bits);
    const uint64_t exponent = ((uint64_t{1} << sign_bit) - 1) & ~fraction_mask();
    return (bits >> other.sign_bit) << sign_bit | exponent | (fraction != 0 ? fraction : fraction_mask());
  }

  int sign_bit;
  int fraction_bits;
};

bool is_nan(DType type, Word word) { return is_floating(type) && std::isnan(real_of(word)); }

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
  if (!is_nan(type, result)) return result;
  uint64_t bits = 0;
  std::memcpy(&bits, address, size_of(type));
  return static_cast<Word>(NanFormat(DType::F64).from(NanFormat(type), bits));
}

void write_word(DType type, void* address, Word word) {
  if (is_nan(type, word)) {
    const uint64_t bits = NanFormat(type).from(NanFormat(DType::F64), word);
    std::memcpy(address, &bits, size_of(type));
    return;
  }
  visit_dtype(element_types, type, [&]<class T> {
    const T value = std::integral<T> ? convert<T>(word) : convert<T>(real_of(word));
    std::memcpy(address, &value, sizeof value);
  });
}

Word reinterpret_word(Word word, DType from, DType to) {
  uint64_t bits = 0;
  write_word(from, &bits, word);
  return read_word(to, &bits);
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
