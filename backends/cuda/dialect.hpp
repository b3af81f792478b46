// What the CUDA back end adds to the nest IR: shared memory layouts and asynchronous operations.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail::cuda {

// The attribute of a tile that must lie in shared memory.
struct SharedTile {
  std::string describe(const nest::Program& program) const;

  // If not 0, the tile is cut into panels whose rows have this many bytes. Within a row, pieces of 16 bytes
  // are permuted by its number, so that reading a column has no bank conflicts.
  int swizzle = 0;
  int stages = 1;  // copies of it, in a software pipeline
};

// Gives the widest swizzle that divides a row of this many bytes.
int swizzle_for(int64_t row_bytes);

// The attribute of a store that need not be done until a Wait or a Ring says so.
struct Async {
  std::string describe(const nest::Program& /*program*/) const { return "async"; }
};

// A statement that makes a commit group of the asynchronous stores since the last one.
struct Commit {
  std::string describe(const nest::Program& /*program*/) const { return "commit_group"; }
};

// A barrier, after which dots can read what has been staged.
struct Wait {
  std::string describe(const nest::Program& program) const;
  bool only_frees_slot() const { return frees_slot && !groups_left; }

  std::optional<int> groups_left = {};  // the latest commit groups that may stay pending; if absent, all may
  bool frees_slot = false;              // that of the loop's last iteration is filled again after it
};

// A statement that waits for all but the latest asynchronous dots.
struct WaitForDots {
  std::string describe(const nest::Program& program) const;

  int dots_left;
  std::vector<int> totals;  // of the dots that are then done
  std::vector<int> operands;
};

// Two mbarriers for each slot of a software pipeline: one says that it is full, and one that it is empty
// again.
struct Ring {
  int number;
  int stages;
  int tensor_copies;
  bool has_thread_copies;
  bool threads_copy_operands;
};

// A statement that each warp runs on a slot of a ring.
struct RingStep {
  enum Kind : uint8_t {
    kWait,     // until it is full
    kRelease,  // this warp has read it
    kAcquire,  // waits until all have
    kCommit,   // it is full once this warp's asynchronous stores are done
  };

  std::string describe(const nest::Program& program) const;
  std::string_view name() const { return std::array{"wait", "release", "acquire", "commit"}[kind]; }

  Kind kind;
  Ring ring;
  nest::Expr slot;
};

// A matrix in global memory whose rows are contiguous. It counts as 0 outside `begin` up to `end` along each
// axis.
struct Box {
  std::vector<nest::Expr*> roots() { return {&origin.offset, &begin[0], &end[0], &begin[1], &end[1]}; }

  nest::Place origin;
  nest::Expr stride;  // depends on parameters alone
  std::array<nest::Expr, 2> begin;
  std::array<nest::Expr, 2> end;
};

// A statement by which one warp has the tensor memory accelerator (TMA) copy a box into a slot of a tile.
struct TensorCopy {
  std::string describe(const nest::Program& program) const;

  Ring ring;
  nest::Expr slot;
  int warp;
  bool acquires;
  int tile;
  Box box;
};

// These give null for any other buffer.
inline SharedTile* shared_tile(nest::Buffer& buffer) { return buffer.attribute.get<SharedTile>(); }
inline const SharedTile* shared_tile(const nest::Buffer& buffer) {
  return buffer.attribute.get<SharedTile>();
}

inline bool is_async(const nest::Nest& nest) { return nest.attribute.get<Async>() != nullptr; }
inline void make_async(nest::Nest& nest) { nest.attribute = nest::Extension::of(Async()); }

template <class Kind>
nest::Statement statement_of(Kind kind) {
  return nest::Extension::of(std::move(kind));
}

// Gives null for any other statement.
template <class Kind>
const Kind* as(const nest::Statement& statement) {
  const auto* extension = std::get_if<nest::Extension>(&statement);
  return extension != nullptr ? extension->get<Kind>() : nullptr;
}

// Those that the statement itself reads or writes.
std::vector<int> touched_buffers(const nest::Statement& statement);

// Whether an asynchronous copy could do what the nest does.
bool is_plain_load(const nest::Program& program, const nest::Nest& nest);

// Gives the statement, if it is a nest that fills a SharedTile with an operand or with a plain load.
nest::Nest* staging_nest(const nest::Program& program, nest::Statement& statement);

}  // namespace tilewright::detail::cuda
