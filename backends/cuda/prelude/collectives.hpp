// Reductions, scans and sorting across the threads of a block.
#pragma once

namespace tw {

// The bits of a lane's number that are not in `Mask`, side by side.
template <int Mask>
TW_INLINE constexpr uint32_t other_bits(uint32_t lane) {
  uint32_t packed = 0;
  for (int bit = 4; bit >= 0; --bit)
    packed = (Mask >> bit & 1) != 0 ? packed : 2 * packed + (lane >> bit & 1);
  return packed;
}

// Combines each of a thread's `Count` totals with those of the threads whose numbers differ only in the bits
// of `Varying`: by shuffles within a warp, then through `exchange`. All of those threads get the results.
template <class Fold, int Count, int Varying, int Threads, class T>
TW_INLINE void reduce_across_threads(T* totals, T* exchange) {
  TW_EACH(bit, 5) {
    if ((Varying >> bit & 1) != 0)
      TW_EACH(n, Count) totals[n] = Fold::apply(totals[n], shuffle_xor(totals[n], 1 << bit));
  }
  if constexpr (Varying == 31 && Count == 1 && !kIsReal<T>) totals[0] = known_uniform(totals[0]);
  constexpr int kWarpBits = Varying & ~31;
  if constexpr (kWarpBits != 0) {
    // The lanes that agree by now share a cell.
    constexpr int kCellsOfAWarp = other_bits<Varying>(31) + 1;
    const auto cell = [=](int n, uint32_t thread) {
      return exchange + (n * (Threads / 32) + thread / 32) * kCellsOfAWarp + other_bits<Varying>(thread);
    };
    TW_EACH(n, Count) if ((thread_index() & Varying & 31) == 0) * cell(n, thread_index()) = totals[n];
    barrier();
    if constexpr (Varying == Threads - 1 && Threads > 256) {  // a lane takes the total of each warp
      TW_EACH(n, Count) totals[n] = *cell(n, thread_index() % (Threads / 32) * 32);
      return reduce_across_threads<Fold, Count, Threads / 32 - 1, Threads>(totals, exchange);
    }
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

// Of any type.
template <class T>
TW_INLINE T from_lane_below(T value, int distance) {
  using Word = typename Choice<sizeof(T) == 8, uint64_t, uint32_t>::Type;
  return from_bits<T>(Bits<T>(shuffle_up(Word(raw(value)), distance)));
}

template <class T>
TW_INLINE T from_lane(T value, int lane) {
  using Word = typename Choice<sizeof(T) == 8, uint64_t, uint32_t>::Type;
  return from_bits<T>(Bits<T>(shuffle_from(Word(raw(value)), lane)));
}

template <class T, int Count>
struct Registers {
  T at[Count];
};

// Running totals of tiles in registers, of which a thread has [Outer, Rounds, Run, Inner]. In each round,
// each thread of a team has a run of consecutive elements. The numbers of those threads are `Stride` apart.
template <int Outer, int Rounds, int Run, int Inner, int Team, int Stride, int Threads, class Combine,
          class... T>
TW_INLINE void scan_registers_across_threads(Combine combine, uint64_t* exchange, T*... tiles) {
  constexpr int kRuns = Outer * Inner * Rounds;
  constexpr int kBelow = Stride < 32 ? Stride : 32;  // lanes that have other lines
  constexpr int kLanes = Team < 32 / kBelow ? Team : 32 / kBelow;
  constexpr int kWarps = Team / kLanes;
  const uint32_t thread = thread_index();
  const int lane = thread / Stride % kLanes;
  const int warp = thread / Stride % Team / kLanes;
  const auto element = [](int run, int n) {
    return ((run / Rounds / Inner * Rounds + run % Rounds) * Run + n) * Inner + run / Rounds % Inner;
  };
  // Of a run's first field, in another warp of the team.
  const auto cell = [=](int run, int other) {
    const uint32_t owner = thread + (other - warp) * kLanes * Stride;
    const uint32_t slot = (run * (Threads / 32) + owner / 32) * kBelow + owner % kBelow;
    return exchange + slot * sizeof...(T);
  };
  const auto put_before = [&](T&... later, T... earlier) {
    combine(earlier..., later...);
    ((later = earlier), ...);
  };
  const auto read = [](const uint64_t* fields, T&... values) {
    ((values = from_bits<T>(Bits<T>(*fields++))), ...);
  };

  // These are parameters only because a pack cannot be a local.
  [&](Registers<T, kRuns>... totals, T... prefix, T... other, T... carry) {
    TW_EACH(run, kRuns) {
      TW_EACH(n, Run - 1) put_before(tiles[element(run, n + 1)]..., tiles[element(run, n)]...);
      ((totals.at[run] = tiles[element(run, Run - 1)]), ...);
      TW_EACH(bit, 5) {
        if (kLanes >> bit > 1) {
          ((other = from_lane_below(totals.at[run], Stride << bit)), ...);
          if (lane >= 1 << bit) put_before(totals.at[run]..., other...);
        }
      }
      if (uint64_t* fields = cell(run, warp); kWarps > 1 && lane == kLanes - 1)
        ((*fields++ = raw(totals.at[run])), ...);
    }
    if constexpr (kWarps > 1) barrier();

    TW_EACH(run, kRuns) {
      bool has_prefix = lane > 0;
      const auto extend = [&](T... earlier) {
        has_prefix ? put_before(prefix..., earlier...) : void(((prefix = earlier), ...));
        has_prefix = true;
      };
      if constexpr (kLanes > 1) ((prefix = from_lane_below(totals.at[run], Stride)), ...);
      TW_EACH(n, kWarps - 1) {
        read(cell(run, kWarps - 2 - n), other...);
        if (kWarps - 2 - n < warp) extend(other...);
      }
      if (run % Rounds > 0) extend(carry...);
      TW_EACH(n, Run) if (has_prefix) put_before(tiles[element(run, n)]..., prefix...);

      if (run % Rounds == Rounds - 1) continue;
      TW_EACH(n, kWarps) {
        kWarps > 1
            ? read(cell(run, n), other...)
            : void(((other = from_lane(totals.at[run], thread % 32 + (kLanes - 1 - lane) * Stride)), ...));
        run % Rounds + n > 0 ? combine(carry..., other...) : void(((carry = other), ...));
      }
    }
  }(Registers<T, kRuns>()..., T()..., T()..., T()...);
}

// Running totals along the middle axis of tiles of [Outer, Length, Inner], in place in shared memory. A line
// has a team of consecutive threads, and each of those a chunk of it. Each tile is followed by a spare cell
// for each warp.
template <int Outer, int Length, int Inner, int Team, int Chunk, int Threads, class Combine, class... T>
TW_INLINE void scan_across_threads(Combine combine, T*... tiles) {
  constexpr int kSpare = Outer * Length * Inner;
  const uint32_t thread = thread_index();
  const int lane = thread % (Team < 32 ? Team : 32);
  const int begin = thread % Team * Chunk;

  // `total` and `first` are parameters only because a pack cannot be a local.
  const auto scan_line = [&](int line, T... total, T... first) {
    const int count = line < Outer * Inner ? minimum(Chunk, Length - begin) : 0;
    const int start = (line / Inner * Length + begin) * Inner + line % Inner;
    const auto put_before = [&](T&... later, T... earlier) {
      combine(earlier..., later...);
      ((later = earlier), ...);
    };
    if (count > 0) ((total = first = tiles[start]), ...);

    if constexpr (Team > 1) {
      for (int n = 1; n < count; ++n) combine(total..., tiles[start + n * Inner]...);
      TW_EACH(bit, 5) {
        const auto take = [&](T... below) {
          if (count > 0 && lane >= 1 << bit) put_before(total..., below...);
        };
        if (Team >> bit > 1) take(from_lane_below(total, 1 << bit)...);
      }
      [&](T... below) {
        if (count > 0 && lane > 0) put_before(first..., below...);
      }(from_lane_below(total, 1)...);
    }
    if constexpr (Team > 32) {
      if (lane == 31) ((tiles[kSpare + thread / 32] = total), ...);
      barrier();
      for (uint32_t warp = thread / 32; count > 0 && warp % (Team / 32) != 0; --warp)
        put_before(first..., tiles[kSpare + warp - 1]...);
    }

    for (int n = 0; n < count; ++n) {
      if (n > 0) combine(first..., tiles[start + n * Inner]...);
      ((tiles[start + n * Inner] = first), ...);
    }
  };
  for (int line = 0; line < Outer * Inner; line += Threads / Team)
    scan_line(line + thread / Team, T()..., T()...);
}

// The steps of a bitonic network that stay within a warp, whose threads each hold `Count` consecutive keys.
// Each key meets the one whose position differs in `Differing`, and keeps the larger if its own position has
// the bit `Half`.
template <int Count, int Half, int Differing = Half, class T>
TW_INLINE void merge_in_warp(T* keys) {
  if constexpr (Half > 0) {
    T others[Count];
    TW_EACH(n, Count) others[n] = keys[n ^ Differing % Count];
    if constexpr (Half >= Count) TW_EACH(n, Count) others[n] = shuffle_xor(others[n], Differing / Count);
    const bool is_upper_thread = (thread_index() & Half / Count) != 0;
    TW_EACH(n, Count)
    keys[n] = is_upper_thread || (n & Half) != 0 ? maximum(keys[n], others[n]) : minimum(keys[n], others[n]);
    merge_in_warp<Count, Half / 2>(keys);
  }
}

// Each block of `Size` keys. A merge starts by comparing a block with its mirror image, so every comparator
// points upwards.
template <int Count, int Size, class T>
TW_INLINE void sort_in_warp(T* keys) {
  if constexpr (Size > 2) sort_in_warp<Count, Size / 2>(keys);
  merge_in_warp<Count, Size / 2, Size - 1>(keys);
}

// The lines of a tile of [Lines, Length] in shared memory, by the same network.
template <int Lines, int Length, int Count, int Threads, class T>
TW_INLINE void sort_across_threads(T* tile) {
  constexpr int kInWarp = Length < 32 * Count ? Length : 32 * Count;
  constexpr int kWidth = Count * sizeof(T) < 16 ? Count : 16 / sizeof(T);
  const auto in_registers = [&](auto steps) {
    TW_NO_UNROLL
    for (int round = 0; round < Lines * Length; round += Threads * Count) {
      const int first = round + thread_index() * Count;
      T keys[Count];
      TW_EACH_BY(n, Count, kWidth) load<kWidth>(keys + n, tile + first + n, first < Lines * Length);
      steps(keys);
      TW_EACH_BY(n, Count, kWidth) store<kWidth>(tile + first + n, keys + n, first < Lines * Length);
    }
  };
  in_registers([](T* keys) { sort_in_warp<Count, kInWarp>(keys); });
  for (int size = 2 * kInWarp; size <= Length; size *= 2) {
    for (int half = size / 2; half >= kInWarp; half /= 2) {
      barrier();
      for (int pair = thread_index(); pair < Lines * Length / 2; pair += Threads) {
        const int low = pair + (pair & -half);
        const int high = low ^ (half == size / 2 ? size - 1 : half);
        const T a = tile[low];
        const T b = tile[high];
        tile[low] = minimum(a, b);
        tile[high] = maximum(a, b);
      }
    }
    barrier();
    in_registers([](T* keys) { merge_in_warp<Count, kInWarp / 2>(keys); });
  }
}

}  // namespace tw
