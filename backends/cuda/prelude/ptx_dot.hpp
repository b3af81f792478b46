// The instructions behind dot.hpp and pipeline.hpp. Like ptx.hpp, this has a host version in the tests.
#pragma once

namespace tw {

TW_INLINE uint32_t shared_address(const void* pointer) { return uint32_t(__cvta_generic_to_shared(pointer)); }

// From global to shared memory. Without `mask` it reads nothing, and writes zeros.
template <int Bytes>
TW_INLINE void copy_async(void* to, const void* from, bool mask) {
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
                 "r"(mask ? 16 : 0));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(shared_address(to)), "l"(from),
                 "r"(mask ? Bytes : 0), "n"(Bytes));
  }
}

// It reads the first `bytes` of 16, and writes zeros for the rest.
TW_INLINE void copy_part_async(void* to, const void* from, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(bytes));
}

TW_INLINE void commit_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int Left>
TW_INLINE void wait_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Left) : "memory");
}

// Four matrices of 8 rows of 16 bytes. Each lane gives the address of one row, and gets 4 bytes of each
// matrix.
template <bool Transposes>
TW_INLINE void load_matrices(uint32_t (&words)[4], const void* row) {
#define TW_LOAD_MATRICES(suffix)                                                            \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" suffix ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])             \
               : "r"(shared_address(row))                                                   \
               : "memory")
  if constexpr (Transposes) {
    TW_LOAD_MATRICES(".trans");
  } else {
    TW_LOAD_MATRICES("");
  }
#undef TW_LOAD_MATRICES
}

TW_INLINE uint32_t round_to_tf32(uint32_t bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(from_bits<float>(bits)));
  return bits;
}

// Each byte goes into a half of its own.
TW_INLINE uint32_t spread_bytes(uint32_t two) { return __byte_perm(two, 0, 0x4140); }

// (a & b) | c. With two constants, the compiler would take two instructions.
TW_INLINE uint32_t and_or(uint32_t a, uint32_t b, uint32_t c) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

// a - b, for the two 16-bit floats in each.
TW_INLINE uint32_t subtract_pairs(f16 /*type*/, uint32_t a, uint32_t b) {
  asm("sub.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

TW_INLINE uint32_t subtract_pairs(bf16 /*type*/, uint32_t a, uint32_t b) {
  asm("fma.rn.bf16x2 %0, %1, %2, %0;" : "+r"(a) : "r"(b), "r"(0xbf80bf80));
  return a;
}

// [16, 32 bytes] by [32 bytes, 8]. A lane has two neighbouring sums of an upper and a lower row.
#define TW_MULTIPLY_FRAGMENTS(T, constraint, instruction)                                                  \
  template <class D>                                                                                       \
  TW_INLINE void multiply_fragments(T /*type*/, D d, const uint32_t(&a)[4], uint32_t b0, uint32_t b1) {    \
    asm("mma.sync.aligned." instruction " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : constraint(d(0, 0)), constraint(d(0, 1)), constraint(d(1, 0)), constraint(d(1, 1))               \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));                                   \
  }
TW_MULTIPLY_FRAGMENTS(f16, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
TW_MULTIPLY_FRAGMENTS(bf16, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32")
TW_MULTIPLY_FRAGMENTS(float, "+f", "m16n8k8.row.col.f32.tf32.tf32.f32")
TW_MULTIPLY_FRAGMENTS(int8_t, "+r", "m16n8k32.row.col.s32.s8.s8.s32")
#undef TW_MULTIPLY_FRAGMENTS

// Keeps the compiler from moving the computation or a use of a register across this place.
TW_INLINE void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }
TW_INLINE void pin(int32_t& value) { asm volatile("" : "+r"(value)::"memory"); }
TW_INLINE void pin(uint32_t& value) { asm volatile("" : "+r"(value)); }

// A wgmma reads one of these.
struct MatrixA {
  uint64_t descriptor;
  uint32_t words[4];
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define TW_HAS_WARPGROUPS

// Ends the life of a register's value.
TW_INLINE void forget(float& value) { asm volatile("" : "=f"(value)::"memory"); }
TW_INLINE void forget(int32_t& value) { asm volatile("" : "=r"(value)::"memory"); }

// Keeps what follows from the value out of the registers of the loop around it.
TW_INLINE int opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

// It is true in one lane of the warp, and always the same one.
TW_INLINE bool elect_one() {
  uint32_t is_elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(is_elected));
  return is_elected != 0;
}

// wgmma and TMA reach shared memory by another path than threads do.
TW_INLINE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

TW_INLINE void mbarrier_init(uint64_t* mbarrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(mbarrier)), "r"(arrivals)
               : "memory");
}

TW_INLINE void mbarrier_arrive(uint64_t* mbarrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(mbarrier)) : "memory");
}

// The phase also lasts until tensor copies have brought so many bytes.
TW_INLINE void mbarrier_arrive_expecting(uint64_t* mbarrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(mbarrier)),
               "r"(bytes)
               : "memory");
}

