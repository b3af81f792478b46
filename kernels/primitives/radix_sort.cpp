#include "kernels/primitives/radix_sort.hpp"

#include <limits>

#include "kernels/primitives/scan.hpp"
#include "kernels/support/strided.hpp"
#include "kernels/tuning/cpu.hpp"
#include "kernels/tuning/gpu.hpp"

namespace tilewright::detail {
namespace {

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

// This program's keys, and the digit of each. Lanes beyond the last key have the highest digit, so they stay
// last.
template <class Bits>
struct Block {
  Block(const tl::View<const Bits>& keys, const tl::Scalar<int>& shift, DType type, bool descending,
        int radix, int size)
      : first(tl::program_id(0) * size),
        index(first + tl::arange(0, size)),
        present(index < keys.size(0)),
        key(tl::load(keys.at(index), present)),
        digit(tl::where(present,
                        tl::cast<uint8_t>((ordered_bits(key, type) ^
                                           (descending ? std::numeric_limits<Bits>::max() : Bits{0})) >>
                                          shift) &
                            (radix - 1),
                        radix - 1)) {}

  tl::Scalar<int64_t> first;
  tl::Tile<int64_t, 1> index;
  tl::Tile<bool, 1> present;
  tl::Tile<Bits, 1> key;
  tl::Tile<uint8_t, 1> digit;
};

// `counts` is [RADIX, blocks].
template <class Bits>
void count_digits(tl::View<const Bits> keys, tl::Ptr<int32_t> counts, tl::Scalar<int> shift,
                  tl::Constexpr<DType> type, tl::Constexpr<bool> descending, tl::Constexpr<int> RADIX,
                  tl::Constexpr<int> SIZE) {
  const Block<Bits> block(keys, shift, type, descending, RADIX, SIZE);
  tl::store(counts + tl::arange(0, RADIX) * tl::num_programs(0) + tl::program_id(0),
            tl::histogram(block.digit, RADIX, block.present));
}

// `ends` holds the running sums of `counts`. Without `indices`, each key is still at its own.
//
// The block is sorted in scratch memory first, so that it leaves in long runs. For that, each of LANES lanes
// walks through its own consecutive keys, with its own counter for each digit.
template <class Bits>
void move_keys(tl::View<const Bits> keys, std::optional<tl::Ptr<const int64_t>> indices,
               tl::Ptr<const int64_t> ends, tl::Ptr<Bits> keys_out, tl::Ptr<int64_t> indices_out,
               tl::Scalar<int> shift, tl::Constexpr<DType> type, tl::Constexpr<bool> descending,
               tl::Constexpr<int> RADIX, tl::Constexpr<int> SIZE, tl::Constexpr<int> LANES) {
  const Block<Bits> block(keys, shift, type, descending, RADIX, SIZE);
  const int share = SIZE / LANES;
  auto slot = tl::arange(0, SIZE);
  auto digits = tl::scratch<uint8_t>(SIZE);
  auto counters = tl::scratch<uint32_t>(RADIX * LANES);
  const auto counter = [&](const auto& digit, const auto& lane) {
    return counters + tl::cast<int64_t>(digit) * LANES + lane;
  };
  tl::store(digits + slot, block.digit);
  tl::atomic_add(counter(tl::load(digits + slot), slot / share), 1, tl::relaxed);

  auto all_counters = counters + tl::arange(0, RADIX * LANES);
  auto counts = tl::load(all_counters);
  tl::store(all_counters, tl::cumsum(counts) - counts);

  auto order = tl::scratch<uint16_t>(SIZE);
  auto lane = tl::arange(0, LANES);
  for (auto step : tl::range(share)) {
    auto own = lane * share + step;
    tl::store(order + tl::atomic_add(counter(tl::load(digits + own), lane), 1, tl::relaxed), own);
  }

  // The last lane's counters now hold where each digit's run ends.
  auto digit = tl::arange(0, RADIX);
  auto end_here = tl::minimum(keys.size(0) - block.first, tl::load(counter(digit, LANES - 1)));
  auto distances = tl::scratch<int64_t>(RADIX);
  tl::store(distances + digit, tl::load(ends + digit * tl::num_programs(0) + tl::program_id(0)) - end_here);

  auto from = tl::load(order + slot, block.present);
  auto to = slot + tl::load(distances + tl::load(digits + from, block.present), block.present);
  tl::store(keys_out + to, tl::load(keys.at(block.first + from), block.present), block.present);
  if (indices) {
    tl::store(indices_out + to, tl::load(*indices + block.first + from, block.present), block.present);
  } else {
    tl::store(indices_out + to, block.first + from, block.present);
  }
}

template <class Bits>
ops::Sorted sort_bits(const Call& call, const Tensor& keys, int bits, bool descending) {
  static const Kernel count_kernel{"count_digits", count_digits<Bits>};
  static const Kernel move_kernel{"move_keys", move_keys<Bits>};
  const Stream& stream = call.stream();
  const DType type = keys.dtype();
  const auto [digit_bits, size, lanes] = call.target().pick(tuning::gpu::kSortTile, tuning::cpu::kSortTile);
  const int radix = 1 << digit_bits;
  const int64_t blocks = cdiv(keys.size(0), size);
  const Tensor counts = Tensor::empty<int32_t>({radix * blocks}, stream);
  const Tensor ends = Tensor::empty<int64_t>(counts.shape(), stream);

  std::optional<ops::Sorted> from;
  std::optional<ops::Sorted> to;
  for (int shift = 0; shift < bits; shift += digit_bits, std::swap(from, to)) {
    if (!to)
      to = {Tensor::empty(keys.dtype(), keys.shape(), stream), Tensor::empty<int64_t>(keys.shape(), stream)};
    const Tensor source = as_unsigned(from ? from->values : keys);
    count_kernel.launch(stream, blocks, source, counts, shift, type, descending, radix, size);
    prefix_sum(stream, counts, ends, false);
    move_kernel.launch(stream, blocks, source, from ? std::optional(from->indices) : std::nullopt, ends,
                       as_unsigned(to->values), to->indices, shift, type, descending, radix, size, lanes);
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
