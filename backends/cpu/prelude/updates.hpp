// The generated side of merged atomics: enqueueing a record for each row of updates, and flushing a batch of
// them. backends/cpu/updates.hpp has the runtime's side, and the reasons.
#pragma once

namespace tw {

template <class Update>
class Queue {
 public:
  TW_INLINE Queue(Worker& worker, int site) : worker_(worker), site_(site), free_(worker.queues[site]) {}
  TW_INLINE ~Queue() { worker_.queues[site_].next = free_.next; }

  TW_INLINE void enqueue(const Update& update) {
    *reinterpret_cast<Update*>(free_.next) = update;
    free_.next += sizeof(Update);
    if (HWY_UNLIKELY(free_.next == free_.end)) hand_over();
  }

  TW_INLINE void hand_over() {
    worker_.queues[site_].next = free_.next;
    worker_.hand_over(&worker_, site_);
    free_ = worker_.queues[site_];
  }

 private:
  Worker& worker_;
  int site_;
  abi::Queue free_;  // a copy, which stays in registers
};

template <int64_t Count, class T>
TW_INLINE abi::Locks::Guard lock(const abi::Locks* locks, const T* address, int64_t count = Count) {
  return {locks, reinterpret_cast<uintptr_t>(address), reinterpret_cast<uintptr_t>(address + count)};
}

// A thread's own totals for a buffer: backends/cpu/private_copy.hpp.
template <class Fold, class T>
struct PrivateTotals {
  static constexpr int N = HWY_MAX_BYTES / HWY_MAX(sizeof(T), 4);

  static void clear(void* totals, int64_t bytes) {
    const int32_t count = bytes / sizeof(T);
    for_vectors<N>(0, count, count, [&](int32_t at, auto lanes) TW_INLINE_LAMBDA {
      store(static_cast<T*>(totals) + at, identity(), lanes);
    });
  }

  // A cell that had no update is not touched: it may lie between the elements of a strided tensor.
  static void merge(uintptr_t cells, const void* totals, int64_t bytes) {
    const int32_t count = bytes / sizeof(T);
    for_vectors<N>(0, 0, count, [&](int32_t at, auto lanes) TW_INLINE_LAMBDA {
      T* const to = reinterpret_cast<T*>(cells) + at;
      const Vec<T, N> total = load(static_cast<const T*>(totals) + at, lanes, identity());
      const Mask<N> changes = from_bits<Bits<T>>(total) != from_bits<Bits<T>>(identity());
      store(to, cast<T>(Fold::apply(cast<Total<T>>(load(to, changes)), cast<Total<T>>(total))), changes);
    });
  }

  static TW_INLINE Vec<T, N> identity() { return splat<N>(cast<T>(Fold::template identity<Total<T>>())); }
};

// Flushes updates of single elements: an Update has a `target` and a `value`.
template <class Fold, class Update>
void flush_elements(const void* records, int64_t count, const abi::Locks* locks) {
  using T = decltype(Update::value);
  const Update* update = static_cast<const Update*>(records);
  for (const Update* const last = update + count; update != last;) {
    T* const target = update->target;
    prefetch<1, true>(update[abi::kLookAhead].target);
    Total<T> total = cast<Total<T>>(update->value);
    while (++update != last && update->target == target)
      total = Fold::apply(total, cast<Total<T>>(update->value));
    const auto guard = lock<1>(locks, target);
    *target = cast<T>(Fold::apply(cast<Total<T>>(*target), total));
  }
}

// Flushes updates of rows. An Update has a `target`, the columns `begin` up to `end`, `value(column, lanes)`,
// and `prefetch_sources<Count>(column)`.
//
// A run is the consecutive updates of one row. It is combined in registers, a band of columns at a time, and
// reaches memory once.
template <class Fold, class Update, class T, int N, int Width>
class RowFlush {
 public:
  static void flush(const void* records, int64_t count, const abi::Locks* locks) {
    const Update* update = static_cast<const Update*>(records);
    const RowFlush batch{update + count, locks};
    for (int ahead = 0; ahead < kAhead; ++ahead) prefetch_band<kFirstBand>(update[ahead], 0, true);
    while (update != batch.last_) {
      update = HWY_LIKELY(update->begin == 0 && update->end == Width) ? batch.merge_whole_rows(update)
                                                                      : batch.merge_partial_rows(update);
    }
  }

 private:
  static constexpr int kBand = 8 * N;  // half of AVX2's registers
  static constexpr int kFirstBand = HWY_MIN(kBand, Width);
  // About 4 KiB of rows are on their way from memory at any time.
  static constexpr int kAhead = HWY_MAX(4, HWY_MIN(abi::kLookAhead, 4096 / (Width * sizeof(T))));

  RowFlush(const Update* last, const abi::Locks* locks) : last_(last), locks_(locks) {}

  // Each of these returns the update after the run that starts at `first`.
  TW_INLINE const Update* merge_whole_rows(const Update* first) const {
    constexpr int kRest = Width % kBand;
    const Update* next = first;
    for (int column = 0; column < Width - kRest; column += kBand)
      next = merge_band<kBand>(first, column, All<N>());
    if constexpr (kRest % N != 0) return merge_band<kRest>(first, Width - kRest, First<N>{kRest % N});
    if constexpr (kRest != 0) return merge_band<kRest>(first, Width - kRest, All<N>());
    return next;
  }

  const Update* merge_partial_rows(const Update* first) const {
    const Update* next = first;
    int column = first->begin;
    if constexpr (Width > 4 * N) {
      for (; column + 4 * N <= first->end; column += 4 * N) next = merge_band<4 * N>(first, column, All<N>());
    }
    for (; column < first->end; column += N)
      next = merge_band<N>(first, column, tw::first<N>(first->end - column));
    return next;
  }

  // `tail` has the active lanes of the band's last vector.
  template <int Columns, class Tail>
  TW_INLINE const Update* merge_band(const Update* first, int column, Tail tail) const {
    constexpr int kWhole = (Columns + N - 1) / N - (kSame<Tail, All<N>> ? 0 : 1);
    Vec<Total<T>, N> totals[kWhole + 1];
    const auto for_each_vector = [&](auto body) TW_INLINE_LAMBDA {
#pragma GCC unroll 8
      for (int n = 0; n < kWhole; ++n) body(totals[n], column + n * N, All<N>());
      if constexpr (!kSame<Tail, All<N>>) body(totals[kWhole], column + kWhole * N, tail);
    };

    for_each_vector([](auto& total, int, auto)
                        TW_INLINE_LAMBDA { total = splat<N>(Fold::template identity<Total<T>>()); });
    const Update* update = first;
    do {
      prefetch_band<Columns>(update[kAhead], column, update == first);
      for_each_vector([&](auto& total, int at, auto lanes) TW_INLINE_LAMBDA {
        total = Fold::apply(total, cast<Total<T>>(update->value(at, lanes)));
      });
    } while (++update != last_ && update->target == first->target && update->begin == first->begin &&
             update->end == first->end);

    T* const row = first->target;
    const auto guard = lock<Columns>(locks_, row + column);
    for_each_vector([&](auto& total, int at, auto lanes) TW_INLINE_LAMBDA {
      store(row + at, cast<T>(Fold::apply(cast<Total<T>>(load(row + at, lanes)), total)), lanes);
    });
    return update;
  }

  template <int Columns>
  static TW_INLINE void prefetch_band(const Update& update, int column, bool target_too) {
    update.template prefetch_sources<Columns>(column);
    if (target_too) prefetch<Columns, true>(update.target + column);
  }

  const Update* last_;
  const abi::Locks* locks_;
};

}  // namespace tw
