// The examples' arguments, and their handling of errors.
#pragma once

#include <charconv>
#include <cstdio>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <stdexcept>
#include <tilewright/tilewright.hpp>

namespace examples {

struct Syntax {
  std::string usage;
  std::set<std::string> options = {};  // each takes a value, as does --device
  std::set<std::string> flags = {};
  size_t most_operands = 0;
};

struct UsageError : std::runtime_error {
  using runtime_error::runtime_error;
};

template <class Number = int64_t>
std::optional<Number> parse_number(const std::string& digits) {
  Number number = 0;
  const auto [stop, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return error == std::errc{} && stop == digits.data() + digits.size() ? std::optional(number) : std::nullopt;
}

class CommandLine {
 public:
  CommandLine(const Syntax& syntax, const std::vector<std::string>& words) {
    for (auto word = words.begin(); word != words.end(); ++word) {
      const std::string name = word->substr(0, word->find('='));
      if (*word == "--help" || syntax.flags.contains(*word)) {
        values_[*word];
      } else if (name == "--device" || syntax.options.contains(name)) {
        if (name == *word && word + 1 == words.end()) throw UsageError(name + " needs a value");
        values_[name] = name == *word ? *++word : word->substr(name.size() + 1);
      } else if (word->starts_with('-') || operands.size() == syntax.most_operands) {
        throw UsageError("unexpected argument '" + *word + "'");
      } else {
        operands.push_back(*word);
      }
    }
  }

  bool has(const std::string& name) const { return values_.contains(name); }
  const std::string& text(const std::string& name) const { return values_.at(name); }

  template <class Number = int64_t>
  Number positive(const std::string& name, std::type_identity_t<Number> otherwise) const {
    if (!has(name)) return otherwise;
    const std::string& digits = text(name);
    if (const std::optional<Number> number = parse_number<Number>(digits); number > 0) return *number;
    throw UsageError(name + " is '" + digits + "', but must be a positive " +
                     (std::integral<Number> ? "whole number" : "number"));
  }

  tilewright::ops::Reduce reduce() const {
    return tilewright::ops::parse_reduce(has("--reduce") ? text("--reduce") : "sum");
  }

  tilewright::Device device() const {
    return has("--device") ? tilewright::Device::parse(text("--device")) : tilewright::Device::best();
  }

  std::vector<std::string> operands;

 private:
  std::map<std::string, std::string> values_;
};

// For main. `example` returns whether its result was right.
inline int run(int argc, char** argv, const Syntax& syntax,
               const std::function<bool(const CommandLine&)>& example) {
  try {
    const CommandLine arguments(syntax, {argv + 1, argv + argc});
    if (!arguments.has("--help")) return example(arguments) ? 0 : 1;
    std::printf("usage: ./run.sh %s\n", syntax.usage.c_str());
    return 0;
  } catch (const UsageError& error) {
    std::fprintf(stderr, "error: %s\nusage: ./run.sh %s\n", error.what(), syntax.usage.c_str());
    return 2;
  } catch (const std::exception& error) {
    std::fflush(stdout);
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}

}  // namespace examples
