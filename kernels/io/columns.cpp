// The vocabulary of headers.
#include "kernels/io/columns.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/io/fields.hpp"
#include "kernels/io/numbers.hpp"

namespace tilewright::detail::io {
namespace {

// Each word has a space on both sides.
constexpr std::pair<Role, std::string_view> kVocabulary[] = {
    {Role::Source, " source src from origin sender start citing follower "},
    {Role::Target, " target tgt trg dst dest destination to receiver recipient end cited followee followed "},
    {Role::Weight, " weight edgeweight w wt value val "},
    {Role::Node,
     " u v i j row col column head tail parent child user item person friend paper author page gene protein "
     "neighbor neighbour first second left right "},
    {Role::Ignored,
     " edge key type label kind time timestamp date year note notes comment comments remark remarks "
     "description "},
};

constexpr std::string_view kFillers[] = {"node", "vertex", "index", "idx", "name", "id"};

std::optional<Role> look_up(const std::string& word) {
  const std::string spaced = " " + word + " ";
  for (const auto& [role, words] : kVocabulary) {
    if (words.find(spaced) != std::string_view::npos) return role;
  }
  return std::nullopt;
}

// Removes one filler from either end. Returns whether there was one.
bool strip_filler(std::string& word) {
  for (const std::string_view filler : kFillers) {
    if (!word.starts_with(filler) && !word.ends_with(filler)) continue;
    word.erase(word.ends_with(filler) ? word.size() - filler.size() : 0, filler.size());
    return true;
  }
  return false;
}

// The columns whose names have the `wanted` role.
std::vector<size_t> find_all(std::span<const std::string> names, Role wanted) {
  std::vector<size_t> found;
  for (size_t column = 0; column < names.size(); ++column) {
    if (role_of(names[column]) == wanted) found.push_back(column);
  }
  return found;
}

Columns columns_by_name(std::span<const std::string> names, const Place& place) {
  Columns columns{find_all(names, Role::Source)[0], find_all(names, Role::Target)[0], {}, names.size()};
  std::vector<size_t> weights = find_all(names, Role::Weight);
  const bool named = !weights.empty();
  if (!named) weights = find_all(names, Role::Unknown);
  if (weights.empty()) return columns;
  // A weight may go by any name, but only in its usual place after the ends.
  if (weights.size() > 1 || (!named && weights[0] < std::max(columns.source, columns.target))) {
    place.fail("cannot tell whether column {} holds the weights; name one column 'weight', or remove it",
               excerpt(names[weights[0]]));
  }
  columns.weight = weights[0];
  return columns;
}

// "node2, node1", where the numbers and the order disagree about the source.
bool counts_down(std::string_view first, std::string_view second) {
  const auto stem = [](std::string_view name) { return name.substr(0, name.size() - 1); };
  return !first.empty() && is_digit(first.back()) && stem(first) == stem(second) && first > second;
}

Columns columns_by_position(std::span<const std::string> names, const Place& place) {
  // pandas and R write row numbers under an empty name.
  const size_t first = names.size() > 2 && names[0].empty() ? 1 : 0;
  Columns columns{first, first + 1, {}, names.size()};
  const auto role = [&](size_t column) {
    return column < names.size() ? role_of(names[column]) : Role::Ignored;
  };
  const auto can_be_end = [&](size_t column, Role other_end) {
    return role(column) != other_end && role(column) != Role::Weight && role(column) != Role::Ignored;
  };
  const Role third = role(first + 2);
  const bool after_row_numbers = role(first) == Role::Filler && third == Role::Node;
  if (names.size() < first + 2 || names.size() > first + 3 || counts_down(names[first], names[first + 1]) ||
      !can_be_end(first, Role::Target) || !can_be_end(first + 1, Role::Source) || third == Role::Source ||
      third == Role::Target || after_row_numbers) {
    place.fail("cannot tell the ends of an edge among the columns {}; name them 'source' and 'target'",
               excerpt(join(names)));
  }
  if (third != Role::Ignored) columns.weight = first + 2;
  return columns;
}

}  // namespace

Role role_of(std::string_view name) {
  std::string word = lower_case(name);
  std::erase_if(word,
                [](char c) { return std::string_view(" \t_-.:#%()[]<>").find(c) != std::string_view::npos; });
  if (is_number(word)) return Role::Unknown;
  // "node1", "id_2" and "gene_a" are one of a pair.
  const bool numbered =
      word.size() > 1 && std::string_view("012ab").find(word.back()) != std::string_view::npos;
  if (numbered) word.pop_back();
  while (!word.empty()) {
    if (const std::optional<Role> role = look_up(word)) {
      return !numbered || *role == Role::Node ? *role : Role::Unknown;
    }
    if (!strip_filler(word)) return Role::Unknown;
  }
  return numbered ? Role::Node : Role::Filler;
}

bool names_both_ends(std::span<const std::string> names) {
  return find_all(names, Role::Source).size() == 1 && find_all(names, Role::Target).size() == 1;
}

Columns columns_under(std::span<const std::string> names, const Place& place) {
  return names_both_ends(names) ? columns_by_name(names, place) : columns_by_position(names, place);
}

}  // namespace tilewright::detail::io
