// Stands in for the library's file of this name, from the PTX manual's account of each instruction. What is
// asynchronous is done as late as it can be, so that a missing wait gives a wrong result.
#pragma once

#define TW_HAS_WARPGROUPS

namespace tw {

// A thread's unfinished work, in commit groups.
template <class Job>
struct Backlog {
  static constexpr int kMost = 256;

  static Backlog& own() {
    static thread_local Backlog* all = new Backlog[1024];
    return all[thread_index()];
  }

  void add(Job job) {
    if (end - begin == kMost) __builtin_trap();
    groups[end % kMost] = open;
    jobs[end++ % kMost] = job;
  }

  void finish_all_but(int left) {
    while (begin < end && groups[begin % kMost] < open - left) jobs[begin++ % kMost].run();
  }

  Job jobs[kMost];
  int64_t groups[kMost];
  int64_t begin = 0;
  int64_t end = 0;
  int64_t open = 0;  // the group
};

inline uint32_t shared_address(const void* pointer) {
  return static_cast<const char*>(pointer) - host->shared;
}

struct Copy {
  void run() const {
    __builtin_memset(to, 0, bytes);
    if (read > 0) __builtin_memcpy(to, from, read);
  }

  void* to;
  const void* from;
  int bytes;
  int read;
};

template <int Bytes>
void copy_async(void* to, const void* from, bool mask) {
  static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16);
  __builtin_memset(aligned<Bytes>(static_cast<char*>(to)), 0xff, Bytes);
  Backlog<Copy>::own().add(
      {to, mask ? aligned<Bytes>(static_cast<const char*>(from)) : nullptr, Bytes, mask ? Bytes : 0});
}

inline void copy_part_async(void* to, const void* from, int bytes) {
  Backlog<Copy>::own().add({aligned<16>(static_cast<char*>(to)),
                            bytes > 0 ? aligned<16>(static_cast<const char*>(from)) : nullptr, 16, bytes});
}

inline void commit_group() { ++Backlog<Copy>::own().open; }

template <int Left>
void wait_groups() {
  Backlog<Copy>::own().finish_all_but(Left);
}

// Calls `body(lane, value_of)`, which can read the `value` of each lane of the warp.
template <class T, class Body>
void across_warp(const T& value, Body body) {
  host->exchanged[host->thread] = reinterpret_cast<uint64_t>(&value);
  host->wait_for_warp(host);
  body(host->thread % 32, [](int lane) -> const T& {
    return *reinterpret_cast<const T*>(host->exchanged[host->thread / 32 * 32 + lane]);
  });
  host->wait_for_warp(host);
}

template <bool Transposes>
void load_matrices(uint32_t (&words)[4], const void* row) {
  const uint16_t* own = aligned<8>(static_cast<const uint16_t*>(row))->elements;
  across_warp(own, [&](int lane, auto row_of) {
    for (int n = 0; n < 4; ++n) {
      const auto element = [&](int column) -> uint32_t {
        return Transposes ? row_of(8 * n + column)[lane / 4] : row_of(8 * n + lane / 4)[column];
      };
      words[n] = element(lane % 4 * 2) | element(lane % 4 * 2 + 1) << 16;
    }
  });
}

inline uint32_t round_to_tf32(uint32_t bits) {
  return is_nan(from_bits<float>(bits)) ? 0x7fffffff : (bits + 0x1000) & ~0x1fff;
}

template <class T, class D>
void multiply_fragments(T /*type*/, D d, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  using Sum = decltype(+d(0, 0));
  constexpr int kInAWord = 4 / sizeof(T);
  struct OfALane {
    T a[4][kInAWord];
    T b[2][kInAWord];
  };
  const uint32_t words[]{a[0], a[1], a[2], a[3], b0, b1};
  across_warp(__builtin_bit_cast(OfALane, words), [&](int lane, auto of) {
    for (int sum = 0; sum < 4; ++sum) {
      const int column = lane % 4 * 2 + sum % 2;
      for (int k = 0; k < 8 * kInAWord; ++k) {
        const int word = k / kInAWord;
        d(sum / 2, sum % 2) +=
            cast<Sum>(of(lane / 4 * 4 + word % 4).a[sum / 2 + word / 4 * 2][k % kInAWord]) *
            cast<Sum>(of(column * 4 + word % 4).b[word / 4][k % kInAWord]);
      }
    }
  });
}

