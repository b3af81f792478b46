// Tells titles and headers from edges. Taking a damaged edge for a title, or a header for an edge between
// two names, would change the graph without a word, so each rule below says what it takes as evidence.
#include "kernels/io/layout.hpp"

#include <algorithm>
#include <map>
#include <vector>

#include "kernels/io/numbers.hpp"

namespace tilewright::detail::io {
namespace {

using Words = std::vector<std::string>;

// A row, split without the empty columns to the left of the table.
struct Sample {
  const Row* row;
  Words words;
  size_t margin;  // the number of those columns
};

using Samples = std::span<const Sample>;

// A title may misplace its quotes, and is then one word.
Words split(std::string_view text, Separator separator) {
  Fields fields;
  if (!fields.split(text, separator)) return {std::string(text)};
  return {fields.begin(), fields.end()};
}

// The separator of most rows. A tie goes to the later rows, since titles come first.
Separator common_separator(std::span<const Row> rows) {
  std::map<Separator, int> votes;
  Separator best = Separator::Blanks;
  for (const Row& row : rows) {
    const Separator guess = guess_separator(row.text);
    const int count = ++votes[guess];
    if (count >= votes[best]) best = guess;
  }
  return best;
}

Sample sample_of(const Row& row, Separator separator) {
  Words words = split(row.text, separator);
  // Numbers are safe to split at a separator of their own.
  if (Words own = split(row.text, guess_separator(row.text));
      own.size() >= 2 && is_number(own[0]) && is_number(own[1])) {
    words = std::move(own);
  }
  const auto first = std::ranges::find_if_not(words, &std::string::empty);
  return {&row, Words(first, words.end()), static_cast<size_t>(first - words.begin())};
}

bool has_numeric_ends(const Sample& sample) {
  return sample.words.size() >= 2 && is_number(sample.words[0]) && is_number(sample.words[1]);
}

// Whether `word` is a number, or what is left of one.
bool is_like_number(std::string_view word) {
  const std::string lower = lower_case(word);
  const size_t start = lower.find_first_not_of("+-.,");
  if (start == std::string::npos) return !word.empty();
  if (is_digit(lower[start])) return true;
  return std::ranges::count(std::array{"nan", "inf", "na", "n/a", "null", "none", "?"}, lower.substr(start)) >
         0;
}

// Whether a row above edges of `width` fields has too much of an edge in it to be prose.
bool may_be_damaged_edge(const Sample& sample, size_t width) {
  const Words& words = sample.words;
  const Words own = split(sample.row->text, guess_separator(sample.row->text));
  const auto numbers = static_cast<size_t>(std::ranges::count_if(words, is_number));
  if (numbers > 0 && 2 * numbers >= words.size() && words.size() <= width + 1) return true;
  if (words.size() == width && std::ranges::any_of(words, is_like_number)) return true;
  return !own.empty() && own.size() <= width && is_like_number(own[0]) && !is_number(own[0]);
}

// Whether one of the first two `words` is an end of an edge in `rest`, once both pass `key`.
template <class Key>
bool recurs(const Words& words, Samples rest, const Key& key) {
  const auto ends = [](const Words& all) { return std::span(all).first(std::min<size_t>(all.size(), 2)); };
  return std::ranges::any_of(rest, [&](const Sample& other) {
    // Joined files repeat their header.
    return other.words != words &&
           std::ranges::find_first_of(ends(words), ends(other.words), {}, key, key) != ends(words).end();
  });
}

// What "node1" shares with "node7", and "u" with "x".
std::string family_of(const std::string& name) {
  return name.size() == 1 && !is_digit(name[0]) ? "letter"
                                                : name.substr(0, name.find_last_not_of("0123456789") + 1);
}

// The names in `text` if they say which column is the source and which the target of rows like `edge`.
std::optional<Words> explicit_header(std::string_view text, const Sample* edge) {
  const Separator separator = guess_separator(text);
  Words names = split(text, separator);
  if (!names_both_ends(names) || std::ranges::any_of(names, is_number)) return std::nullopt;
  if (separator != Separator::Blanks || edge == nullptr || names.size() == edge->words.size()) return names;
  // "Source Node  Target Node" has two columns, and "Flights from Oslo to Rome" is a title.
  std::erase_if(names, [](const std::string& name) { return role_of(name) == Role::Filler; });
  const bool is_prose =
      std::ranges::count(names, Role::Unknown, role_of) > 0 && names.size() > edge->words.size();
  return is_prose ? std::nullopt : std::optional(names);
}

// numpy.savetxt and the SNAP collection put their header in a comment.
std::optional<Words> header_in_comment(std::string_view comment, const Sample& edge) {
  comment.remove_prefix(std::min(comment.find_first_not_of("#% \t"), comment.size()));
  std::optional<Words> names = explicit_header(comment, &edge);
  if (!names || names->size() != edge.margin + edge.words.size()) return std::nullopt;
  // "# from A to" is as likely to be prose, so the ends must lead unless every name is known.
  const bool all_known = std::ranges::count(*names, Role::Unknown, role_of) == 0;
  return all_known || names_both_ends(std::span(*names).first(2)) ? names : std::nullopt;
}

[[noreturn]] void fail_unclear(const Sample& sample) {
  sample.row->place.fail(
      "cannot tell whether {} is a heading or an edge; put '#' before a heading, or a 'source target' header "
      "above the first edge",
      excerpt(sample.row->text));
}

class LayoutFinder {
 public:
  LayoutFinder(std::span<const Row> rows, bool relabel)
      : relabel_(relabel), separator_(common_separator(rows)) {
    for (const Row& row : rows) samples_.push_back(sample_of(row, separator_));
  }

