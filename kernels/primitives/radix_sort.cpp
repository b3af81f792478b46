#include "kernels/primitives/radix_sort.hpp"

#include <limits>

#include "kernels/primitives/scan.hpp"
#include "kernels/support/own_block.hpp"
#include "kernels/support/spread.hpp"
#include "kernels/support/strided.hpp"
#include "kernels/tuning/cpu.hpp"
#include "kernels/tuning/gpu.hpp"

namespace tilewright::detail {
namespace {

constexpr int kDigitBits = 8;
constexpr int kRadix = 1 << kDigitBits;

// The keys are moved as bits. These are other bits, which as an unsigned number are in the order of the keys.
template <class Bits>
tl::Tile<Bits, 1> ordered_bits(const tl::Tile<Bits, 1>& key, DType type) {
  constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
  if (is_signed_integer(type)) return key ^ kSign;
  if (!is_floating(type)) return key;
  Bits infinity = 0;
  write_word(type, &infinity, to_word(std::numeric_limits<double>::infinity()));
  auto size = key & Bits{kSign - 1};
  return tl::where(size > infinity, std::numeric_limits<Bits>::max(),
                   tl::where(key == size, kSign + size, kSign - size));
}

// The first parameters of both kernels.
template <class Bits>
struct DigitPass {
  auto fields() const { return std::tuple(keys, shift, type, descending, SIZE); }

  tl::Tile<uint8_t, 1> digit_of(const tl::Tile<Bits, 1>& key) const {
    const Bits flipped = descending ? std::numeric_limits<Bits>::max() : Bits{0};
    return tl::cast<uint8_t>((ordered_bits(key, type) ^ flipped) >> shift);
  }

