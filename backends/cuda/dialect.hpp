// What the CUDA back end adds to the nest IR: shared memory layouts and asynchronous operations.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail::cuda {

// The attribute of a tile in shared memory that an operand of a dot, or its result, passes through.
struct SharedTile {
  std::string describe(const nest::Program& program) const;

  // If not 0, the tile is cut into panels whose rows have this many bytes. Within a row, pieces of 16 bytes
  // are permuted by its number, so that reading a column has no bank conflicts.
  int swizzle = 0;
  int stages = 1;  // copies of it, in a software pipeline
  bool is_result = false;
  bool borrows_stages = false;  // it is only used while no pipeline runs, and lies in their memory
};

// The attribute of a store or a dot that need not be done until a Wait says so.
struct Async {
  std::string describe(const nest::Program& /*program*/) const { return "async"; }
};

// A statement that makes a commit group of the asynchronous stores since the last one.
struct Commit {
  std::string describe(const nest::Program& /*program*/) const { return "commit_group"; }
};

// A statement that waits for asynchronous work. It is a barrier, after which the staged operands can be read.
struct Wait {
  std::string describe(const nest::Program& program) const;

  std::optional<int> groups_left = {};  // the latest commit groups that may stay pending; if absent, all may
  std::optional<int> dots_left = {};    // the same for dots
  std::vector<int> totals = {};         // the tiles of the dots that are then done
};

// These give null for any other buffer.
inline SharedTile* shared_tile(nest::Buffer& buffer) { return buffer.attribute.get<SharedTile>(); }
inline const SharedTile* shared_tile(const nest::Buffer& buffer) {
  return buffer.attribute.get<SharedTile>();
}

template <class NestOrDot>
bool is_async(const NestOrDot& work) {
  return work.attribute.template get<Async>() != nullptr;
}

template <class NestOrDot>
void make_async(NestOrDot& work) {
  work.attribute = nest::Extension::of(Async());
}

inline nest::Statement commit() { return nest::Extension::of(Commit()); }
inline nest::Statement wait(Wait what = {}) { return nest::Extension::of(std::move(what)); }

template <class Kind>
bool is(const nest::Statement& statement) {
  const auto* extension = std::get_if<nest::Extension>(&statement);
  return extension != nullptr && extension->get<Kind>() != nullptr;
}

}  // namespace tilewright::detail::cuda
