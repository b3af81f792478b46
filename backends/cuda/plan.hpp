// How a program runs on a block of threads: the layout of each nest, the width of each access, and whether
// each tile lives in registers or in shared memory.
#pragma once

#include <map>
#include <set>

#include "backends/cuda/architecture.hpp"
#include "backends/cuda/assign_layouts.hpp"
#include "backends/cuda/dot_plan.hpp"
#include "dsl/nest/storage.hpp"

namespace tilewright::detail::cuda {

// `width` consecutive elements along the main axis, as one instruction.
struct AccessPlan {
  int width = 1;
  nest::Expr mask = nullptr;   // with the layout's padding masked off too
  bool mask_for_each = false;  // whether the mask may differ within the access
  bool streams = false;        // it is non-temporal, so that gathered rows stay in the caches
};

// The target of an atomic whose updates are merged, as origin + row * stride. Only the row varies along the
// axis.
struct RunPlan {
  int axis;
  nest::Expr origin;
  nest::Expr row;
  int64_t stride;
};

// An asynchronous copy, as wide as its one load. A pipeline has time for only a few instructions for each. So
// where it can be, an address is that of the thread's first row, plus a distance that all threads share.
struct CopyPlan {
  bool splits_source;
};

struct NestPlan {
  Layout layout;
  nest::Expr in_bounds;                         // false in padding
  std::map<nest::Expr, AccessPlan> loads = {};  // but those from registers
  AccessPlan target = {};
  std::optional<CopyPlan> copy = {};
  std::optional<RunPlan> run = {};
  nest::Axes unrolled = 0;  // those that index a tile in registers
  // Whether threads that hold duplicates take part: they must where they keep results.
  bool needs_all_threads = false;
  int reduced_thread_bits = 0;
  // A reduction across warps has shared memory of its own, and so needs a barrier before it only in a loop:
  // the program's, or its own over the axes that it keeps.
  int64_t exchange_offset = 0;
  bool reuses_exchange = false;
  std::set<nest::Expr> shared_divisions = {};          // whose quotients multiply by one reciprocal
  std::map<nest::Expr, nest::Expr> paired_casts = {};  // which are done two at a time, with what they convert
};

// A tile stays in registers if every nest gives each element to the same threads. Otherwise it is in shared
// memory, which is how any layout is converted into any other.
struct TileHome {
  std::optional<TileLayout> registers = {};
  int64_t shared_offset = 0;
  int64_t shared_bytes = 0;
};

// Each line is scanned by a team of threads. In shared memory, each of those takes a chunk.
struct ScanPlan {
  int64_t team;
  int64_t chunk = 0;
  // In registers, these are the layout of the scanned axis, and a thread's registers along the axes around
  // it.
  std::optional<AxisLayout> along = {};
  int64_t outer = 1;
  int64_t inner = 1;
  int64_t exchange_offset = 0;  // where the team crosses warps
  bool reuses_exchange = false;
};

struct Plan {
  int threads;
  std::map<const nest::Nest*, NestPlan> nests = {};
  std::map<int, TileHome> tiles = {};                  // by buffer, with scratch memory
  std::map<int, std::pair<Ring, int64_t>> rings = {};  // by number, with the offset of its mbarriers
  std::vector<const TensorCopy*> tensor_maps = {};     // the first copy into each tile
  std::map<const nest::Scan*, ScanPlan> scans = {};
  std::map<const nest::Sort*, int64_t> keys_for_a_thread = {};
  std::set<const nest::Prefetch*> prefetches = {};  // the hints that are followed
  std::set<const nest::Statement*> barriers = {};   // one goes before each of these
  std::vector<nest::Allocation> allocations = {};   // in shared memory
  int64_t shared_bytes = 0;
  bool stages_tiles = false;
  bool uses_async_proxy = false;  // through wgmma or TMA
  // Told that one resident block will do, ptxas keeps an iteration's loads in flight together. Otherwise it
  // favours occupancy, and gives them the same few registers one after another.
  bool gives_up_occupancy = false;

  bool in_registers(int buffer) const { return tiles.contains(buffer) && tiles.at(buffer).registers; }
};

// The plan points at the program's statements.
Plan make_plan(nest::Program& program, int threads);

// Gives the plan as TILEWRIGHT_DUMP writes it.
std::string describe(const nest::Program& program, const Plan& plan, const Target& target);

}  // namespace tilewright::detail::cuda
