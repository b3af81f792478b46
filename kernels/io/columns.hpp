// Which column of an edge list holds what, and the names that headers give them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "kernels/io/file.hpp"

namespace tilewright::detail::io {

struct Columns {
  size_t source = 0;
  size_t target = 1;
  std::optional<size_t> weight;
  size_t count = 2;  // with those that are ignored
};

enum class Role {
  Source,   // "from", "src_id"
  Target,   // "to", "Target Node"
  Weight,   // "value"
  Node,     // either end: "node1", "user"
  Filler,   // "id", or no name: alone it heads row numbers, but it may be the second word of a name
  Ignored,  // "timestamp"
  Unknown,
};

Role role_of(std::string_view name);

// Whether exactly one name is a source's and exactly one a target's.
bool names_both_ends(std::span<const std::string> names);

// The columns under a header. Where it does not name both ends, they come in the usual order.
Columns columns_under(std::span<const std::string> names, const Place& place);

}  // namespace tilewright::detail::io