inline uint32_t spread_bytes(uint32_t two) { return (two | two << 8) & 0x00ff00ff; }
inline uint32_t and_or(uint32_t a, uint32_t b, uint32_t c) { return (a & b) | c; }

template <class T>
uint32_t subtract_pairs(T /*type*/, uint32_t a, uint32_t b) {
  const auto half = [&](int shift) {
    const auto of = [&](uint32_t pair) { return cast<float>(from_bits<T>(uint16_t(pair >> shift))); };
    return uint32_t{from_bits<uint16_t>(cast<T>(of(a) - of(b)))} << shift;
  };
  return half(0) | half(16);
}

template <class T>
void pin(T& /*value*/) {}

template <class T>
void forget(T& value) {
  value = 12345;
}

inline int opaque(int value) { return value; }
inline bool elect_one() { return host->thread % 32 == 0; }
inline void fence_async_proxy() {}

inline char* swizzled(int address, int row_bytes) {
  return host->shared + (address ^ (address >> 3 & (row_bytes - 16)));
}

struct MatrixA {
  uint64_t descriptor;
  uint32_t words[4];
};

template <class T, bool Transposed>
T described(uint64_t descriptor, int line, int k) {
  static_assert(!Transposed || sizeof(T) == 2);
  const int row_bytes = 256 >> (descriptor >> 62);
  const auto field = [&](int bit) { return static_cast<int>(descriptor >> bit & 0x3fff) * 16; };
  const int within = Transposed ? line * 2 / row_bytes * field(16) + line * 2 % row_bytes +
                                      k / 8 * field(32) + k % 8 * row_bytes
                                : line / 8 * field(32) + line % 8 * row_bytes + k * int{sizeof(T)};
  return *reinterpret_cast<const T*>(swizzled(field(0) + within, row_bytes));
}

struct Product {
  void run() const { function(*this); }

  void (*function)(const Product&);
  void* sums;
  uint64_t a;  // 0 if it is in registers
  uint64_t b;
  uint32_t rows_of_a[2][8];
};

template <int Columns>
struct Wgmma {
  static constexpr int kColumns = Columns;

  template <class T, bool Adds, bool TransposesA, bool TransposesB, class D>
  static void start(D sums, const MatrixA& a, uint64_t b) {
    Product product{multiply<T, Adds, TransposesA, TransposesB, D>, sums.data, a.descriptor, b, {}};
    if (a.descriptor == 0) {
      across_warp(a, [&](int lane, auto of) {
        for (int n = 0; n < 16; ++n)
          product.rows_of_a[n / 8][n % 8] = of(lane / 4 * 4 + n % 4).words[n / 8 + n % 8 / 4 * 2];
      });
    }
    Backlog<Product>::own().add(product);
  }

  template <class T, bool Adds, bool TransposesA, bool TransposesB, class D>
  static void multiply(const Product& job) {
    const D d{static_cast<decltype(D::data)>(job.sums)};
    const auto widened = [](T x) {
      if constexpr (kSame<T, float>) x = from_bits<float>(from_bits<uint32_t>(x) & ~0x1fffU);
      return cast<decltype(+d(0, 0))>(x);
    };
    const int thread = thread_index() % 128;
    for (int half = 0; half < 2; ++half) {
      for (int k = 0; k < 32 / int{sizeof(T)}; ++k) {
        const auto left = widened(
            job.a == 0 ? reinterpret_cast<const T*>(job.rows_of_a[half])[k]
                       : described<T, TransposesA>(job.a, thread / 32 * 16 + half * 8 + thread % 32 / 4, k));
        for (int n = 0; n < Columns / 4; ++n)
          d(half, n) =
              (Adds || k > 0 ? d(half, n) : 0) +
              left * widened(described<T, TransposesB>(job.b, n / 2 * 8 + thread % 4 * 2 + n % 2, k));
      }
    }
  }
};

