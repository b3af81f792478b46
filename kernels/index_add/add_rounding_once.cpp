#include "kernels/index_add/add_rounding_once.hpp"

#include "kernels/index_add/add_slices.hpp"
#include "kernels/support/copy.hpp"
#include "kernels/support/own_block.hpp"
#include "kernels/tuning/common.hpp"
#include "tilewright/kernel.hpp"

namespace tilewright::detail {
namespace {

// Numbers the distinct values of the index, in no particular order. The first entry to visit a value takes
// the next slot. `visits` and `taken` start as zeros.
template <class Index>
const Kernel& claim_slots_kernel() {
  static const Kernel kernel{
      "claim_slots", [](tl::View<const Index> index, tl::View<int64_t> visits, tl::Ptr<int64_t> taken,
                        tl::Ptr<int64_t> slot_of, tl::Ptr<int64_t> value_of) {
        auto entry = own_block(tuning::kClaimBlock);
        auto value = tl::load(index.at(entry), entry < index.size(0), -1);
        // The rest of a run would only queue at its counter.
        auto starts_run = value != tl::load(index(entry - 1), true, -1);
        auto valid = starts_run && value >= 0 && value < visits.size(0);
        auto is_first = tl::atomic_add(visits.at(value), 1, valid, tl::relaxed) == 0 && valid;
        auto slot = tl::atomic_add(taken, tl::sum(is_first), tl::relaxed) + tl::cumsum(is_first) - 1;
        tl::store(slot_of + value, slot, is_first);
        tl::store(value_of + slot, value, is_first);
      }};
  return kernel;
}

// A bad index gets the slot -1.
template <class Index>
const Kernel& look_up_slots_kernel() {
  static const Kernel kernel{
      "look_up_slots",
      [](tl::View<const Index> index, tl::View<const int64_t> slot_of, tl::Ptr<int64_t> slots) {
        auto entry = own_block(tuning::kClaimBlock);
        auto present = entry < index.size(0);
        auto value = tl::load(index.at(entry), present, -1);
        tl::store(slots + entry, tl::load(slot_of.at(value), value >= 0 && value < slot_of.size(0), -1),
                  present);
      }};
  return kernel;
}

}  // namespace

void add_rounding_once(const Call& call, const SliceUpdate& update) {
  const Stream& stream = call.stream();
  const int64_t entries = update.index.size(0);
  const int64_t size = update.to.size(update.dim);
  Shape shape = update.to.shape();
  shape[update.dim] = std::min(entries, size);
  if (shape.product() == 0) return;

  const Tensor counters = Tensor::zeros<int64_t>({size + 1}, stream);
  const Tensor slot_of = Tensor::empty<int64_t>({size}, stream);
  const Tensor value_of = Tensor::empty<int64_t>({shape[update.dim]}, stream);
  const Tensor slots = Tensor::empty<int64_t>({entries}, stream);
  fill(stream, value_of, ~uint64_t{0});  // -1, which skips the slots that stay unused
  visit_dtype(index_types, update.index.dtype(), [&]<class Index> {
    const Grid grid = cdiv(entries, tuning::kClaimBlock);
    claim_slots_kernel<Index>().launch(stream, grid, update.index, counters.slice(0, 0, size),
                                       counters.select(0, size), slot_of, value_of);
    look_up_slots_kernel<Index>().launch(stream, grid, update.index, slot_of, slots);
  });

  const Tensor sums = Tensor::zeros<float>(shape, stream);
  add_slices(call, {sums, update.dim, slots, update.from, update.alpha}, Stage::Update);
  add_slices(call, {update.to, update.dim, value_of, sums, 1}, Stage::Update);
}

}  // namespace tilewright::detail