  Layout find(std::string_view comment) const {
    if (const std::optional<Layout> layout = below_explicit_header()) return *layout;

    if (samples_.size() == 1 && is_usual_header(0) && !std::ranges::any_of(samples_[0].words, is_number)) {
      // "node1 node2" may be the only edge, and there are no other names to compare with.
      if (relabel_) fail_unclear(samples_[0]);
      return below_header(0, samples_[0].words);
    }

    const size_t first = relabel_ ? first_edge_among_names() : first_edge_among_numbers();
    if (first > 0 && is_header_of(first - 1, first)) {
      return below_header(first - 1, split(samples_[first - 1].row->text, separator_));
    }
    const Sample& edge = samples_[first];
    const Place& place = edge.row->place;
    const std::optional<Words> names = first == 0 ? header_in_comment(comment, edge) : std::nullopt;
    return {separator_, names ? columns_under(*names, place) : columns_of(edge), first, place.line, {}};
  }

 private:
  Samples after(size_t index) const { return Samples(samples_).subspan(index + 1); }

  size_t first_with_numeric_ends() const {
    return std::ranges::find_if(samples_, has_numeric_ends) - samples_.begin();
  }

  bool is_header_of(size_t header, size_t edge) const {
    const Sample& above = samples_[header];
    const Sample& below = samples_[edge];
    // pandas and R leave the column of row numbers unnamed. Passed over as a title, their header would let
    // row numbers stand for sources.
    const bool is_from_table = above.row->text.find_first_of("\t\"") == 0 || is_usual_header(header);
    if (is_from_table && above.words.size() == 2 && below.words.size() == 3) return true;
    if (above.margin + above.words.size() != below.margin + below.words.size()) return false;
    // Between blanks, a short title has as many words as a header by chance.
    return separator_ != Separator::Blanks || std::ranges::any_of(above.words, [](const std::string& name) {
             return role_of(name) != Role::Unknown;
           });
  }

  Layout below_header(size_t index, const Words& names) const {
    const Row& header = *samples_[index].row;
    return {separator_, columns_under(names, header.place), index + 1, header.place.line, header.text};
  }

