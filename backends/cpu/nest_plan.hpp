// How a nest runs on the CPU: the order of its loops, which one is vectorised, what each mask turns into, and
// whether its updates are enqueued for later.
#pragma once

#include <map>

#include "backends/cpu/tuning.hpp"
#include "dsl/nest/program.hpp"

namespace tilewright::detail::cpu {

// The conjuncts of a nest's mask become loop bounds and guards, at the outermost loop that can evaluate them.
struct LoopPlan {
  int axis;
  nest::Expr begin;
  nest::Expr end;
  std::vector<nest::Expr> guards = {};  // in order: each may rely on those before it
};

// Where column 0 of a contiguous access lies, or the start of the buffer that a scattered one indexes.
struct Row {
  int buffer;
  nest::Expr origin;

  friend bool operator==(const Row&, const Row&) = default;
};

// The lanes below `limit` in which `mask` holds. Either is null if there is none.
struct LanePlan {
  nest::Expr limit = nullptr;
  nest::Expr mask = nullptr;
};

// A load or a store in the vector loop.
struct AccessPlan {
  Row row;
  nest::Expr offsets;  // null if contiguous
  LanePlan lanes;
  bool is_padded = false;  // the last vector may run on into a tile's padding, and so needs no mask
};

struct VectorPlan {
  LoopPlan loop;
  int lanes = 0;
  nest::Expr clear_end = nullptr;  // up to here no access has reached its limit
  int totals = 1;                  // the accumulators of a reduction
  std::map<nest::Expr, AccessPlan> loads = {};
  std::optional<AccessPlan> target = {};
  bool may_stream =
      false;  // by non-temporal stores, if the launch finds the target's buffer too large for the caches
  bool is_unrolled = false;
  // Each `where` whose condition is the limit of an access. In a whole vector it costs nothing.
  std::map<nest::Expr, LanePlan> choices = {};
  // All that the vector loop takes from outside. An enqueued update is a record of these.
  std::vector<Row> rows = {};
  std::vector<nest::Expr> scalars = {};
  // While a program goes over a row for the second time, memory would be idle. So it fetches the row of
  // its loop's next iteration, or else of the next program.
  std::vector<Row> next_rows = {};
};

struct RowPrefetch {
  Row row;
  int64_t elements;
};

struct NestPlan {
  int64_t width() const { return vector ? nest.extents[vector->loop.axis] : 1; }
  bool is_whole_row() const {
    return vector->loop.begin->is_constant(0) && vector->loop.end->is_constant(width());
  }

  nest::Nest nest;  // simplified by what the bounds and guards establish
  std::vector<nest::Expr> guards = {};
  std::vector<LoopPlan> loops = {};  // scalar, outermost first
  std::optional<VectorPlan> vector = {};
  bool enqueues_updates = false;
  bool outlives_nest =
      true;  // whether an enqueued update can wait: it reads nothing that the program may change
  // Rows reached through an index, as they will be kPrefetchRows iterations of the last scalar loop from now.
  std::vector<RowPrefetch> prefetches = {};
  int unroll = 1;                              // of the last scalar loop
  const nest::Statement* statement = nullptr;  // that it comes from
};

// What a private buffer is given room for. A short tile is rounded up to whole vectors: a load has to wait
// for a masked store to reach the cache, and a whole vector can stay in a register.
int64_t padded_elements(const nest::Buffer& buffer, int vector_bytes);

// How many of the nests so far have loaded from a buffer at an offset.
using LoadCounts = std::map<std::pair<int, nest::Expr>, int>;

// A nest may become several.
std::vector<NestPlan> plan_nest(nest::Program& program, const nest::Nest& nest, int vector_bytes,
                                LoadCounts& counts);

}  // namespace tilewright::detail::cpu
