#include "dsl/nest/program.hpp"

#include <algorithm>

#include "tilewright/detail/format.hpp"

namespace tilewright::detail::nest {
namespace {

template <class Pointer, class SomeNest>
std::vector<Pointer> root_addresses(SomeNest& nest) {
  std::vector<Pointer> roots{&nest.mask, &nest.value};
  if (nest.target) roots.push_back(&nest.target->offset);
  if (nest.old_value) roots.push_back(&nest.old_value->offset);
  if (nest.expected != nullptr) roots.push_back(&nest.expected);
  for (auto& shown : nest.shown) roots.push_back(&shown);
  return roots;
}

}  // namespace

std::vector<Expr*> Nest::roots() { return root_addresses<Expr*>(*this); }

std::vector<Expr> Nest::roots() const {
  std::vector<Expr> roots;
  for (const Expr* root : root_addresses<const Expr*>(*this)) roots.push_back(*root);
  return roots;
}

std::vector<Expr> Nest::loads() const {
  std::vector<Expr> loads;
  visit(roots(), [&](Expr expr) {
    if (expr->kind == Kind::Load) loads.push_back(expr);
  });
  return loads;
}

std::vector<Place> Nest::places() const {
  std::vector<Place> places;
  if (target) places.push_back(*target);
  if (old_value) places.push_back(*old_value);
  for (const Expr load : loads()) places.push_back(place_of(load));
  return places;
}

std::vector<Block*> Statement::blocks() {
  if (auto* loop = std::get_if<For>(this)) return {&loop->body};
  if (auto* loop = std::get_if<Loop>(this)) return {&loop->body};
  if (auto* branch = std::get_if<If>(this)) return {&branch->then, &branch->otherwise};
  return {};
}

std::vector<const Block*> Statement::blocks() const {
  const std::vector<Block*> own = const_cast<Statement*>(this)->blocks();
  return {own.begin(), own.end()};
}

std::vector<int> Statement::rearranged_tiles() const {
  if (const auto* scan = std::get_if<Scan>(this)) return scan->tiles;
  if (const auto* sort = std::get_if<Sort>(this)) return {sort->tile};
  return {};
}

std::vector<int> Statement::written_buffers() const {
  if (const auto* dot = std::get_if<Dot>(this)) return {dot->total};
  std::vector<int> buffers = rearranged_tiles();
  if (const auto* nest = std::get_if<Nest>(this)) {
    if (nest->target) buffers.push_back(nest->target->buffer);
    if (nest->old_value) buffers.push_back(nest->old_value->buffer);
  }
  return buffers;
}

std::vector<int> Statement::read_buffers() const {
  std::vector<int> buffers = rearranged_tiles();
  std::vector<Expr> roots;
  if (const auto* dot = std::get_if<Dot>(this))
    buffers = {dot->total, dot->operands[0].buffer, dot->operands[1].buffer};
  if (const auto* nest = std::get_if<Nest>(this)) roots = nest->roots();
  if (const auto* assign = std::get_if<Assign>(this)) roots = {assign->value};
  if (const auto* hint = std::get_if<Prefetch>(this)) roots = {hint->start.offset};
  visit(roots, [&](Expr expr) {
    if (expr->kind == Kind::Load) buffers.push_back(static_cast<int>(expr->number));
  });
  return buffers;
}

bool any_statement(const Block& block, const std::function<bool(const Statement&)>& test) {
  bool found = false;
  walk(block, [&](const Statement& statement) { found = found || test(statement); });
  return found;
}

void expand(Block& block, const std::function<Block(Statement&)>& rewrite) {
  for_each_block(block, [&](Block& own) {
    Block rewritten;
    for (Statement& statement : own) std::ranges::move(rewrite(statement), std::back_inserter(rewritten));
    own = std::move(rewritten);
  });
}

void walk(Block& block, const std::function<void(Statement&)>& visitor) {
  for (Statement& statement : block) {
    visitor(statement);
    for (Block* inner : statement.blocks()) walk(*inner, visitor);
  }
}

void walk(const Block& block, const std::function<void(const Statement&)>& visitor) {
  walk(const_cast<Block&>(block), [&](Statement& statement) { visitor(statement); });
}

void for_each_nest(Block& block, const std::function<void(Nest&)>& visitor) {
  for_each<Nest>(block, visitor);
}

void for_each_block(Block& block, const std::function<void(Block&)>& visitor) {
  for (Statement& statement : block) {
    for (Block* inner : statement.blocks()) for_each_block(*inner, visitor);
  }
  visitor(block);
}

int Program::new_tile(DType element, const Shape& shape, Location where) {
  const auto number = static_cast<int>(buffers.size());
  buffers.push_back({.element = element,
                     .tile = shape,
                     .alignment = kTileAlignment,
                     .base = number,
                     .alias_class = number,
                     .written = true,
                     .where = where});
  return number;
}

Place Program::place(int tile, const std::vector<Expr>& point) {
  const Shape strides = row_major_strides(*buffers[tile].tile);
  Linear offset;
  for (int axis = 0; axis < strides.size(); ++axis) offset.add(point[axis], strides[axis]);
  return {tile, builder.sum(offset)};
}

Place Program::place(int tile) { return place(tile, builder.indices(*buffers[tile].tile)); }

Expr Program::load(const Place& place) {
  return builder.load(place.buffer, place.offset, builder.boolean(true),
                      builder.constant(buffers[place.buffer].element, 0));
}

std::string Program::name_of(int buffer) const {
  using Role = ir::Parameter::Role;
  if (const Buffer& own = buffers[buffer]; own.is_private())
    return format("{}{}", own.tile ? "tile" : "scratch", buffer - parameters.size());
  const ir::Parameter& parameter = parameters[buffer];
  switch (parameter.role) {
    case Role::Pointer:
      if (parameter.target == ir::Parameter::Target::Table) return format("table{}", parameter.position);
      return format("{}{}", buffers[buffer].written ? "out" : "in", parameter.position);
    case Role::Scalar: return format("arg{}", parameter.position);
    case Role::Size: return format("size{}_{}", parameter.position, parameter.dim);
    default: return format("stride{}_{}", parameter.position, parameter.dim);
  }
}

}  // namespace tilewright::detail::nest
