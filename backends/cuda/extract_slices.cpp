#include "backends/cuda/extract_slices.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "backends/cuda/dialect.hpp"

namespace tilewright::detail::cuda {
namespace {

// The axis along which `offset` is uniform, if it takes each other axis of the tile whole.
std::optional<int> sliced_axis(const Shape& tile, const nest::Linear& varying) {
  const Shape strides = row_major_strides(tile);
  std::optional<int> sliced;
  size_t whole = 0;
  for (int axis = 0; axis < tile.size(); ++axis) {
    if (tile[axis] == 1) continue;
    const auto term = std::ranges::find(varying.terms, strides[axis], &nest::Linear::Term::coefficient);
    if (term != varying.terms.end() && term->atom->kind == nest::Kind::Index &&
        term->atom->range.high == tile[axis] - 1) {
      ++whole;
    } else if (std::exchange(sliced, axis)) {
      return std::nullopt;
    }
  }
  return whole == varying.terms.size() ? sliced : std::nullopt;
}

// Gives what replaces the load, or null, and appends the copy to `before`.
nest::Expr extract(nest::Program& program, nest::Expr load, Location where, nest::Block& before) {
  nest::Builder& b = program.builder;
  const auto source = static_cast<int>(load->number);
  const Shape whole = *program.buffers[source].tile;
  const auto [varying, uniform] =
      nest::Linear::of(load->offset()).partition([](nest::Expr atom) { return atom->axes != 0; });
  const std::optional<int> axis = sliced_axis(whole, varying);
  if (!axis || load->offset()->reads_memory) return nullptr;

  const Shape strides = row_major_strides(whole);
  Shape shape = whole;
  shape[*axis] = 1;
  const int slice = program.new_tile(load->type, shape, where);
  program.buffers[slice].attribute = nest::Extension::of(SharedTile());
  const nest::Expr is_chosen =
      b.map(Op::Eq, b.map(Op::Mul, b.index(*axis, whole[*axis]), b.integer(strides[*axis])), b.sum(uniform));
  before.emplace_back(nest::Nest{nest::Effect::Store, whole, is_chosen, program.load(program.place(source)),
                                 program.place(slice), where});

  std::vector<nest::Expr> point = b.indices(shape);
  for (int own = 0; own < shape.size(); ++own) {
    if (shape[own] > 1)
      point[own] = std::ranges::find(varying.terms, strides[own], &nest::Linear::Term::coefficient)->atom;
  }
  return b.load(slice, program.place(slice, point).offset, load->mask(), load->other());
}

}  // namespace

void extract_slices(nest::Program& program) {
  std::set<int64_t> scanned;
  nest::for_each<nest::Scan>(
      program.body, [&](const nest::Scan& scan) { scanned.insert(scan.tiles.begin(), scan.tiles.end()); });
  if (scanned.empty()) return;
  nest::expand(program.body, [&](nest::Statement& statement) {
    nest::Block rewritten;
    if (auto* nest = std::get_if<nest::Nest>(&statement)) {
      program.builder.rewrite(nest->roots(), [&](nest::Expr original,
                                                 std::span<const nest::Expr> /*operands*/) {
        const bool is_candidate = original->kind == nest::Kind::Load && scanned.contains(original->number);
        return is_candidate ? extract(program, original, nest->where, rewritten) : nullptr;
      });
    }
    rewritten.push_back(std::move(statement));
    return rewritten;
  });
}

}  // namespace tilewright::detail::cuda
