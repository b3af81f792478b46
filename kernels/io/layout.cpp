// Tells titles and headers from edges. Taking a damaged edge for a title, or a header for an edge between
// two names, would change the graph without a word, so each rule below says what it takes as evidence.
#include <map>
#include <set>

#include "kernels/io/graph_formats.hpp"

namespace tilewright::detail::io {
namespace {

using std::ranges::all_of, std::ranges::any_of, std::ranges::count;

struct Row : Line {
  Words cells;
  Words words;  // These cells would be the edge: the chosen ones, or else all from the first that is filled.
};

bool starts_with_numbers(const Words& words) {
  return words.size() >= 2 && is_number(words[0]) && is_number(words[1]);
}
bool has_numeric_ends(const Row& row) { return starts_with_numbers(row.words); }
bool is_usual(const std::string& name) { return role_of(name) <= Role::Ignored; }
bool is_known(const std::string& name) { return role_of(name) != Role::Unknown; }

// Returns the separator of most rows. A tie goes to the later rows, since titles come first.
Separator common_separator(const std::vector<Line>& rows, const ReadGraphOptions& options) {
  std::map<Separator, int> votes;
  Separator best = Separator::Blanks;
  std::set<ptrdiff_t> tab_counts;
  for (const Line& row : rows) {
    const Separator guess = guess_separator(row.text);
    if (const int count = ++votes[guess]; count >= votes[best]) best = guess;
    if (guess == Separator::AlignedTabs) tab_counts.insert(count(row.text, '\t'));
  }
  // Where any row has tabs, "Bo Lind" is one name.
  if (best == Separator::Blanks && options.relabel && !tab_counts.empty()) best = Separator::AlignedTabs;
  // A table has equally many tabs in each row, and a row without gaps shows that they do not align it.
  const auto has_gap = [](const Line& row) { return row.text.find("\t\t") != std::string::npos; };
  const bool is_table = tab_counts.size() == 1 && (!options.columns.empty() || !all_of(rows, has_gap));
  return best == Separator::AlignedTabs && is_table ? Separator::Tabs : best;
}

// Whether `word` is a number, or what is left of one.
bool is_like_number(std::string_view word) {
  const size_t start = word.find_first_not_of("+-.,");
  if (start == std::string::npos) return !word.empty();
  return is_digit(word[start]) || is_one_of(lower_case(word.substr(start)), "nan inf na n/a null none ?");
}

// Whether a row above edges of `width` fields has too much of an edge in it to be prose.
bool may_be_damaged_edge(const Row& row, size_t width) {
  const Words own = cells_of(row.text);
  const auto numbers = static_cast<size_t>(std::ranges::count_if(row.words, is_number));
  if (numbers > 0 && 2 * numbers >= row.words.size() && row.words.size() <= width + 1) return true;
  if (row.words.size() == width && any_of(row.words, is_like_number)) return true;
  return !own.empty() && own.size() <= width && is_like_number(own[0]) && !is_number(own[0]);
}

// Returns what "node1" shares with "node7", and "u" with "x".
std::string family_of(const std::string& name) {
  if (name.size() == 1 && !is_digit(name[0])) return "letter";
  return name.substr(0, name.find_last_not_of("0123456789") + 1);
}

// Whether one of the first two `words` is an end of an edge in `rest`, once both pass `key`.
template <class Key = std::identity>
bool recurs(const Words& words, std::span<const Row> rest, const Key& key = {}) {
  const auto ends = [](const Words& all) { return std::span(all).first(std::min<size_t>(all.size(), 2)); };
  return any_of(rest, [&](const Row& other) {
    // Joined files repeat their header.
    return other.words != words &&
           std::ranges::find_first_of(ends(words), ends(other.words), {}, key, key) != ends(words).end();
  });
}

// Whether `cells` count from 0, as the header of a pandas table without names does. Its index has no number.
bool counts_up(const Words& cells, size_t first) {
  size_t column = first;
  while (column < cells.size() && cells[column] == std::to_string(column - first)) ++column;
  return column == cells.size() && column >= first + 2;
}

class LayoutFinder {
 public:
  LayoutFinder(const Head& head, const ReadGraphOptions& options)
      : head_(head), options_(options), separator_(common_separator(head.rows, options)) {
    for (const Column& column : options.columns) {
      if (const auto* name = std::get_if<std::string>(&column)) chosen_names_.push_back(*name);
    }
    for (const Line& line : head.rows) rows_.push_back(row_of(line));
  }

