// Splits a line into fields, as people and spreadsheets write them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernels/io/file.hpp"

namespace tilewright::detail::io {

// A run of blanks, or of tabs, counts as one separator. Fields may hold spaces except between Blanks.
enum class Separator : char { Blanks = ' ', Tabs = '\t', Commas = ',', Semicolons = ';' };

std::string_view to_string(Separator separator);

// The separator that this line suggests on its own.
Separator guess_separator(std::string_view line);

enum class LineKind { Blank, Comment, Row };

// A line of nothing but separators and quotes is Blank: that is how spreadsheets save an empty row.
LineKind classify(std::string_view line);

// Whether `text` starts with a formula's error, such as "#N/A", which is a damaged field and not a comment.
bool is_spreadsheet_error(std::string_view text);

// ASCII only, whatever the locale.
std::string lower_case(std::string_view text);

// The fields of one line, without their quotes and the blanks around them. Empty fields and a comment at the
// end are dropped. One object serves line after line without allocating; the fields borrow from both.
class Fields {
 public:
  Fields() = default;
  Fields(const Fields&) = delete;
  Fields& operator=(const Fields&) = delete;

  // Returns whether the quotes are in order.
  bool split(std::string_view line, Separator separator);

  size_t size() const { return fields_.size(); }
  // Empty beyond the last field.
  std::string_view operator[](size_t index) const { return index < size() ? fields_[index] : ""; }
  auto begin() const { return fields_.begin(); }
  auto end() const { return fields_.end(); }

 private:
  bool take_quoted(std::string_view& rest);

  std::vector<std::string_view> fields_;
  std::string unquoted_;
};

[[noreturn]] void fail_quotes(std::string_view line, const Place& place);

}  // namespace tilewright::detail::io
