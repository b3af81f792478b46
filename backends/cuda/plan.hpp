// How a program runs on a block of threads: the layout of each nest, the width of each access, and whether
// each tile lives in registers or in shared memory.
#pragma once

#include <map>

#include "backends/cuda/assign_layouts.hpp"

namespace tilewright::detail::cuda {

// `width` consecutive elements along the main axis, as one instruction.
struct AccessPlan {
  int width = 1;
  nest::Expr mask = nullptr;   // with the layout's padding masked off too
  bool mask_for_each = false;  // whether the mask may differ within the access
  bool streams = false;        // it should not push gathered rows out of the caches
};

// The target of an atomic whose updates are merged, as origin + row * stride. Only the row varies along the
// axis.
struct RunPlan {
  int axis;
  nest::Expr origin;
  nest::Expr row;
  int64_t stride;
};

struct NestPlan {
  Layout layout;
  nest::Expr in_bounds;                         // false in padding
  std::map<nest::Expr, AccessPlan> loads = {};  // but those from registers
  AccessPlan target = {};
  bool copies = false;  // asynchronously, as wide as its one load
  std::optional<RunPlan> run = {};
  nest::Axes unrolled = 0;  // those that index a tile in registers
  // Whether threads that hold duplicates take part: they must where they keep results.
  bool needs_all_threads = false;
  int reduced_thread_bits = 0;
  // A reduction across warps has shared memory of its own, and so needs a barrier before it only in a loop:
  // the program's, or its own over the axes that it keeps.
  int64_t exchange_offset = 0;
  bool reuses_exchange = false;
};

// A tile stays in registers if every nest gives each element to the same threads. Otherwise it is in shared
// memory, which is how any layout is converted into any other.
struct TileHome {
  std::optional<TileLayout> registers = {};
  int64_t shared_offset = 0;
};

// Each line is scanned by a team of threads, each of which takes a chunk.
struct ScanPlan {
  int64_t team;
  int64_t chunk;
};

ScanPlan plan_scan(const nest::Scan& scan, int threads);
int64_t keys_for_a_thread(const nest::Sort& sort, int threads);

struct Plan {
  int threads;
  std::map<const nest::Nest*, NestPlan> nests = {};
  std::map<int, TileHome> tiles = {};  // by buffer, with scratch memory
  int64_t shared_bytes = 0;
  bool loops_over_gathers = false;  // and so waits for memory in each turn

  bool in_registers(int buffer) const { return tiles.contains(buffer) && tiles.at(buffer).registers; }
};

// The plan points at the program's nests.
Plan make_plan(nest::Program& program, int threads);

}  // namespace tilewright::detail::cuda