  tl::View<const Bits> keys;
  tl::Scalar<int> shift;
  tl::Constexpr<DType> type;
  tl::Constexpr<bool> descending;
  tl::Constexpr<int> SIZE;
};

// `counts` is [digits, blocks].
template <class Bits>
void count_digits(const DigitPass<Bits>& pass, tl::Ptr<int32_t> counts) {
  auto index = own_block(pass.SIZE);
  tl::store(counts + tl::arange(0, kRadix) * tl::num_programs(0) + tl::program_id(0),
            tl::histogram(pass.digit_of(tl::load(pass.keys(index))), kRadix, index < pass.keys.size(0)));
}

// Of 16 bits.
tl::Tile<uint32_t, 1> count_ones(const tl::Tile<uint32_t, 1>& bits) {
  auto pairs = bits - (bits >> 1U & 0x5555U);
  auto nibbles = (pairs & 0x3333U) + (pairs >> 2U & 0x3333U);
  return ((nibbles + (nibbles >> 4U)) & 0x0f0fU) * 0x0101U >> 8U & 0xffU;
}

// Where each digit goes in a stable sort of one block.
//
// The block is shared out among teams, each with a counter for every digit. A team takes one digit for each
// of its lanes at a time. Those that meet at a counter leave their bits in its low half, from which each
// learns its turn.
tl::Tile<uint16_t, 1> rank_digits(const tl::Tile<uint8_t, 1>& digit, int teams, int lanes,
                                  const tl::Ptr<int32_t>& digit_ends) {
  constexpr uint32_t kOne = 1 << 16;
  const int64_t size = digit.shape()[0];
  auto slot = tl::arange(0, size);
  auto cells = tl::scratch<uint16_t>(size);
  auto counters = tl::scratch<uint32_t>(teams * kRadix);
  tl::store(cells + slot, digit);
  auto team = tl::arange(0, teams * lanes) / lanes;
  auto lane = tl::arange(0, teams * lanes) % lanes;
  for (auto step : tl::range(0, size / teams, lanes)) {
    auto cell = cells + team * (size / teams) + step + lane;
    const tl::Tile counter(counters + team * kRadix + tl::cast<int64_t>(tl::load(cell)));
    if (lanes == 1) {
      tl::store(cell, tl::atomic_add(counter, kOne, tl::relaxed) / kOne);
    } else {
      auto bit = tl::cast<uint32_t>(1 << lane);
      tl::atomic_add(counter, kOne + bit, tl::relaxed);
      auto met = tl::load(counter);
      tl::atomic_add(counter, 0U - bit, tl::relaxed);
      tl::store(cell, met / kOne - count_ones(met % kOne >> tl::cast<uint32_t>(lane)));
    }
  }
  auto all = counters + tl::expand_dims(tl::arange(0, teams), 1) * kRadix + tl::arange(0, kRadix);
  auto counts = tl::load(all) / kOne;
  auto totals = tl::sum(counts, 0);
  auto ends = tl::cumsum(totals);
  tl::store(digit_ends + tl::arange(0, kRadix), ends);
  tl::store(all, ends - totals + tl::cumsum(counts, 0) - counts);
  return tl::cast<uint16_t>(tl::load(counters + slot / (size / teams) * kRadix + tl::cast<int64_t>(digit)) +
                            tl::load(cells + slot));
}

// `ends` holds the running sums of `counts`. Without `indices`, each key is still at its own. The block is
// sorted in scratch memory first, so that it leaves in long runs.
template <class Bits, class Index>
void move_keys(const DigitPass<Bits>& pass, std::optional<Indices> indices, tl::Ptr<const int64_t> ends,
               tl::Ptr<Bits> keys_out, Out<int64_t> indices_out, tl::Constexpr<int> TEAMS,
               tl::Constexpr<int> LANES) {
  auto slot = tl::arange(0, pass.SIZE);
  auto index = own_block(pass.SIZE);
  auto count = pass.keys.size(0) - tl::program_id(0) * pass.SIZE;
  auto present = slot < count;
  const tl::Tile key = tl::load(pass.keys.at(index), present);
  // Slots beyond the last key have the highest digit, so they stay last.
  auto ends_here = tl::scratch<int32_t>(kRadix);
  const tl::Tile rank =
      rank_digits(tl::where(present, pass.digit_of(key), kRadix - 1), TEAMS, LANES, ends_here);

  auto digit = tl::arange(0, kRadix);
  auto distances = tl::scratch<int64_t>(kRadix);
  tl::store(distances + digit, tl::load(ends + digit * tl::num_programs(0) + tl::program_id(0)) -
                                   tl::minimum(count, tl::load(ends_here + digit)));
  auto sorted_keys = tl::scratch<Bits>(pass.SIZE);
  auto sorted_indices = tl::scratch<Index>(pass.SIZE);
  tl::store(sorted_keys + rank, key);
  tl::store(sorted_indices + rank,
            indices ? tl::Tile<int64_t, 1>(tl::load(indices->at(index), present)) : index);
  const tl::Tile sorted = tl::load(sorted_keys + slot);
  auto to = slot + tl::load(distances + pass.digit_of(sorted));
  tl::store(keys_out + to, sorted, present);
  tl::store(indices_out.at(to), tl::load(sorted_indices + slot), present);
}

template <class Bits>
ops::Sorted sort_bits(const Call& call, const Tensor& keys, int bits, bool descending) {
  static const Kernel count_kernel{"count_digits", spread(count_digits<Bits>)};
  static const Kernel narrow_kernel{"move_keys", spread(move_keys<Bits, int32_t>)};
  static const Kernel wide_kernel{"move_keys", spread(move_keys<Bits, int64_t>)};
  const Stream& stream = call.stream();
  const DType type = keys.dtype();
  const DType index_type = index_type_for(keys.size(0));
  const auto [size, teams, lanes, warps] = call.target().pick(tuning::gpu::kSortTile, tuning::cpu::kSortTile);
  const Kernel move_kernel = (index_type == DType::I32 ? narrow_kernel : wide_kernel).with({.warps = warps});
  const int64_t blocks = cdiv(keys.size(0), size);
  const Tensor counts = Tensor::empty<int32_t>({kRadix * blocks}, stream);
  const Tensor ends = Tensor::empty<int64_t>(counts.shape(), stream);
  const bool narrows = call.on_gpu() && !call.target().is_shape_generic &&
                       keys.size(0) >= tuning::gpu::kFewestKeysForNarrowIndices;
  const DType between = narrows ? index_type : DType::I64;

  std::optional<ops::Sorted> from;
  std::optional<ops::Sorted> to;
  for (int shift = 0; shift < bits; shift += kDigitBits, std::swap(from, to)) {
    const DType own = shift + kDigitBits < bits ? between : DType::I64;
    if (!to) to = {Tensor::empty(type, keys.shape(), stream), Tensor::empty(own, keys.shape(), stream)};
    if (to->indices.dtype() != own) to->indices = Tensor::empty(own, keys.shape(), stream);
    const Tensor source = as_unsigned(from ? from->values : keys);
    count_kernel.launch(stream, blocks, source, shift, type, descending, size, counts);
    prefix_sum(stream, counts, ends, false);
    move_kernel.launch(stream, blocks, source, shift, type, descending, size,
                       from ? std::optional(from->indices) : std::nullopt, ends, as_unsigned(to->values),
                       to->indices, teams, lanes);
  }
  return from.value();
}

}  // namespace

ops::Sorted radix_sort(const Call& call, const Tensor& keys, std::optional<int64_t> limit, bool descending) {
  int bits = 8 * size_of(keys.dtype());
  if (limit) bits = std::min(bits, bits_of(std::max<int64_t>(*limit - 1, 1)));
  std::optional<ops::Sorted> sorted;
  visit_dtype(unsigned_types, as_unsigned(keys).dtype(),
              [&]<class Bits> { sorted = sort_bits<Bits>(call, keys, bits, descending); });
  return sorted.value();
}

}  // namespace tilewright::detail
