// The vocabulary of headers.
#include "kernels/io/graph_formats.hpp"

namespace tilewright::detail::io {
namespace {

using enum Role;

constexpr std::pair<Role, std::string_view> kVocabulary[] = {
    {Source, "source src from origin sender start citing follower"},
    {Target, "target tgt trg dst dest destination to receiver recipient end cited followee followed"},
    {Weight, "weight edgeweight w wt value val"},
    {Node,
     "u v i j row col column head tail parent child user item person friend paper author page gene protein "
     "neighbor neighbour first second left right subject object caller callee"},
    {Ignored,
     "edge key type label kind time timestamp date year note notes comment comments remark remarks "
     "description"},
    {Measure,
     "weight value cost distance dist length capacity flow score rating count num total amount strength "
     "frequency freq similarity probability duration travel transit elapsed delay latency price mean avg "
     "per"},
    {Attribute,
     "t ts tstamp stamp time timestamp timestep timeset datetime unixtime date epoch unix utc when at since "
     "until created updated year month week day hour step snapshot period round frame type etype edgetype "
     "reltype kind class category label rel relation relationship predicate role group layer community "
     "cluster color colour tag status split fold directed direction id idx key eid rid uuid code name "
     "unnamed"},
};
constexpr std::string_view kFillers[] = {"node", "vertex", "entity", "index", "idx", "name", "id"};
constexpr std::string_view kPairs =
    "head/tail tail/head subject/object subj/obj s/t s/o h/t row/col parent/child user/item caller/callee";

// Returns the words of a name. Both "createdAt" and "created_at" have two.
Words parts_of(std::string_view name) {
  std::string spaced;
  for (const char c : name) {
    if (c >= 'A' && c <= 'Z' && !spaced.empty() && spaced.back() >= 'a') spaced += ' ';
    spaced += std::string_view("_-.[]<>").find(c) == std::string_view::npos ? c : ' ';
  }
  return words_of(spaced);
}

// Returns the name in lower case without its punctuation, and without the fillers around it.
std::string stem_of(std::string_view name) {
  std::string stem = join(parts_of(name), "");
  for (size_t before = 0; before != stem.size();) {
    before = stem.size();
    for (const std::string_view filler : kFillers) {
      if (stem.ends_with(filler)) stem.resize(stem.size() - filler.size());
      if (stem.starts_with(filler)) stem.erase(0, filler.size());
    }
  }
  return stem;
}

// Returns the columns whose names have one of the `wanted` roles.
std::vector<size_t> find_all(const Words& names, std::initializer_list<Role> wanted) {
  std::vector<size_t> found;
  for (size_t column = 0; column < names.size(); ++column) {
    if (std::ranges::count(wanted, role_of(names[column])) > 0) found.push_back(column);
  }
  return found;
}

// Returns the one letter of each name in which they differ: "12" for "id_1" and "id_2".
std::string difference(std::string_view first, std::string_view second) {
  const auto [left, right] = std::ranges::mismatch(first, second);
  if (left == first.end() || right == second.end() || is_number(first)) return "";
  return std::equal(left + 1, first.end(), right + 1, second.end()) ? lower_case(std::string{*left, *right})
                                                                    : "";
}

// Whether no name speaks against the usual order of source, target and one more, from column `first` on.
bool allows_usual_order(const Words& names, size_t first) {
  if (names.size() < first + 2 || names.size() > first + 3 || is_number(names[first])) return false;
  const auto is = [&](size_t column, auto... roles) {
    return first + column < names.size() && ((role_of(names[first + column]) == roles) || ...);
  };
  const auto is_id = [&](size_t column) {
    return std::ranges::count(parts_of(names[first + column]), "id") > 0;
  };
  const auto is_odd_end = [&](size_t column) { return is(column, Measure, Attribute) && !is_id(column); };
  if (is(0, Target, Weight, Ignored) || is(1, Source, Weight, Ignored) || is(2, Source, Target, Node))
    return false;
  // The last column is likelier to be an end in "index,actor,film" or "user_id,stars,movie_id".
  if (is(2, Unknown, Attribute) && (is(0, Filler) || is_odd_end(0) || is_odd_end(1) || is_id(2)))
    return false;
  return !is_one_of(difference(names[first], names[first + 1]), "10 21");
}

Columns find_ends(const Words& names, const Place& place) {
  const std::optional<Columns> pair = find_pair(names);
  // pandas and R write row numbers under an empty name.
  const size_t first = names.size() > 2 && (names[0].empty() || names[0] == "Unnamed: 0") ? 1 : 0;
  if (names_both_ends(names)) {
    const Columns named{find_all(names, {Source})[0], find_all(names, {Target})[0]};
    // In "node1,node2,start,end" the last two may be times.
    if (!pair || pair->target >= std::min(named.source, named.target)) return named;
  } else if (pair && find_all(names, {Source, Target}).empty()) {
    // In "id,friend1,friend2" the first column may be the source.
    if (pair->source == first || role_of(names[first]) != Filler) return *pair;
  } else if (allows_usual_order(names, first)) {
    return {first, first + 1};
  }
  place.fail("cannot tell the ends of an edge among {}; choose them with columns", excerpt(join(names)));
}

Columns columns_stated(Words names, const Place& place) {
  // Knowledge graphs abbreviate their relation, and sparse matrices their value.
  const std::string letters = lower_case(join(names, ","));
  if (is_one_of(letters, "h,r,t h,t,r s,p,o s,o,p s,r,o"))
    names[letters.find_first_of("rp") / 2] = "relation";
  if (letters == "i,j,v") names[2] = "value";

  Columns columns = find_ends(names, place);
  // An arc runs from its tail to its head, but a triple of a knowledge graph runs the other way.
  const auto is_relation = [](const std::string& name) { return stem_of(name).starts_with("rel"); };
  if (stem_of(names[columns.source]) == "tail" && std::ranges::any_of(names, is_relation))
    std::swap(columns.source, columns.target);
  std::vector<size_t> weights = find_all(names, {Weight});
  const bool named = !weights.empty();
  if (!named) weights = find_all(names, {Measure, Unknown});
  std::erase_if(weights, [&](size_t column) { return column == columns.source || column == columns.target; });
  if (weights.empty()) return columns;
  // A weight may go by any name, but only in its usual place after the ends.
  if (weights.size() > 1 || (!named && weights[0] < std::max(columns.source, columns.target)))
    place.fail("cannot tell whether column {} holds the weights; choose with columns",
               excerpt(names[weights[0]]));
  columns.weight = weights[0];
  columns.weight_is_assumed = !named && role_of(parts_of(names[weights[0]]).back()) != Measure;
  return columns;
}

Columns columns_chosen(const Words& names, const std::vector<Column>& chosen, const Place& place) {
  std::vector<size_t> positions;
  for (const Column& column : chosen) {
    const auto* name = std::get_if<std::string>(&column);
    if (name && std::ranges::count(names, *name) != 1)
      place.fail("columns has {}, which is not exactly once among {}", excerpt(*name), excerpt(join(names)));
    const size_t position =
        name ? std::ranges::find(names, *name) - names.begin() : std::get<int64_t>(column);
    if (std::ranges::count(positions, position) > 0) place.fail("columns has column {} twice", position);
    positions.push_back(position);
  }
  return {positions[0], positions[1], positions.size() > 2 ? std::optional(positions[2]) : std::nullopt};
}

}  // namespace

Role role_of(std::string_view name) {
  if (is_number(name)) return Unknown;
  std::string stem = stem_of(name);
  // "node1", "id_2" and "gene_a" are one of a pair.
  const bool numbered =
      name.size() > 1 && !stem.empty() && is_one_of(stem.substr(stem.size() - 1), "0 1 2 a b");
  if (numbered) stem = stem_of(stem.substr(0, stem.size() - 1));
  if (stem.empty()) return numbered ? Node : Filler;
  for (const auto& entry : kVocabulary) {
    const auto is_listed = [&](const std::string& word) { return is_one_of(word, entry.second); };
    if (is_listed(stem) && (!numbered || entry.first == Node)) return entry.first;
    if (entry.first > Ignored && std::ranges::any_of(parts_of(name), is_listed)) return entry.first;
  }
  return Unknown;
}

bool names_both_ends(const Words& names) {
  return find_all(names, {Source}).size() == 1 && find_all(names, {Target}).size() == 1;
}

std::optional<Columns> find_pair(const Words& names) {
  constexpr size_t kSearched = 8;  // The ends of an edge stand early, and the search is quadratic.
  for (size_t target = 1; target < std::min(names.size(), kSearched); ++target) {
    for (size_t source = 0; source < target; ++source) {
      if (is_one_of(difference(names[source], names[target]), "01 12 ab ij uv xy") ||
          is_one_of(stem_of(names[source]) + "/" + stem_of(names[target]), kPairs))
        return Columns{source, target};
    }
  }
  return std::nullopt;
}

Columns columns_under(const Words& names, const std::vector<Column>& chosen, const Place& place) {
  Columns columns = chosen.empty() ? columns_stated(names, place) : columns_chosen(names, chosen, place);
  const auto type = std::ranges::find_if(
      names, [](const std::string& name) { return is_one_of(stem_of(name), "type edgetype direction"); });
  if (type != names.end()) columns.direction = type - names.begin();
  return columns;
}

}  // namespace tilewright::detail::io
