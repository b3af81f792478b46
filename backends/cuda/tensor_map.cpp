#include "backends/cuda/tensor_map.hpp"

#include <algorithm>

#include "backends/cuda/coalesce.hpp"
#include "backends/cuda/prelude/abi.hpp"
#include "backends/runtime/alignment_groups.hpp"
#include "dsl/core/evaluate.hpp"
#include "dsl/nest/access.hpp"

namespace tilewright::detail::cuda {
namespace {

using HostValue = std::function<Word(std::span<const uint64_t> parameters)>;

bool is_known_at_launch(nest::Expr expr) {
  return !nest::any_node(expr, [](nest::Expr part) {
    const bool is_arithmetic =
        part->kind == nest::Kind::Map && !part->is(Op::Where) && !part->is(Op::Bitcast);
    const bool is_known = is_arithmetic || part->is_constant() || part->kind == nest::Kind::Parameter;
    return is_floating(part->type) || !is_known;
  });
}

HostValue on_host(nest::Expr expr) {
  const auto [type, number, op] = std::tuple(expr->type, expr->number, expr->op);
  if (expr->is_constant())
    return [number = number](std::span<const uint64_t> /*parameters*/) { return number; };
  if (expr->kind == nest::Kind::Parameter)
    return [type = type, number = number](std::span<const uint64_t> parameters) {
      return read_word(type, &parameters[number]);
    };
  return [to = type, op = op, from = expr->operands[0]->type, a = on_host(expr->operands.front()),
          b = on_host(expr->operands.back())](std::span<const uint64_t> parameters) {
    return op == Op::Cast ? convert_word(a(parameters), from, to)
                          : evaluate(op, from, a(parameters), b(parameters));
  };
}

int64_t panel_columns(const nest::Buffer& tile) {
  const int swizzle = shared_tile(tile)->swizzle;
  return swizzle > 0 ? swizzle / size_of(tile.element) : (*tile.tile)[1];
}

}  // namespace

std::optional<Box> box_of(nest::Program& program, const nest::Nest& copy) {
  constexpr int64_t kLongestBox = 256;
  constexpr int64_t kSlotAlignment = 128;
  nest::Builder& b = program.builder;
  const nest::Buffer& tile = program.buffers[copy.target->buffer];
  const int piece = kMaxAccessBytes / size_of(tile.element);
  const nest::Place source = nest::place_of(copy.value);
  if ((*tile.tile)[0] > kLongestBox || panel_columns(tile) > kLongestBox ||
      (*tile.tile)[0] * panel_columns(tile) * size_of(tile.element) % kSlotAlignment != 0 ||
      widest_access(program, source, 1) < piece || copy.extents[1] % piece != 0)
    return std::nullopt;
  const nest::Expr stride = nest::slope_along(b, source.offset, 0);
  if (stride == nullptr || !is_known_at_launch(stride) || stride->range.high < 0) return std::nullopt;

  const nest::MaskParts rows = nest::split_mask(b, nest::conjuncts(copy.value->mask()), 0, copy.extents[0]);
  const nest::MaskParts columns = nest::split_mask(b, rows.constant, 1, copy.extents[1]);
  if (!rows.general.empty() || !columns.general.empty() || columns.begin->divisor < piece)
    return std::nullopt;
  Box box{{source.buffer, b.reindex(source.offset, std::array{b.integer(0), b.integer(0)})},
          stride,
          {rows.begin, columns.begin},
          {b.where(b.all_of(columns.constant), rows.end, b.integer(0)), columns.end}};
  const auto is_uniform = [&](const nest::Expr* root) {
    return !nest::any_node(*root, [&](nest::Expr part) {
      return part->axes != 0 ||
             (part->kind == nest::Kind::Load && program.buffers[part->number].is_private());
    });
  };
  return std::ranges::all_of(box.roots(), is_uniform) ? std::optional(box) : std::nullopt;
}

TensorMapRecipe recipe_for(const nest::Program& program, const TensorCopy& copy) {
  using tw::gpu_abi::TensorMap;
  const nest::Buffer& tile = program.buffers[copy.tile];
  const auto rows = static_cast<uint32_t>((*tile.tile)[0]);
  const auto columns = static_cast<uint32_t>(panel_columns(tile));
  constexpr uint64_t kWrappingStride =
      -(TensorMap::kStepsBack * TensorMap::kStepBytes) / TensorMap::kStepsBack;
  const TensorMapFields fixed{0,
                              {columns, rows, TensorMap::kSteps, TensorMap::kStepsBack + 1},
                              {0, TensorMap::kStepBytes, kWrappingStride},
                              {columns, rows, 1, 1},
                              size_of(tile.element),
                              shared_tile(tile)->swizzle};
  return [fixed, pointer = copy.box.origin.buffer,
          stride_of = on_host(copy.box.stride)](std::span<const uint64_t> parameters) {
    TensorMapFields fields = fixed;
    // A kernel does not use the map with another stride, nor read through that of an empty tensor.
    const auto stride = static_cast<uint64_t>(stride_of(parameters));
    fields.strides[0] = stride < TensorMap::kLongestStride ? stride * fields.element_bytes : 0;
    fields.address = std::max(parameters[pointer], TensorMap::kStepBytes);
    return fields;
  };
}

}  // namespace tilewright::detail::cuda