// The phase also lasts until this thread's earlier cp.async are done.
TW_INLINE void mbarrier_await_copies(uint64_t* mbarrier) {
  asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(shared_address(mbarrier)) : "memory");
}

// For the end of the phase that has this parity.
TW_INLINE void mbarrier_wait(uint64_t* mbarrier, uint32_t parity) {
  asm volatile(
      "{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra.uni again; }" ::
          "r"(shared_address(mbarrier)),
      "r"(parity)
      : "memory");
}

TW_INLINE void copy_tensor_async(void* to, const TensorMap& map, int x, int y, int z, uint64_t* mbarrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], "
      "[%1, {%2, %3, %4, %5}], [%6];" ::"r"(shared_address(to)),
      "l"(&map), "r"(x), "r"(y), "r"(z), "r"(int(TensorMap::kStepsBack)), "r"(shared_address(mbarrier))
      : "memory");
}

TW_INLINE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TW_INLINE void wgmma_commit_group() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Left>
TW_INLINE void wgmma_wait_groups() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Left) : "memory");
}

// A thread's sums of so many columns, as operands with the constraint `c`.
#define TW_SUMS(c, n) c(d(0, n)), c(d(0, (n) + 1)), c(d(1, n)), c(d(1, (n) + 1))
#define TW_SUMS_16(c) TW_SUMS(c, 0), TW_SUMS(c, 2)
#define TW_SUMS_32(c) TW_SUMS_16(c), TW_SUMS(c, 4), TW_SUMS(c, 6)
#define TW_SUMS_48(c) TW_SUMS_32(c), TW_SUMS(c, 8), TW_SUMS(c, 10)
#define TW_SUMS_64(c) TW_SUMS_48(c), TW_SUMS(c, 12), TW_SUMS(c, 14)
#define TW_SUMS_80(c) TW_SUMS_64(c), TW_SUMS(c, 16), TW_SUMS(c, 18)
#define TW_SUMS_96(c) TW_SUMS_80(c), TW_SUMS(c, 20), TW_SUMS(c, 22)
#define TW_SUMS_112(c) TW_SUMS_96(c), TW_SUMS(c, 24), TW_SUMS(c, 26)
#define TW_SUMS_128(c) TW_SUMS_112(c), TW_SUMS(c, 28), TW_SUMS(c, 30)
#define TW_SUMS_144(c) TW_SUMS_128(c), TW_SUMS(c, 32), TW_SUMS(c, 34)
#define TW_SUMS_160(c) TW_SUMS_144(c), TW_SUMS(c, 36), TW_SUMS(c, 38)
#define TW_SUMS_176(c) TW_SUMS_160(c), TW_SUMS(c, 40), TW_SUMS(c, 42)
#define TW_SUMS_192(c) TW_SUMS_176(c), TW_SUMS(c, 44), TW_SUMS(c, 46)
#define TW_SUMS_208(c) TW_SUMS_192(c), TW_SUMS(c, 48), TW_SUMS(c, 50)
#define TW_SUMS_224(c) TW_SUMS_208(c), TW_SUMS(c, 52), TW_SUMS(c, 54)
#define TW_SUMS_240(c) TW_SUMS_224(c), TW_SUMS(c, 56), TW_SUMS(c, 58)
#define TW_SUMS_256(c) TW_SUMS_240(c), TW_SUMS(c, 60), TW_SUMS(c, 62)

// Defines a form of wgmma, which starts [64, 32 bytes] by [32 bytes, columns]. Its instruction picks from
// these operands. NOLINTBEGIN(bugprone-macro-parentheses): `Name` is a name, and `instruction` a string.
#define TW_WGMMA(Name, columns, constraint, instruction)                                                    \
  struct Name {                                                                                             \
    static constexpr int kColumns = columns;                                                                \
    template <class Element, bool Adds, bool TransposesA, bool TransposesB, class D>                        \
    static TW_INLINE void start(D d, const MatrixA& a, uint64_t b) {                                        \
      asm volatile(instruction                                                                              \
                   : TW_SUMS_##columns(constraint)                                                          \
                   : "l"(a.descriptor), "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), \
                     "l"(b), "n"(int(Adds)), "n"(int(TransposesA)), "n"(int(TransposesB)));                 \
    }                                                                                                       \
  };
// NOLINTEND(bugprone-macro-parentheses)

#endif

}  // namespace tw
