// Separators, quotes and comments within a line.
#include "kernels/io/fields.hpp"

#include <algorithm>
#include <locale>

namespace tilewright::detail::io {
namespace {

bool is_blank(char c) { return c == ' ' || c == '\t'; }
bool is_marker(char c) { return c == '#' || c == '%'; }

// Skips the blanks that pad a field. Between Tabs, each tab ends a field instead.
void skip_blanks(std::string_view& text, Separator separator = Separator::Blanks) {
  while (text.starts_with(' ') || (text.starts_with('\t') && separator != Separator::Tabs))
    text.remove_prefix(1);
}

std::string_view without_last_blanks(std::string_view text) {
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

bool separates(char c, Separator separator) {
  return c == character_of(separator) || (separator == Separator::Blanks && c == '\t');
}

// Whether a comment starts at `rest`, which follows a blank or a separator. Where a name could stand, the
// marker needs a blank after it, so that "#tag" and "Room #5" are names. A lone "%" is a unit.
bool starts_comment(std::string_view rest, bool name_possible) {
  return rest.size() > 1 && is_marker(rest[0]) && (is_blank(rest[1]) || !name_possible) &&
         !is_spreadsheet_error(rest);
}

// The length of the unquoted field that starts `rest`.
size_t plain_length(std::string_view rest, Separator separator, bool name_possible) {
  size_t length = 0;
  while (length < rest.size() && !separates(rest[length], separator)) {
    if (is_blank(rest[length++]) && starts_comment(rest.substr(length), name_possible)) break;
  }
  return length;
}

}  // namespace

Separator guess_separator(std::string_view line) {
  take_attributes(line);
  Fields fields;
  const auto starts_with_numbers = [&] { return is_number(fields[0]) && is_number(fields[1]); };
  // "0 1 0,5" has a decimal comma, and "0\t1 2" mixes its blanks.
  const bool numbers_between_blanks = fields.split(line, Separator::Blanks) && starts_with_numbers();
  // The rarer a character is within a field, the sooner it is believed.
  for (const Separator separator : {Separator::AlignedTabs, Separator::Semicolons, Separator::Commas}) {
    if (!fields.split(line, separator) || fields.size() < 2) continue;
    if (numbers_between_blanks && !starts_with_numbers()) break;
    const bool only_aligns =
        separator == Separator::AlignedTabs && (fields[0].ends_with(',') || fields[0].ends_with(';'));
    if (!only_aligns) return separator;
  }
  return Separator::Blanks;
}

LineKind classify(std::string_view line) {
  constexpr char kDosEndOfFile = '\x1a';
  const auto first = std::ranges::find_if_not(line, [](char c) {
    return is_blank(c) || c == ',' || c == ';' || c == '"' || c == '\f' || c == kDosEndOfFile;
  });
  if (first == line.end()) return LineKind::Blank;
  if (!is_marker(*first) || is_spreadsheet_error({first, line.end()})) return LineKind::Row;
  if (first == line.begin() || first[-1] != '"') return LineKind::Comment;
  // A spreadsheet quotes a comment that holds a separator, but quotes are also how a name starts with "#".
  Fields fields;
  fields.split(line, guess_separator(line));
  const bool is_name = fields.size() > 1 && fields[0].size() > 1 && !is_blank(fields[0][1]);
  return is_name && !fields[0].starts_with("%%") ? LineKind::Row : LineKind::Comment;
}

bool is_spreadsheet_error(std::string_view text) {
  constexpr std::string_view kErrors[] = {"#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!"};
  return std::ranges::any_of(kErrors, [&](std::string_view error) { return text.starts_with(error); });
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = std::tolower(c, std::locale::classic());
  return lower;
}

bool is_one_of(std::string_view word, std::string_view list) {
  const std::string spaced = " " + std::string(list) + " ";
  return word.find(' ') == std::string::npos &&
         spaced.find(" " + std::string(word) + " ") != std::string::npos;
}

Words words_of(std::string_view line) {
  constexpr std::string_view kDelimiters = " \t,;:=()\"#%";
  Words words;
  for (size_t start = line.find_first_not_of(kDelimiters); start != std::string_view::npos;) {
    const size_t end = line.find_first_of(kDelimiters, start);
    words.push_back(lower_case(line.substr(start, end - start)));
    start = line.find_first_not_of(kDelimiters, end);
  }
  return words;
}

Words cells_of(std::string_view line, std::optional<Separator> separator) {
  take_attributes(line);
  Fields fields;
  if (!fields.split(line, separator.value_or(guess_separator(line))) || fields.size() == 0)
    return {std::string(line)};
  return {fields.begin(), fields.end()};
}

std::string_view take_attributes(std::string_view& row) {
  const std::string_view text = without_last_blanks(row);
  const size_t open = text.ends_with('}') || text.ends_with("}\"") ? row.find('{') : std::string_view::npos;
  if (open == std::string_view::npos || row.find_first_of("}'\"", open) != open + 1) return {};
  const std::string_view attributes = row.substr(open);
  row.remove_suffix(attributes.size() + (row.substr(0, open).ends_with('"') ? 1 : 0));
  return attributes;
}

bool Fields::split(std::string_view line, Separator separator) {
  fields_.clear();
  unquoted_.clear();
  // Views of unquoted_ stay valid only if it never grows.
  if (unquoted_.capacity() < line.size()) unquoted_.reserve(line.size());

  std::string_view rest = without_last_blanks(line);
  for (skip_blanks(rest, separator); !rest.empty(); skip_blanks(rest, separator)) {
    if (!fields_.empty() && starts_comment(rest, size() < names_)) break;
    if (rest.front() == '"') {
      if (!take_quoted(rest)) return false;
      while (!rest.empty() && is_blank(rest.front()) && !separates(rest.front(), separator))
        rest.remove_prefix(1);
      if (!rest.empty() && !separates(rest.front(), separator) && !starts_comment(rest, false)) return false;
    } else {
      const size_t length = plain_length(rest, separator, size() < names_);
      fields_.push_back(without_last_blanks(rest.substr(0, length)));
      rest.remove_prefix(length);
    }
    if (rest.empty() || !separates(rest.front(), separator)) break;
    rest.remove_prefix(1);
  }
  while (!fields_.empty() && fields_.back().empty()) fields_.pop_back();
  return true;
}

// Moves the quoted field that starts `rest` to the fields. Returns whether its quote is closed.
bool Fields::take_quoted(std::string_view& rest) {
  const size_t start = unquoted_.size();
  while (true) {
    const size_t close = rest.find('"', 1);
    if (close == std::string_view::npos) return false;
    unquoted_.append(rest.substr(1, close - 1));
    rest.remove_prefix(close + 1);
    if (!rest.starts_with('"')) break;
    unquoted_ += '"';
  }
  std::string_view field = std::string_view(unquoted_).substr(start);
  skip_blanks(field);
  fields_.push_back(without_last_blanks(field));
  return true;
}

}  // namespace tilewright::detail::io
