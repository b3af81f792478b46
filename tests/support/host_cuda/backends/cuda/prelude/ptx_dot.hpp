// Stands in for the library's file of this name, from the PTX manual's account of each instruction. What may
// lag is done as late as it can be, so that a missing wait gives a wrong result.
#pragma once

#define TW_HAS_WARPGROUPS

namespace tw {

// A thread's unfinished work, in batches.
template <class Job>
struct Backlog {
  static constexpr int kMost = 256;

  static Backlog& own() {
    static thread_local Backlog* all = new Backlog[1024];
    return all[thread_index()];
  }

  void add(Job job) {
    if (end - begin == kMost) __builtin_trap();
    batches[end % kMost] = open;
    jobs[end++ % kMost] = job;
  }

  void finish_all_but(int left) {
    while (begin < end && batches[begin % kMost] < open - left) jobs[begin++ % kMost].run();
  }

  Job jobs[kMost];
  int64_t batches[kMost];
  int64_t begin = 0;
  int64_t end = 0;
  int64_t open = 0;  // the batch
};

inline uint32_t shared_address(const void* pointer) {
  return static_cast<const char*>(pointer) - host->shared;
}

struct Copy {
  void run() const { from != nullptr ? __builtin_memcpy(to, from, bytes) : __builtin_memset(to, 0, bytes); }

  void* to;
  const void* from;
  int bytes;
};

template <int Bytes>
void copy_async(void* to, const void* from, bool mask) {
  static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16);
  __builtin_memset(aligned<Bytes>(static_cast<char*>(to)), 0xff, Bytes);
  Backlog<Copy>::own().add({to, mask ? aligned<Bytes>(static_cast<const char*>(from)) : nullptr, Bytes});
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

template <class T, class Sum>
void multiply_fragments(T /*type*/, Sum* upper, Sum* lower, const uint32_t (&a)[4], uint32_t b0,
                        uint32_t b1) {
  constexpr int kInAWord = 4 / sizeof(T);
  struct Fragments {
    T a[4][kInAWord];
    T b[2][kInAWord];
  };
  const uint32_t words[]{a[0], a[1], a[2], a[3], b0, b1};
  across_warp(__builtin_bit_cast(Fragments, words), [&](int lane, auto of) {
    for (int sum = 0; sum < 4; ++sum) {
      const int column = lane % 4 * 2 + sum % 2;
      for (int k = 0; k < 8 * kInAWord; ++k) {
        const int word = k / kInAWord;
        (sum < 2 ? upper : lower)[sum % 2] +=
            cast<Sum>(of(lane / 4 * 4 + word % 4).a[sum / 2 + word / 4 * 2][k % kInAWord]) *
            cast<Sum>(of(column * 4 + word % 4).b[word / 4][k % kInAWord]);
      }
    }
  });
}

template <class T, bool Transposed>
float described(uint64_t descriptor, int line, int k) {
  const int row_bytes = 256 >> (descriptor >> 62);
  const auto field = [&](int bit) { return static_cast<int>(descriptor >> bit & 0x3fff) * 16; };
  const int address = field(0) + (Transposed ? line * 2 / row_bytes * field(16) + line * 2 % row_bytes +
                                                   k / 8 * field(32) + k % 8 * row_bytes
                                             : line / 8 * field(32) + line % 8 * row_bytes + k * 2);
  return to_float(*reinterpret_cast<const T*>(host->shared + (address ^ (address >> 3 & (row_bytes - 16)))));
}

struct Product {
  void run() const { function(*this); }

  void (*function)(const Product&);
  float* rows[2];
  uint64_t a;
  uint64_t b;
};

template <class Element, int Columns, bool TransposesA, bool TransposesB>
void multiply_described(float* upper, float* lower, uint64_t a, uint64_t b) {
  const auto multiply = [](const Product& job) {
    const int thread = thread_index() % 128;
    for (int half = 0; half < 2; ++half) {
      for (int k = 0; k < 16; ++k) {
        const float left =
            described<Element, TransposesA>(job.a, thread / 32 * 16 + half * 8 + thread % 32 / 4, k);
        for (int n = 0; n < Columns / 4; ++n)
          job.rows[half][n] +=
              left * described<Element, TransposesB>(job.b, n / 2 * 8 + thread % 4 * 2 + n % 2, k);
      }
    }
  };
  Backlog<Product>::own().add({multiply, {upper, lower}, a, b});
}

inline void publish_to_warpgroups() {}
inline void wgmma_fence() {}
inline void wgmma_commit_group() { ++Backlog<Product>::own().open; }
inline void pin(float& /*sum*/) {}

template <int Left>
void wgmma_wait_groups() {
  Backlog<Product>::own().finish_all_but(Left);
}

}  // namespace tw
