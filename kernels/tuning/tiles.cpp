#include "kernels/tuning/tiles.hpp"

#include <algorithm>
#include <bit>

#include "kernels/tuning/cpu.hpp"
#include "kernels/tuning/gpu.hpp"

namespace tilewright::detail::tuning {
namespace {

constexpr int kWarp = 32;
constexpr int kMostWarps = 32;

int bits_of(int64_t count) { return static_cast<int>(std::bit_width(static_cast<uint64_t>(count))); }
int padded(int slice) { return static_cast<int>(next_power_of_two(std::max(slice, 1))); }

int whole_row_or(int usual, int64_t width) {
  return width <= gpu::kWidestWholeRow && width % gpu::kLineElements != 0 ? gpu::kWidestWholeRow : usual;
}

// The elements of the widest access.
int vector_of(DType type) { return size_of(type) == 2 ? 8 : 4; }

EdgeTileLimits limits_on_gpu(EdgeKernel kernel, int64_t width, DType type) {
  constexpr EdgeTileLimits kSorted = gpu::kSortedAtomicTile;
  switch (kernel) {
    case EdgeKernel::Map: return gpu::kMapTile;
    case EdgeKernel::ColumnSum: return gpu::kColumnSumTile;
    case EdgeKernel::Atomics: return gpu::kAtomicTile;
    case EdgeKernel::SortedAtomics: return kSorted;
    case EdgeKernel::Runs: return {whole_row_or(kSorted.widest, width), kSorted.elements, kSorted.most_edges};
    case EdgeKernel::Hubs: return gpu::kHubTile;
    case EdgeKernel::Csr: return {gpu::kCsrSlice, 1, 1};
    case EdgeKernel::LocalCsr: return {gpu::kLocalCsrSlice * vector_of(type) / 4, 1, 1};
    default: return {whole_row_or(gpu::kSortedCsrSlice * vector_of(type) / 4, width), 1, 1};
  }
}

EdgeTileLimits limits_on_cpu(EdgeKernel kernel) {
  return kernel == EdgeKernel::Map || kernel == EdgeKernel::ColumnSum ? cpu::kMapTile : cpu::kAtomicTile;
}

}  // namespace

int even_slice(const Target& target, int64_t width, int widest) {
  if (target.is_shape_generic)
    return width == 1
               ? 1
               : std::min(widest, width <= kNarrowGenericSlice ? kNarrowGenericSlice : kWideGenericSlice);
  if (width <= widest) return static_cast<int>(std::max<int64_t>(width, 1));
  return static_cast<int>(cdiv(cdiv(width, cdiv(width, widest)), kSliceMultiple) * kSliceMultiple);
}

EdgeTiling tile_edges(const Target& target, EdgeKernel kernel, int64_t width, DType type) {
  if (kernel == EdgeKernel::Csr && !target.is_gpu && !target.is_shape_generic && width > cpu::kWidestCsrRow)
    return {cpu::kCsrSlice, 1, cdiv(width, cpu::kCsrSlice), width % cpu::kCsrSlice == 0};
  const EdgeTileLimits most = target.is_gpu ? limits_on_gpu(kernel, width, type) : limits_on_cpu(kernel);
  const int slice = even_slice(target, width, most.widest);
  const int elements =
      target.is_shape_generic ? std::min(most.elements, kMostGenericElements) : most.elements;
  return {slice, std::clamp(elements / padded(slice), 1, most.most_edges), cdiv(width, slice),
          slice == 1 || (width % slice == 0 && !target.is_shape_generic)};
}

bool SpmmTiling::prefers_short(const Target& target, int64_t edges) const {
  return edges / long_tile.edges * long_tile.slices < target.scaled(gpu::kProgramsForLongBlocks);
}

SpmmTiling tile_spmm(const Target& target, int64_t width, bool may_have_runs) {
  const auto tile = [&](int edges, int widest) {
    const int slice = even_slice(target, width, widest);
    return EdgeTiling{slice, edges, cdiv(width, slice), width % slice == 0};
  };
  const auto only = [](const EdgeTiling& own) { return SpmmTiling{own, own}; };
  if (!target.is_gpu) return only(tile(cpu::kAtomicTile.most_edges, cpu::kWidestSlice));
  if (width <= gpu::kRowOfAThread) return only(tile(gpu::kNarrowSpmmBlock, gpu::kRowOfAThread));
  if (may_have_runs) return only(tile_edges(target, EdgeKernel::Runs, width));
  EdgeTiling short_tile = tile(0, gpu::kWidestWholeRow);
  short_tile.edges =
      padded(short_tile.slice) < gpu::kWidestWholeRow ? gpu::kShortSpmmBlock : gpu::kShortSpmmBlock / 2;
  return {short_tile, tile(gpu::kLongSpmmBlock, gpu::kAtomicTile.widest)};
}

CsrSchedule schedule_by_degree(int slice, const Gathering& gathering) {
  const int vector = slice % vector_of(gathering.type) == 0 ? vector_of(gathering.type) : 4;
  const bool is_wide = slice % vector == 0 && gathering.width % vector == 0;
  const int warps = std::clamp(padded(slice) / gpu::kElementsOfAWarp, 4, kMostWarps);
  // A row that no wide access fits takes more threads, which leaves room for fewer lanes.
  const int most_lanes = is_wide || slice <= vector ? kWarp : kWarp / 2;
  const int accesses = gathering.is_light && !is_wide ? 2 : 1;
  const int lanes = std::clamp(accesses * kWarp * warps * vector / padded(slice), 1, most_lanes);
  CsrSchedule schedule{.rows_of_a_program = lanes,
                       .probes = kWarp,
                       .lanes = lanes,
                       .depth = gpu::kLoadsInFlight,
                       .warps = warps};
  if (!gathering.is_light) return schedule;
  const bool holds_floats = size_of(gathering.type) == 4;
  if (holds_floats) schedule.depth /= 2;
  if (is_wide)
    schedule.occupancy =
        (holds_floats && slice == padded(slice) ? gpu::kAllWarps : gpu::kMostWarpsWithRoom) / warps;
  return schedule;
}

CsrSchedule schedule_by_chunks(const Target& target, int64_t edges, int64_t rows, int slice) {
  constexpr int64_t kMostRows = 256;
  const int64_t degree = edges / std::max<int64_t>(rows, 1) + 1;
  const int own_edges =
      target.pick(std::max(gpu::kElementsOfACsrProgram / padded(slice), gpu::kLeastEdgesOfACsrProgram),
                  cpu::kEdgesOfACsrProgram);
  const auto own_rows = static_cast<int>(std::clamp<int64_t>(own_edges / degree, 1, kMostRows));
  if (!target.is_gpu)
    return {.rows_of_a_program = own_rows,
            .lead = std::clamp(cpu::kElementsInFlight / padded(slice), cpu::kLeastLead, cpu::kMostLead)};
  return {.rows_of_a_program = own_rows,
          .probes = kWarp,
          .lanes = std::clamp(gpu::kElementsOfAWarp / padded(slice), 1, kWarp),
          .warps = std::clamp(padded(slice) / gpu::kElementsOfAWarp, 1, kMostWarps)};
}

const MessageLimits& message_limits(const Target& target) {
  return target.is_gpu ? gpu::kMessages : cpu::kMessages;
}

BlockTiling tile_message_rows(const Target& target, int64_t width) {
  return {static_cast<int>(std::max<int64_t>(message_limits(target).block_elements / width, 1)),
          static_cast<int>(std::clamp<int64_t>(width / gpu::kElementsOfAWarp, 4, kMostWarps))};
}

BlockTiling tile_message_dots(const Target& target, int64_t width, int64_t bytes) {
  const auto rows = static_cast<int>(
      std::clamp<int64_t>(message_limits(target).dot_elements / width, kFewestDotRows, kMostDotRows));
  const bool is_small = bytes <= kSmallProductBytes;
  if (!target.is_gpu) return {.rows = is_small ? kFewestDotRows : rows, .warps = 1, .batch = kBatchedTiles};
  if (is_small)
    return {.rows = rows, .warps = 8, .occupancy = 2, .batch = kBatchedTiles, .loads_early = true};
  return {.rows = rows, .warps = 16, .occupancy = 1, .batch = kBatchedTiles, .lead = 1, .loads_early = true};
}

int64_t room_for_matrices(const Target& target) {
  constexpr int64_t kTilesOfEdges = 3;
  return target.pick(target.properties.shared_memory, cpu::kMessageStorage) -
         kTilesOfEdges * message_limits(target).dot_elements * 4;
}

// The programs come in whole waves, and none has a long sum.
int64_t span_of_a_program(const Target& target, int64_t rows, const BlockTiling& tile) {
  const int64_t wave = target.is_gpu && tile.occupancy > 0
                           ? target.scaled(gpu::kMultiprocessors) * tile.occupancy
                           : target.pick(target.scaled(gpu::kMessages.programs), cpu::kMessages.programs);
  const int64_t programs = wave * std::max<int64_t>(cdiv(rows, wave * kLongestStrictDepth), 1);
  return std::max<int64_t>(cdiv(rows, programs * tile.rows), 1) * tile.rows;
}

int64_t span_in_a_chunk(int64_t width) { return std::max(width, int64_t{4} * kMostDotRows); }

int lanes_in_a_chunk(int64_t span, int64_t state) {
  constexpr int64_t kFloatsForAnEdge = 4;
  return static_cast<int>(
      std::bit_floor<uint64_t>(std::clamp<int64_t>(kFloatsForAnEdge * span / state, 1, span)));
}

int chunk_bits(const Target& target, int64_t edges, int64_t width) {
  return std::max({target.pick(gpu::kLeastChunkBits, cpu::kLeastChunkBits), bits_of(edges) / 2 - 3,
                   bits_of(std::max<int64_t>(width - 1, 0))});
}

int chunk_bits_by_degree(int64_t max_degree) {
  return std::max(gpu::kLeastSortedChunkBits, bits_of(max_degree) / 2);
}

int64_t max_degree_of_a_lane(int64_t edges) {
  return std::clamp(edges >> gpu::kLaneShareBits, gpu::kLeastLaneDegree, gpu::kMostLaneDegree);
}

// Small graphs afford to look for shorter hubs.
int64_t count_hub_samples(int64_t edges) {
  const int64_t hub = std::clamp(edges / 64, kShortestHub, kLongestSum);
  return std::clamp<int64_t>(kSamplesOfAHub * edges / hub, 1, kMostHubSamples);
}

}  // namespace tilewright::detail::tuning
