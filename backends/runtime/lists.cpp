#include "backends/runtime/lists.hpp"

#include <utility>

#include "backends/runtime/alignment_groups.hpp"
#include "dsl/trace/tracer.hpp"

namespace tilewright::detail {

namespace {

template <class Rank>
PackedList pack(std::span<const Tensor> tensors, DType type, Rank rank, std::vector<int64_t>& table) {
  const int element_bits = std::countr_zero(static_cast<unsigned>(size_of(type)));
  PackedList list{0, {std::numeric_limits<uintptr_t>::max(), 0}, 0};
  // What is never stepped along, or never read, is packed as 0, and so stands in the way of neither fact.
  std::array<int64_t, kMaxRank> stride_bits{};
  unsigned unit_strides = (1U << rank) - 1;
  int64_t offset_bits = kMaxAccessBytes >> element_bits;

  if (table.size() <= tensors.size())
    table.reserve(4 * tensors.size() * list_entry_words(rank));  // for the lists to come
  table.resize(table.size() + tensors.size() * list_entry_words(rank));
  int64_t* next = table.data() + table.size() - tensors.size() * list_entry_words(rank);
  for (const Tensor& tensor : tensors) {
    int64_t* const entry = std::exchange(next, next + list_entry_words(rank));
    for (int dim = 0; dim < rank; ++dim) entry[1 + dim] = tensor.shape()[dim];
    const ByteRange range = byte_range(tensor, rank, int64_t{1} << element_bits);
    if (range.begin == range.end) continue;
    list.hull = {std::min(list.hull.begin, range.begin), std::max(list.hull.end, range.end)};
    const auto address = reinterpret_cast<uintptr_t>(tensor.data());
    if (list.origin == 0) list.origin = address - address % kMaxAccessBytes;
    offset_bits |= entry[0] = static_cast<int64_t>(address - list.origin) >> element_bits;
    for (int dim = 0; dim < rank; ++dim) {
      if (tensor.shape()[dim] == 1) continue;
      stride_bits[dim] |= entry[1 + rank + dim] = tensor.strides()[dim];
      if (tensor.strides()[dim] != 1) unit_strides &= ~(1U << dim);
    }
  }

  unit_strides = std::bit_floor(unit_strides);  // as for a View, only the last counts
  for (int dim = 0; dim < rank; ++dim) offset_bits |= unit_strides == 1U << dim ? 0 : stride_bits[dim];
  list.binding = tensor_binding(type, rank, unit_strides, static_cast<int>(offset_bits & -offset_bits));
  if (list.origin == 0) list.hull = {};
  return list;
}

}  // namespace

// Matrices are by far the most common, and their loops unroll.
PackedList pack_list(std::span<const Tensor> tensors, DType type, int rank, std::vector<int64_t>& table) {
  return rank == 2 ? pack(tensors, type, std::integral_constant<int, 2>(), table)
                   : pack(tensors, type, rank, table);
}

bool any_overlap(std::span<const Tensor> first, ByteRange first_hull, std::span<const Tensor> second,
                 ByteRange second_hull) {
  if (first.size() == 1 && second.size() == 1) return first_hull.overlaps(second_hull);
  std::vector<std::pair<ByteRange, int>> suspects;  // with their side
  const auto collect = [&](std::span<const Tensor> tensors, ByteRange other_hull, int side) {
    const size_t before = suspects.size();
    for (const Tensor& tensor : tensors) {
      if (const ByteRange range = byte_range(tensor); range.overlaps(other_hull))
        suspects.emplace_back(range, side);
    }
    return suspects.size() > before;
  };
  if (!collect(second, first_hull, 1) || !collect(first, second_hull, 0)) return false;

  std::ranges::sort(suspects, {}, [](const auto& suspect) { return suspect.first.begin; });
  std::array<uintptr_t, 2> reached{};
  for (const auto& [range, side] : suspects) {
    if (range.begin < reached[1 - side]) return true;
    reached[side] = std::max(reached[side], range.end);
  }
  return false;
}

}  // namespace tilewright::detail
