#include "backends/interp/races.hpp"

namespace tilewright::detail::interp {

using ir::Opcode;

void RaceFinder::start_program() {
  releases_.push_back(0);
  has_acquired_ = false;
}

const RaceFinder::Access* RaceFinder::touch(const void* address, const ir::Node& node, int64_t lane,
                                            bool changes_cell) {
  std::array<Access, 3>& cell = cells_[address];
  for (const Access& earlier : cell) {
    if (is_ordered(earlier)) continue;
    if (earlier.node->opcode != node.opcode || (node.opcode == Opcode::Store && changes_cell))
      return &earlier;
  }
  // Whatever races with this access also races with one of its kind that is still unordered.
  Access& own = cell[static_cast<size_t>(node.opcode) - static_cast<size_t>(Opcode::Load)];
  if (is_ordered(own)) own = {&node, lane, std::ssize(releases_) - 1, ++now_};
  return nullptr;
}

bool RaceFinder::is_ordered(const Access& earlier) const {
  if (earlier.node == nullptr || earlier.program == std::ssize(releases_) - 1) return true;
  return has_acquired_ && releases_[earlier.program] > earlier.time;
}

}  // namespace tilewright::detail::interp