#define TW_WGMMA(Name, columns, constraint, instruction) using Name = Wgmma<columns>;

inline void wgmma_fence() {}
inline void wgmma_commit_group() { ++Backlog<Product>::own().open; }

template <int Left>
void wgmma_wait_groups() {
  Backlog<Product>::own().finish_all_but(Left);
}

// The copies that it waits for are done when a thread first sees its phase end.
struct Mbarrier {
  struct Job {
    Copy copy;
    Job* next;
  };

  static Mbarrier& at(const uint64_t* address) {
    static thread_local auto* const all = new Mbarrier[1 << 15];
    return all[shared_address(address) / 8];
  }

  void add(const Copy& copy) { jobs = new Job{copy, jobs}; }

  int arrivals;
  int missing;
  int bytes;
  uint32_t phase;
  Job* jobs;
};

inline void mbarrier_init(uint64_t* mbarrier, int arrivals) {
  Mbarrier::at(mbarrier) = {arrivals, arrivals, 0, 0, nullptr};
}

inline void mbarrier_arrive(uint64_t* mbarrier) {
  Mbarrier& own = Mbarrier::at(mbarrier);
  ++host->arrivals;
  if (--own.missing > 0) return;
  if (own.bytes != 0) __builtin_trap();
  own.missing = own.arrivals;
  ++own.phase;
}

inline void mbarrier_arrive_expecting(uint64_t* mbarrier, int bytes) {
  Mbarrier::at(mbarrier).bytes += bytes;
  mbarrier_arrive(mbarrier);
}

inline void mbarrier_await_copies(uint64_t* mbarrier) {
  Backlog<Copy>& copies = Backlog<Copy>::own();
  while (copies.begin < copies.end)
    Mbarrier::at(mbarrier).add(copies.jobs[copies.begin++ % Backlog<Copy>::kMost]);
}

inline void mbarrier_wait(uint64_t* mbarrier, uint32_t parity) {
  Mbarrier& own = Mbarrier::at(mbarrier);
  host->wait_for_warp(host);
  while (own.phase % 2 == parity) host->yield(host);
  while (Mbarrier::Job* job = own.jobs) {
    job->copy.run();
    own.jobs = job->next;
    delete job;
  }
  host->wait_for_warp(host);
}

// The map holds a TensorMapFields.
inline void copy_tensor_async(void* to, const TensorMap& map, int x, int y, int z, uint64_t* mbarrier) {
  struct Fields {
    const char* address;
    int64_t sizes[4];
    uint64_t strides[3];
    int box[4];
    int element_bytes;
    int swizzle;
  };
  const auto& [address, sizes, strides, box, size, swizzle] = *reinterpret_cast<const Fields*>(&map);
  if (shared_address(to) % (swizzle > 0 ? 8 * swizzle : 128) != 0 || z < 0 || x * size % 16 != 0)
    __builtin_trap();
  static_cast<void>(*static_cast<const volatile char*>(address));  // TMA may touch it
  const uint64_t start = TensorMap::kStepsBack * strides[2] + z * strides[1];
  for (int row = 0; row < box[1]; ++row) {
    for (int column = 0; column < box[0]; column += 16 / size) {
      const bool exists = y + row >= 0 && y + row < sizes[1] && x + column >= 0 && x + column < sizes[0];
      char* const piece = swizzled(static_cast<int>(shared_address(to)) + (row * box[0] + column) * size,
                                   swizzle > 0 ? swizzle : 16);
      __builtin_memset(piece, 0xff, 16);
      Mbarrier::at(mbarrier).add(
          {piece, aligned<16>(address + int64_t(start + (y + row) * strides[0]) + int64_t{x + column} * size),
           16, exists ? 16 : 0});
    }
  }
  Mbarrier::at(mbarrier).bytes -= box[0] * box[1] * size;
}

}  // namespace tw
