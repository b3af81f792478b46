// MatrixMarket coordinate files. Entry (i, j, v) is an edge from j to i, so that aggregating gives A·X.
#include <cmath>

#include "kernels/io/graph_formats.hpp"

namespace tilewright::detail::io {
namespace {

// Returns the words of the banner, whose last two are the field and the symmetry.
Words parse_banner(std::string_view line, const Place& place) {
  Words words = words_of(line);
  const auto has = [&](std::string_view word) { return std::ranges::count(words, word) > 0; };
  if (has("array")) place.fail("a MatrixMarket array is a dense matrix, not a graph; save it as coordinate");
  if (has("vector")) place.fail("a MatrixMarket vector is not a graph");
  if (has("hermitian")) place.fail("a hermitian matrix is not a graph: its weights would be complex");
  if (words.size() != 5 || words[1] != "matrix" || words[2] != "coordinate")
    place.fail("expected '%%MatrixMarket matrix coordinate FIELD SYMMETRY', but found {}", excerpt(line));

  if (has("complex")) place.fail("a complex matrix is not a graph: weights are real");
  if (!is_one_of(words[3], "real double integer unsigned-integer pattern"))
    place.fail("unknown field {}: expected real, integer or pattern", excerpt(words[3]));
  if (!is_one_of(words[4], "general symmetric skew-symmetric"))
    place.fail("unknown symmetry {}: expected general, symmetric or skew-symmetric", excerpt(words[4]));
  if (has("pattern") && has("skew-symmetric"))
    place.fail("a pattern has no signs, so it cannot be skew-symmetric");
  return words;
}

class MatrixReader {
 public:
  MatrixReader(LineReader& lines, Words banner, const ReadGraphOptions& options)
      : lines_(lines), banner_(std::move(banner)), options_(options) {}

  EdgeList read() && {
    if (!next_row("rows columns entries", 3)) place().fail("the file ends before its size line");
    const int64_t size_line = place().line;
    rows_ = expect_size(fields_[0], "rows", place());
    columns_ = expect_size(fields_[1], "columns", place());
    const int64_t entries = expect_size(fields_[2], "entries", place());
    check_shape();

    int64_t count = 0;
    while (has_values_ ? next_row("row column value", 3) : next_row("row column", 2)) {
      if (++count > entries)
        place().fail("there are more entries than the {} that line {} declares", entries, size_line);
      read_entry();
    }
    if (count < entries)
      place().fail("the file ends after {} of the {} entries that line {} declares", count, entries,
                   size_line);
    weights_.finish();
    if (options_.undirected && !symmetric_) edges_.make_undirected();
    return std::move(edges_).build(options_.relabel ? 0 : columns_, options_.relabel ? 0 : rows_);
  }

 private:
  void check_shape() const {
    if (symmetric_ && options_.bipartite)
      place().fail("a matrix with a symmetry has one set of nodes; read it without bipartite");
    if (rows_ == columns_) return;
    if (symmetric_)
      place().fail("a matrix with a symmetry must be square, but this one is {} by {}", rows_, columns_);
    if (!options_.undirected && (options_.bipartite || !options_.relabel)) return;
    const char* advice = options_.undirected ? "without undirected" : "with bipartite, or without relabel";
    place().fail("the rows and columns of a {} by {} matrix are different nodes; read it {}", rows_, columns_,
                 advice);
  }

  void read_entry() {
    const int64_t row = index(0, "row", rows_);
    const int64_t column = index(1, "column", columns_);
    std::optional<double> value;
    if (has_values_) value = weights_.parse(fields_[2], place());
    if (banner_[3].ends_with("integer") && *value != std::trunc(*value))
      place().fail("value {} is not an integer, as the banner says it is", excerpt(fields_[2]));
    if (skew_ && row == column && *value != 0)
      place().fail("the diagonal of a skew-symmetric matrix is 0, but entry ({}, {}) is {}", row, column,
                   *value);

    const int64_t source = node(column, kSource);
    const int64_t target = node(row, kTarget);
    edges_.add(source, target, value);
    if (row == column || !symmetric_) return;
    // A file that stores both triangles under a symmetric banner would have every edge doubled.
    triangle_lines_[row > column] = place().line;
    if (const int64_t other = triangle_lines_[row < column]) {
      place().fail(
          "entry ({}, {}) is across the diagonal from that on line {}; store one triangle, or declare the "
          "matrix general",
          row, column, other);
    }
    edges_.add(/*source=*/target, /*target=*/source, skew_ ? -*value : value);
  }

  // Splits the next row into its `count` fields. Returns whether there was one.
  bool next_row(std::string_view expected, size_t count) {
    for (std::string_view row; lines_.next(row);) {
      if (classify(row) != LineKind::Row) continue;
      if (fields_.split(row, separator_) && fields_.size() == count) return true;
      separator_ = guess_separator(row);
      if (fields_.split(row, separator_) && fields_.size() == count) return true;
      place().fail("expected '{}', but found {}", expected, excerpt(row));
    }
    return false;
  }

  int64_t index(size_t field, std::string_view axis, int64_t size) const {
    const int64_t value = expect_whole(fields_[field], axis, place());
    if (value == 0) place().fail("{} is 0, but MatrixMarket counts from 1", axis);
    if (value > size) place().fail("{0} is {1}, but the matrix has {2} {0}s", axis, value, size);
    return value;
  }

  int64_t node(int64_t index, End end) {
    return options_.relabel ? edges_.table(end).number(std::to_string(index)) : index - 1;
  }

  Place place() const { return lines_.place(); }

  LineReader& lines_;
  Words banner_;
  const ReadGraphOptions& options_;
  bool has_values_ = banner_[3] != "pattern";
  bool symmetric_ = banner_[4] != "general";  // A skew-symmetric matrix counts as well.
  bool skew_ = banner_[4] == "skew-symmetric";
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  int64_t triangle_lines_[2] = {};  // These lines have the latest entries above and below the diagonal.
  Separator separator_ = Separator::Blanks;
  Fields fields_;
  WeightParser weights_;
  EdgeBuilder edges_{has_values_, options_.bipartite};
};

}  // namespace

bool is_matrix_market_banner(std::string_view line) {
  const size_t start = line.find_first_not_of(" \t\"");
  if (start == std::string_view::npos || line[start] != '%') return false;
  const Words words = words_of(line);
  if (words.empty() || !words[0].starts_with("matrixmarket")) return false;
  // Some collections write one "%". A comment that merely starts with the word is still a comment.
  return line.substr(start).starts_with("%%") || (words.size() > 1 && words[1] == "matrix");
}

EdgeList read_matrix_market(LineReader& lines, std::string_view banner, const ReadGraphOptions& options) {
  if (!options.columns.empty())
    lines.place().fail("a MatrixMarket file has a fixed layout; read it without columns");
  return MatrixReader(lines, parse_banner(banner, lines.place()), options).read();
}

}  // namespace tilewright::detail::io