  // A row that names the source and the target is the header, and those above it are titles.
  std::optional<Layout> below_explicit_header() const {
    const size_t limit = first_with_numeric_ends();
    for (size_t index = 0; index < limit; ++index) {
      const Sample* edge = after(index).empty() ? nullptr : &after(index).front();
      const std::optional<Words> names = explicit_header(samples_[index].row->text, edge);
      if (!names) continue;
      // "from to" may also be one edge among words. Rows of its shape above it would then be edges too.
      const bool names_follow = edge != nullptr && !has_numeric_ends(*edge);
      for (const Sample& title : Samples(samples_).first(index)) {
        if (names_follow && title.words.size() == names->size()) fail_unclear(title);
      }
      return below_header(index, *names);
    }
    return std::nullopt;
  }

  // Ids are numbers, so text above them is a heading: any titles, but only one row in the shape of an edge.
  size_t first_edge_among_numbers() const {
    const size_t first = first_with_numeric_ends();
    const auto has_two_words = [](const Sample& sample) { return sample.words.size() >= 2; };
    if (first == samples_.size()) {
      // The reader will refuse this row, and name the fix.
      const auto row = std::ranges::find_if(samples_, has_two_words);
      return row == samples_.end() ? 0 : row - samples_.begin();
    }
    const size_t width = samples_[first].words.size();
    std::optional<size_t> shaped;
    for (size_t index = 0; index < first; ++index) {
      const Sample& sample = samples_[index];
      if (may_be_damaged_edge(sample, width)) return index;
      if (sample.words.size() != width || is_usual_header(index)) continue;
      if (shaped) return *shaped;
      shaped = index;
    }
    // A name that comes again is a node.
    return shaped && recurs(samples_[*shaped].words, after(*shaped), std::identity{}) ? *shaped : first;
  }

  // Any two words may be an edge, so a heading needs a shape or a wording that the edges lack.
  size_t first_edge_among_names() const {
    size_t index = 0;
    while (!after(index).empty() && is_title_above_names(index)) ++index;
    const Sample& sample = samples_[index];
    if (after(index).empty() || std::ranges::any_of(sample.words, is_number)) return index;
    if (is_usual_header(index) || heads_weights(index)) return index + 1;
    // The only names above a table of numbers are likelier a header, but nothing proves it.
    if (std::ranges::all_of(after(index), has_numeric_ends)) fail_unclear(sample);
    return index;
  }

  bool is_title_above_names(size_t index) const {
    const Sample& sample = samples_[index];
    const size_t width = samples_.back().words.size();
    if (has_numeric_ends(sample) || sample.words.size() == width) return false;
    if (may_be_damaged_edge(sample, width)) return false;
    const Words own = split(sample.row->text, guess_separator(sample.row->text));
    if (recurs(own, after(index), std::identity{})) return false;
    // Above names, two or three words are an edge that has lost or gained its weight.
    return sample.words.size() < 2 || sample.words.size() > 3 || has_numeric_ends(samples_.back());
  }

  // "node1,node2" or "user,item", unless the nodes below have such names themselves.
  bool is_usual_header(size_t index) const {
    const Words& words = samples_[index].words;
    return words.size() >= 2 && role_of(words[0]) != Role::Unknown && role_of(words[1]) != Role::Unknown &&
           !recurs(words, after(index), family_of);
  }

  // A word above a column of weights.
  bool heads_weights(size_t index) const {
    const Words& words = samples_[index].words;
    const Words& below = samples_[index + 1].words;
    return words.size() == 3 && below.size() == 3 && is_number(below[2]) && !is_like_number(words[2]) &&
           !recurs(words, after(index), std::identity{});
  }

  static Columns columns_of(const Sample& edge) {
    const size_t first = edge.margin;
    if (edge.words.size() > 3) {
      edge.row->place.fail(
          "expected 'source target [weight]', but {} has {} fields; name the columns in a header, and quote "
          "a "
          "field that holds a separator",
          excerpt(edge.row->text), edge.words.size());
    }
    if (edge.words.size() == 3) return {first, first + 1, first + 2, first + 3};
    return {first, first + 1, {}, first + 2};
  }

  bool relabel_;
  Separator separator_;
  std::vector<Sample> samples_;
};

}  // namespace

Layout find_layout(std::span<const Row> rows, std::string_view comment, bool relabel) {
  return LayoutFinder(rows, relabel).find(comment);
}

}  // namespace tilewright::detail::io