  Layout find() const {
    if (const std::optional<size_t> header = explicit_header()) return below(rows_[*header], *header + 1);
    const Row* header = nullptr;
    size_t first = 0;
    // Among names, all that follows a header is an edge.
    for (; first < rows_.size() && !(header && options_.relabel); ++first) {
      const Kind kind = kind_of(first);
      if (kind == Kind::Edge || (kind == Kind::Title && after(first).empty())) break;
      if (kind == Kind::Header) header = &rows_[first];
    }
    if (header) return below(*header, first);
    const Row& edge = rows_[first];
    const Words names = header_in_comment(edge);
    if (!names.empty() || !options_.columns.empty()) {
      const Columns columns = columns_under(names.empty() ? edge.cells : names, options_.columns, edge.place);
      return {separator_, columns, width_of(edge), first, edge};
    }
    if (edge.words.size() > 3) {
      edge.place.fail(
          "expected 'source target [weight]', but {} has {} fields; choose among them with columns, and "
          "quote a field that holds a separator",
          excerpt(edge.text), edge.words.size());
    }
    const size_t margin = edge.cells.size() - edge.words.size();
    const bool weighted = edge.words.size() == 3;
    const Columns columns{margin, margin + 1, weighted ? std::optional(margin + 2) : std::nullopt, weighted};
    return {separator_, columns, margin + (weighted ? 3 : 2), first, edge, false, margin};
  }

 private:
  enum class Kind { Title, Header, Edge };

  bool by_position() const { return !options_.columns.empty() && chosen_names_.empty(); }
  std::span<const Row> after(size_t index) const { return std::span(rows_).subspan(index + 1); }
  // Returns the row at `index`, or the last if there are fewer.
  const Row& row_near(size_t index) const { return rows_[std::min(index, rows_.size() - 1)]; }
  size_t first_numeric() const { return std::ranges::find_if(rows_, has_numeric_ends) - rows_.begin(); }

  Row row_of(const Line& line) const {
    Row row{line, cells_of(line.text, separator_), {}};
    // Numbers are safe to split at a separator of their own.
    const Words own = cells_of(line.text);
    if (own.size() > row.cells.size() && starts_with_numbers(own)) row.cells = own;
    if (!by_position())
      row.words.assign(std::ranges::find_if_not(row.cells, &std::string::empty), row.cells.end());
    for (const Column& column : options_.columns) {
      if (by_position() && std::get<int64_t>(column) < std::ssize(row.cells))
        row.words.push_back(row.cells[std::get<int64_t>(column)]);
    }
    return row;
  }

  // The empty cells at the end of a row count too.
  size_t width_of(const Row& row) const {
    const size_t separators = count(row.text, character_of(separator_));
    return std::max(row.cells.size(), separator_ >= Separator::Tabs ? separators + 1 : 0);
  }

  // Returns the names in a header above rows like `edge`.
  Words names_in(std::string_view header, const Row& edge) const {
    const Separator own = guess_separator(header);
    Words names =
        cells_of(header, own == Separator::AlignedTabs && separator_ == Separator::Tabs ? separator_ : own);
    // "Source Node  Target Node" has two columns.
    if (own == Separator::Blanks && names.size() > edge.cells.size() && names_both_ends(names))
      std::erase_if(names, [](const std::string& name) { return role_of(name) == Role::Filler; });
    return names;
  }

  bool states_the_ends(const Words& names) const {
    if (chosen_names_.empty()) return names_both_ends(names) && std::ranges::none_of(names, is_number);
    return all_of(chosen_names_, [&](const std::string& name) { return count(names, name) > 0; });
  }

  // A row that names the source and the target is the header, and those above it are titles.
  std::optional<size_t> explicit_header() const {
    for (size_t index = 0; index < std::min(first_numeric() + 1, rows_.size()); ++index) {
      const Row& edge = row_near(index + 1);
      const Words names = names_in(rows_[index].text, edge);
      if (!states_the_ends(names)) continue;
      if (!chosen_names_.empty()) return index;
      // "Flights from Oslo to Rome" is a title.
      if (guess_separator(rows_[index].text) == Separator::Blanks && names.size() > edge.cells.size() &&
          !all_of(names, is_usual))
        continue;
      // "from to" may also be one edge among words. Rows of its shape above it would then be edges too.
      const Row& shaped = *std::ranges::find_if(
          rows_, [&](const Row& row) { return row.words.size() == rows_[index].words.size(); });
      if (&shaped == &rows_[index] || has_numeric_ends(edge) || after(index).empty()) return index;
      refuse_as_unclear(shaped);
      break;
    }
    return std::nullopt;
  }

