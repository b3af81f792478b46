// The fields of a line and the numbers in them, as people and spreadsheets write them in any locale.
#pragma once

#include <vector>

#include "kernels/io/file.hpp"

namespace tilewright::detail::io {

// A run of Blanks or of AlignedTabs counts as one separator. Fields may hold spaces except between Blanks.
enum class Separator { Blanks, AlignedTabs, Tabs, Commas, Semicolons };

constexpr char character_of(Separator separator) { return " \t\t,;"[static_cast<int>(separator)]; }
constexpr const char* kSeparatorNames[] = {"blanks", "tabs", "tabs", "commas", "semicolons"};

// The separator that this line suggests on its own.
Separator guess_separator(std::string_view line);

enum class LineKind { Blank, Comment, Row };

// A line of nothing but separators and quotes is Blank: that is how spreadsheets save an empty row.
LineKind classify(std::string_view line);

// Whether `text` starts with a formula's error, such as "#N/A", which is a damaged field and not a comment.
bool is_spreadsheet_error(std::string_view text);

// ASCII only, whatever the locale.
std::string lower_case(std::string_view text);

// Whether `word` is in a list of words that spaces separate.
bool is_one_of(std::string_view word, std::string_view list);

using Words = std::vector<std::string>;

// Returns the words of a banner or a comment in lower case, without the punctuation between them.
Words words_of(std::string_view line);

// Splits the line at `separator` or else its own. A title may misplace its quotes, and is then one cell.
Words cells_of(std::string_view line, std::optional<Separator> separator = {});

// Removes and returns the dictionary with which networkx ends a row: "5 7 {'weight': 2}".
std::string_view take_attributes(std::string_view& row);

// The fields of one line, without their quotes and the blanks around them. Empty fields and a comment at the
// end are dropped. One object serves line after line without allocating; the fields borrow from both.
class Fields {
 public:
  // The first `names` fields may be names, which "#" does not end: "Room #5".
  explicit Fields(size_t names = 2) : names_(names) {}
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

  size_t names_;
  std::vector<std::string_view> fields_;
  std::string unquoted_;
};

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Whether `text` is a number in digits, of any size, with a decimal point, a decimal comma or neither.
bool is_number(std::string_view text);

// A whole number from 0 to 2^63 - 2, so that one more still fits. "7.0" and "7.000000e+00", which programs
// write for a table of floats, are 7. "7.000", which may be 7000, and "1.2e+07", which was rounded, are not.
std::optional<int64_t> parse_whole(std::string_view text);

// These throw a message that calls the number `what`. A declared size may be at most 2^40.
int64_t expect_whole(std::string_view text, std::string_view what, const Place& place,
                     std::string_view advice = "");
int64_t expect_size(std::string_view text, std::string_view what, const Place& place);

// Reads the weights of one file, which may use decimal points or decimal commas but not both.
class WeightParser {
 public:
  // `advice` ends the message for text that is no number.
  double parse(std::string_view text, const Place& place, std::string_view advice = "");
  // Throws if every comma in the file may as well have separated thousands.
  void finish() const;

 private:
  std::optional<Line> point_;  // These are the first weights with each mark.
  std::optional<Line> comma_;
  bool comma_is_decimal_ = false;
};

}  // namespace tilewright::detail::io
