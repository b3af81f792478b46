// What a back end adds to the nest IR, like an MLIR dialect: a statement of its own, or an attribute of a
// buffer, a nest or a dot. The shared passes only carry it along.
#pragma once

#include <any>
#include <string>

namespace tilewright::detail::nest {

struct Program;

class Extension {
 public:
  Extension() = default;

  // A T has `describe(program)`, for the printer.
  template <class T>
  static Extension of(T value) {
    Extension extension;
    extension.value_ = std::move(value);
    extension.describe_ = [](const std::any& own, const Program& program) {
      return std::any_cast<const T&>(own).describe(program);
    };
    return extension;
  }

  // These give null unless it holds a T.
  template <class T>
  T* get() {
    return std::any_cast<T>(&value_);
  }
  template <class T>
  const T* get() const {
    return std::any_cast<T>(&value_);
  }

  // The text is empty if it holds nothing.
  std::string describe(const Program& program) const {
    return value_.has_value() ? describe_(value_, program) : "";
  }

 private:
  std::any value_;
  std::string (*describe_)(const std::any&, const Program&) = nullptr;
};

}  // namespace tilewright::detail::nest
