// A counting sort of one program's block, in scratch memory. Equal keys keep no particular order.
#pragma once

#include "tilewright/lang.hpp"

namespace tilewright::detail {

// A key for sorting by ranges of 2^shift values. A bad entry, of -1, goes with the first.
template <class Entry>
auto range_of(const Entry& entry, const lang::Scalar<int>& shift) {
  return lang::maximum(entry, 0) >> shift;
}

class BlockSort {
 public:
  // The keys are below `bins`. The entries that are `present` come first, before and after.
  BlockSort(const lang::Tile<int32_t, 1>& keys, const lang::Tile<bool, 1>& present, int bins);

  // `room` is scratch memory for a block, which may serve one call after another.
  template <class Values, class T>
  lang::Tile<T, 1> sorted(const Values& values, const lang::Ptr<T>& room) const {
    lang::store(room + bins_.slots, values, present_);
    return lang::load(room + own_slots());
  }

  // For a sort of all blocks together: reserves a run for each key at its entry of `cursors`, and gives the
  // position there of each sorted entry. All blocks have fewer than 2^31 entries in sum.
  lang::Tile<int32_t, 1> reserve(const lang::Ptr<int64_t>& cursors,
                                 const lang::Tile<int32_t, 1>& sorted_keys) const;

 private:
  struct Bins {
    lang::Tile<int32_t, 1> counts;
    lang::Tile<int32_t, 1> starts;
    lang::Tile<int32_t, 1> slots;  // of the entries
  };

  static Bins count(const lang::Tile<int32_t, 1>& keys, const lang::Tile<bool, 1>& present, int bins);
  lang::Tile<int64_t, 1> own_slots() const { return lang::arange(0, present_.shape()[0]); }

  lang::Tile<bool, 1> present_;
  Bins bins_;
};

}  // namespace tilewright::detail
