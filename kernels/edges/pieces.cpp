#include "kernels/edges/pieces.hpp"

#include <utility>

#include "kernels/support/search.hpp"
#include "tilewright/precompile.hpp"

namespace tilewright::detail {
namespace {

using Body = std::function<void(const Piece&)>;

Piece one_group(const tl::Scalar<int64_t>& group, const tl::Scalar<int64_t>& size,
                const tl::Scalar<int64_t>& begin, const tl::Scalar<int64_t>& end) {
  return {tl::full<int64_t>(1, group), tl::full<int64_t>(1, size), tl::full<bool>(1, true), begin, end};
}

using Ranks = tl::View<const int32_t>;

template <class Rank, class... Mask>
auto field(const Ranks& ranks, Ranking::Field which, const Rank& rank, const Mask&... mask) {
  return tl::cast<int64_t>(tl::load(ranks.at(int{which}, rank), mask...));
}

Piece chunk_of_long_group(const Pieces& pieces, const Ranks& ranks) {
  auto program = tl::program_id(0);
  tl::Var rank = program;
  tl::if_(pieces.takes_parts(), [&] {
    rank = find_last(pieces.long_groups, pieces.PROBES, [&](const auto& tried, const auto& present) {
      return field(ranks, Ranking::kFirstPart, tried, present) <= program;
    });
  });
  const auto own = [&](Ranking::Field which) { return field(ranks, which, rank.get()); };
  auto begin = own(Ranking::kBegin);
  auto size = own(Ranking::kSize);
  auto first_part = own(Ranking::kFirstPart);
  auto chunk = tl::where(pieces.takes_parts(), program - first_part + 1, 0);
  Piece piece = one_group(own(Ranking::kGroup), size, begin + (chunk << pieces.chunk_bits),
                          begin + tl::minimum(size, (chunk + 1) << pieces.chunk_bits));
  piece.parts.emplace(
      Piece::Parts{pieces.pass, pieces.takes_parts(), program, first_part,
                   tl::where(pieces.takes_parts(), 0, first_part + ((size - 1) >> pieces.chunk_bits))});
  return piece;
}

Piece groups_abreast(const Pieces& pieces, const Ranks& ranks) {
  auto first = pieces.long_groups + (tl::program_id(0) - pieces.long_groups) * pieces.LANES;
  auto rank = first + tl::arange(0, pieces.LANES);
  auto exists = rank < ranks.size(1);
  const auto of_lanes = [&](Ranking::Field which) { return field(ranks, which, rank, exists); };
  return {of_lanes(Ranking::kGroup),           of_lanes(Ranking::kSize), exists, 0,
          field(ranks, Ranking::kSize, first), of_lanes(Ranking::kBegin)};
}

void for_each_by_rank(const Pieces& pieces, const Ranks& ranks, const Body& body) {
  if (pieces.pass == Pass::Parts) return body(chunk_of_long_group(pieces, ranks));
  tl::if_(pieces.takes_parts() || tl::program_id(0) < pieces.long_groups, [&] {
    body(chunk_of_long_group(pieces, ranks));
  }).else_([&] { body(groups_abreast(pieces, ranks)); });
}

void for_each_by_chunks(const Pieces& pieces, const Body& body) {
  const Indices& starts = pieces.starts;
  const tl::Scalar<bool> takes_parts = pieces.takes_parts();
  auto first = tl::program_id(0) * pieces.per_program;
  auto units = tl::where(takes_parts, first + 1, starts.size(0) - 1);
  auto chunk_size = tl::Scalar<int64_t>(1) << pieces.chunk_bits;
  for (auto unit : tl::range(first, tl::minimum(first + pieces.per_program, units))) {
    tl::Var found = unit;
    tl::if_(takes_parts, [&] {
      found = find_last(starts.size(0) - 1, pieces.PROBES, [&](const auto& group, const auto& present) {
        return tl::load(starts.at(group), present) <= unit * chunk_size;
      });
    });
    const tl::Scalar<int64_t> group = found;
    // A GPU goes on after it has reported a bad start.
    auto begin = tl::clamp(tl::load(starts.at(group)), 0, pieces.positions);
    auto end = tl::clamp(tl::load(starts.at(group + 1)), begin, pieces.positions);
    auto first_part = ((begin + chunk_size - 1) >> pieces.chunk_bits) + 1;
    auto end_part = (end + chunk_size - 1) >> pieces.chunk_bits;
    tl::if_(!takes_parts || (unit >= first_part && unit < end_part), [&] {
      Piece piece = one_group(group, end - begin, tl::where(takes_parts, unit * chunk_size, begin),
                              tl::minimum(end, tl::where(takes_parts, unit + 1, first_part) * chunk_size));
      piece.parts.emplace(
          Piece::Parts{pieces.pass, takes_parts, unit, first_part, tl::where(takes_parts, 0, end_part)});
      body(piece);
    });
  }
  // Last, since after a check the compiler no longer knows that a warp stays together.
  if (pieces.complaint != Complaint::None) {
    const int probes = pieces.PROBES;
    tl::if_(takes_parts, [&] {
      for (auto first : tl::range(tl::program_id(0) * probes, starts.size(0), tl::num_programs(0) * probes))
        expect_pointers(pieces.complaint, starts, first + tl::arange(0, probes), pieces.positions);
    });
  }
}

}  // namespace

void Piece::finish(const Write& as_part, const Write& as_groups) const {
  if (!parts || parts->pass == Pass::Groups) return as_groups(group, exists);
  tl::if_(parts->is_one, [&] { as_part(tl::full<int64_t>(1, parts->own), exists); }).else_([&] {
    as_groups(group, exists);
  });
}

Pieces Pieces::with_tiles(int lanes, int depth) const {
  Pieces other = *this;
  other.LANES = tl::Constexpr<int>(lanes);
  other.DEPTH = tl::Constexpr<int>(depth);
  return other;
}

void Pieces::for_each(const Body& body) const {
  ranks ? for_each_by_rank(*this, *ranks, body) : for_each_by_chunks(*this, body);
}

void Pieces::for_bad_groups(const std::function<void(const tl::Tile<int64_t, 1>&)>& body) const {
  if (bad_edges != BadEdges::Poisoned || edges || ranks || pass == Pass::Parts) return;
  auto first = tl::program_id(0) * per_program;
  for (auto group : tl::range(
           first, tl::where(takes_parts(), first, tl::minimum(first + per_program, starts.size(0) - 1)))) {
    auto begin = tl::load(starts.at(group));
    auto end = tl::load(starts.at(group + 1));
    tl::if_(begin < 0 || end < begin || end > positions, [&] { body(tl::full<int64_t>(1, group)); });
  }
}

void Pieces::for_edges(const Piece& piece, const std::function<void(const EdgeTile&)>& body) const {
  const auto visit = [&](const tl::Tile<int64_t, 1>& position, const tl::Tile<bool, 1>& present) {
    const auto look_up = [&](const Indices& table) {
      Rows rows{tl::load(table.at(position), present)};
      if (LEAD > 0)
        rows.soon.emplace(tl::load(table.at(tl::minimum(tl::select(position, 0, 0) + LEAD, positions - 1))));
      return rows;
    };
    const Rows listed = edges ? look_up(*edges) : Rows{position};
    const Rows marked = others ? look_up(*others) : listed;
    const bool has_marks = bad_edges != BadEdges::None && edges;
    auto is_bad = has_marks && marked.number < 0;
    const Rows other{tl::where(is_bad, ~marked.number, marked.number), marked.soon};
    const Rows own{tl::broadcast_to(piece.group, {LANES})};
    EdgeTile tile{present && !is_bad, others ? listed : other, side == Side::Target ? other : own,
                  side == Side::Target ? own : other};
    if (has_marks && bad_edges == BadEdges::Poisoned)
      tile.poisoning.emplace(EdgeTile::Poisoning{is_bad, present});
    body(tile);
  };
  if (piece.begins) {
    for (auto step : tl::range(piece.begin, piece.end, DEPTH)) {
      for (int n = 0; n < DEPTH; ++n) visit(*piece.begins + step + n, step + n < piece.group_size);
    }
    return;
  }
  for (auto first : tl::range(piece.begin, piece.end, LANES * DEPTH)) {
    for (int n = 0; n < DEPTH; ++n) {
      auto position = first + n * LANES + tl::arange(0, LANES);
      visit(position, position < piece.end || LANES * DEPTH == 1);
    }
  }
}

void Pieces::for_parts(
    const Piece& piece,
    const std::function<void(const tl::Tile<int64_t, 1>&, const tl::Tile<bool, 1>&)>& body) const {
  if (!piece.parts || pass == Pass::Parts) return;
  for (auto first : tl::range(piece.parts->first, piece.parts->end, LANES)) {
    auto chunk = first + tl::arange(0, LANES);
    body(chunk, chunk < piece.parts->end || LANES == 1);
  }
}

PiecePlan::PiecePlan(const Call& call, EdgeSet& edges, Side side, int64_t width, int slice)
    : stream_(call.stream()),
      groups_(group_by(call, edges, side)),
      bad_edges_(edges.bad_edges(call)),
      side_(side),
      positions_(edges.count),
      shares_kernel_(!call.on_gpu() || uses_general_tiles()) {
  const auto padded = static_cast<int>(next_power_of_two(std::max(slice, 1)));
  groups_.ranking ? go_by_rank(slice, padded) : go_by_chunks(call, edges, width, padded);
}

void PiecePlan::go_by_rank(int slice, int padded) {
  ranks_ = groups_.ranking->table;
  long_groups_ = groups_.ranking->long_groups;
  chunks_ = groups_.ranking->parts;
  chunk_bits_ = groups_.ranking->chunk_bits;
  probes_ = 32;
  warps_ = std::clamp(padded / 512, 4, 32);
  // A row that no wide access fits takes more threads, which leaves room for fewer lanes.
  const int most_lanes = slice <= 4 || slice % 4 == 0 ? 32 : 16;
  groups_per_program_ = lanes_ = std::clamp(32 * warps_ * 4 / padded, 1, most_lanes);
  depth_ = 4;
}

void PiecePlan::go_by_chunks(const Call& call, EdgeSet& edges, int64_t width, int padded) {
  // One program combines all parts of a group, so their number grows no faster than their size.
  chunk_bits_ = std::max(
      {call.on_gpu() ? 7 : 10, bits_of(positions_) / 2 - 3, bits_of(std::max<int64_t>(width - 1, 0))});
  const int64_t chunk = int64_t{1} << chunk_bits_;
  const bool has_parts = edges[side_].nodes > 0 && std::min(groups_.longest, positions_) > chunk;
  chunks_ = has_parts ? cdiv(positions_, chunk) : 0;
  if (!has_parts || width == 0) launch_pending_checks(call, edges);
  complaint_ = std::exchange(edges[side_].unchecked, Complaint::None);

  const int64_t degree = positions_ / std::max<int64_t>(edges[side_].nodes, 1) + 1;
  groups_per_program_ = static_cast<int>(
      std::clamp<int64_t>((call.on_gpu() ? std::max(2048 / padded, 32) : 1024) / degree, 1, 256));
  if (call.on_gpu()) {
    // A warp has a group, and each of its threads four loads of 16 bytes in flight.
    constexpr int kForAWarp = 512;
    probes_ = 32;
    lanes_ = std::clamp(kForAWarp / padded, 1, 32);
    warps_ = std::clamp(padded / kForAWarp, 1, 32);
  } else {
    lead_ = std::clamp(1024 / padded, 4, 32);  // about 4 KiB are on their way from memory
  }
}

}  // namespace tilewright::detail