  Kind kind_of(size_t index) const {
    const Row& row = rows_[index];
    const Row& next = row_near(index + 1);
    const Row& model = row_near(first_numeric());
    const size_t width = model.words.size();
    const bool has_index = row.cells[0] == "Unnamed: 0" || (row.cells[0].empty() && !next.cells[0].empty());
    if (has_index && counts_up(row.cells, 1)) return Kind::Header;
    if (counts_up(row.cells, 0) && row.cells.size() > 3 && !options_.columns.empty()) refuse_as_unclear(row);
    // A name that comes again is a node.
    if (has_numeric_ends(row) || may_be_damaged_edge(row, width) ||
        recurs(by_position() ? row.words : cells_of(row.text), after(index)))
      return Kind::Edge;
    if (may_be_lone_name(index)) return refuse_as_unclear(row);
    if (row.words.size() != width && width_of(row) != width_of(model)) {
      // R leaves its row numbers out of the header, which as a title would let them stand for sources.
      if (row.words.size() == 2 && width == 3 && (row.text.starts_with('"') || is_usual_header(index)))
        return Kind::Header;
      // Above names, two or three words are an edge that has lost or gained its weight.
      return row.words.size() < 2 || row.words.size() > 3 || has_numeric_ends(model) ? Kind::Title
                                                                                     : Kind::Edge;
    }
    if (row.words.size() < 2) return Kind::Title;
    if (is_usual_header(index) && !(after(index).empty() && options_.relabel)) return Kind::Header;
    if (!options_.relabel) {
      // Ids are numbers, so text above them is a heading, but only one such row may have an edge's shape.
      if (!has_numeric_ends(model) || after(index).empty()) return Kind::Edge;
      if (!has_numeric_ends(next) && next.words.size() == width && !is_usual_header(index + 1))
        return Kind::Edge;
      // Between blanks, a short title has as many words as a header by chance.
      return separator_ != Separator::Blanks || any_of(row.cells, is_known) || find_pair(row.cells)
                 ? Kind::Header
                 : Kind::Title;
    }
    if (heads_numbers(row, next)) return Kind::Header;
    // The only names above a table of numbers are likelier a header, but nothing proves it.
    if (after(index).empty() ? is_usual_header(index) : all_of(after(index), has_numeric_ends))
      refuse_as_unclear(row);
    return Kind::Edge;
  }

  // Right above names between tabs, "Bo Lind" may be a title or a row that has lost its other end.
  bool may_be_lone_name(size_t index) const {
    const Row& next = row_near(index + 1);
    const size_t words = cells_of(rows_[index].text, Separator::Blanks).size();
    return options_.relabel && character_of(separator_) == '\t' && rows_[index].words.size() == 1 &&
           (words == 2 || words == 3) && next.place.line == rows_[index].place.line + 1 &&
           !has_numeric_ends(next) && !is_usual_header(index + 1);
  }

  // Whether the row is like "node1,node2" or "h,r,t", and the nodes below have no such names themselves.
  bool is_usual_header(size_t index) const {
    const Words& words = rows_[index].words;
    if (rows_[index].cells.size() > 2 && find_pair(rows_[index].cells) &&
        std::ranges::none_of(rows_[index].cells, is_number))
      return true;
    return words.size() >= 2 && is_usual(words[0]) && is_usual(words[1]) &&
           !recurs(words, after(index), family_of);
  }

  // Whether the row has a word above a number in a column that holds no nodes, such as the weights.
  static bool heads_numbers(const Row& row, const Row& next) {
    for (size_t column = 0; column < std::min(row.cells.size(), next.cells.size()); ++column) {
      const std::string& cell = row.cells[column];
      const bool is_word = !is_like_number(cell) && (column == 0 || !cell.empty());
      if (is_word && is_number(next.cells[column]) && cell != row.words[0] && cell != row.words[1])
        return true;
    }
    return false;
  }

  // numpy.savetxt and the SNAP collection put their header in the last comment above the edges.
  Words header_in_comment(const Row& edge) const {
    std::string_view text;
    for (const Line& comment : head_.comments)
      text = comment.place.line < edge.place.line ? comment.text : text;
    const Words names = names_in(text.substr(std::min(text.find_first_not_of("#% \t"), text.size())), edge);
    if (names.size() < 2 || names.size() < edge.cells.size() || names.size() > width_of(edge)) return {};
    // "# from A to" is as likely to be prose, so the ends must lead unless every name is known.
    const Words telling =
        all_of(names, is_known) || !chosen_names_.empty() ? names : Words{names[0], names[1]};
    return states_the_ends(telling) || find_pair(telling) ? names : Words{};
  }

  Layout below(const Row& header, size_t first) const {
    const Words names = names_in(header.text, row_near(first));
    const size_t width = std::max(names.size(), by_position() ? width_of(row_near(first)) : 0);
    return {separator_, columns_under(names, options_.columns, header.place), width, first, header, true};
  }

  // Throws, unless skip_rows has settled that the row is an edge.
  Kind refuse_as_unclear(const Row& row) const {
    if (head_.starts_with_edge) return Kind::Edge;
    row.place.fail(
        "cannot tell whether {} is a heading or an edge; pass skip_rows={} for a heading, or skip_rows=0 for "
        "an edge",
        excerpt(row.text), row.place.line);
  }

  const Head& head_;
  const ReadGraphOptions& options_;
  Separator separator_;
  Words chosen_names_;
  std::vector<Row> rows_;
};

}  // namespace

Layout find_layout(const Head& head, const ReadGraphOptions& options) {
  return head.rows.empty() ? Layout{} : LayoutFinder(head, options).find();
}

}  // namespace tilewright::detail::io
