// Reductions and scans across the threads of a block.
#pragma once

namespace tw {

// Combines each of a thread's `Count` totals with those of the threads whose numbers differ only in the bits
// of `Varying`: by shuffles within a warp, then through `exchange`. All of those threads get the results.
template <class Fold, int Count, int Varying, int Threads, class T>
TW_INLINE void reduce_across_threads(T* totals, T* exchange) {
  TW_EACH(bit, 5) {
    if ((Varying >> bit & 1) != 0)
      TW_EACH(n, Count) totals[n] = Fold::apply(totals[n], shuffle_xor(totals[n], 1 << bit));
  }
  constexpr int kWarpBits = Varying & ~31;
  if constexpr (kWarpBits != 0) {
    // If all of a warp's threads agree, they need one cell.
    constexpr int kSharing = Varying % 32 == 31 ? 32 : 1;
    const auto cell = [=](int n, uint32_t thread) {
      return exchange + n * (Threads / kSharing) + thread / kSharing;
    };
    TW_EACH(n, Count) if (thread_index() % kSharing == 0) * cell(n, thread_index()) = totals[n];
    barrier();
    const uint32_t first = thread_index() & (Threads - 1) & ~kWarpBits;
    TW_EACH(n, Count) {
      totals[n] = *cell(n, first);
      TW_EACH_BY(other, Threads, 32) {
        if (other != 0 && (other & ~kWarpBits) == 0)
          totals[n] = Fold::apply(totals[n], *cell(n, first + other));
      }
    }
  }
}

// What the members of a team of consecutive threads have in `own` before this one. `exchange` has a cell for
// each warp.
template <class Fold, int Team, class T>
TW_INLINE T fold_earlier_members(T own, T* exchange) {
  const int thread = thread_index();
  T earlier = Fold::template identity<T>();
  TW_EACH(bit, 5) {
    if ((Team >> bit) <= 1) continue;
    const T other = shuffle_xor(own, 1 << bit);
    if ((thread >> bit & 1) != 0) earlier = Fold::apply(other, earlier);
    own = Fold::apply(own, other);
  }
  if constexpr (Team > 32) {
    if (thread % 32 == 0) exchange[thread / 32] = own;
    barrier();
    for (int warp = thread / Team * (Team / 32); warp < thread / 32; ++warp)
      earlier = Fold::apply(exchange[warp], earlier);
  }
  return earlier;
}

// Running totals along the middle axis of a tile of [Outer, Length, Inner], in place in shared memory. A line
// has a team of threads, and each of those a chunk of it.
template <class Fold, int Outer, int Length, int Inner, int Team, int Chunk, int Threads, class T>
TW_INLINE void scan_across_threads(T* tile, T* exchange) {
  for (int first_line = 0; first_line < Outer * Inner; first_line += Threads / Team) {
    const int line = first_line + thread_index() / Team;
    const int begin = thread_index() % Team * Chunk;
    const int count = line < Outer * Inner ? minimum(Chunk, Length - begin) : 0;
    T* const cells = tile + (line / Inner * Length + begin) * Inner + line % Inner;

    T total = Fold::template identity<T>();
    if constexpr (Team > 1) {
      for (int n = 0; n < count; ++n) total = Fold::apply(total, cells[int64_t(n) * Inner]);
      total = fold_earlier_members<Fold, Team>(total, exchange);
    }
    for (int n = 0; n < count; ++n)
      cells[int64_t(n) * Inner] = total = Fold::apply(total, cells[int64_t(n) * Inner]);
  }
}

}  // namespace tw
