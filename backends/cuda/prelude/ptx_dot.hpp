// The instructions behind dot.hpp. Like ptx.hpp, this has a host version in the tests.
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

// [16, 32 bytes] by [32 bytes, 8]. A lane has two neighbouring sums of an upper and a lower row.
#define TW_MULTIPLY_FRAGMENTS(T, Sum, constraint, instruction)                                              \
  TW_INLINE void multiply_fragments(T /*type*/, Sum* upper, Sum* lower, const uint32_t(&a)[4], uint32_t b0, \
                                    uint32_t b1) {                                                          \
    asm("mma.sync.aligned." instruction " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"  \
        : constraint(upper[0]), constraint(upper[1]), constraint(lower[0]), constraint(lower[1])            \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));                                    \
  }
TW_MULTIPLY_FRAGMENTS(f16, float, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
TW_MULTIPLY_FRAGMENTS(bf16, float, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32")
TW_MULTIPLY_FRAGMENTS(float, float, "+f", "m16n8k8.row.col.f32.tf32.tf32.f32")
TW_MULTIPLY_FRAGMENTS(int8_t, int32_t, "+r", "m16n8k32.row.col.s32.s8.s8.s32")
#undef TW_MULTIPLY_FRAGMENTS

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define TW_HAS_WARPGROUPS

// Warpgroups read shared memory by another path than threads write it.
TW_INLINE void publish_to_warpgroups() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
TW_INLINE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TW_INLINE void wgmma_commit_group() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Left>
TW_INLINE void wgmma_wait_groups() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Left) : "memory");
}

// Keeps the compiler from moving a use of a sum across this place.
TW_INLINE void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }

// clang-format off
#define TW_FIRST_32 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define TW_FIRST_64 TW_FIRST_32 ", " \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define TW_FIRST_128 TW_FIRST_64 ", " \
  "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, " \
  "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, " \
  "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
  "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define TW_SUMS_4(n) "+f"(upper[n]), "+f"(upper[(n) + 1]), "+f"(lower[n]), "+f"(lower[(n) + 1])
#define TW_SUMS_16(n) TW_SUMS_4(n), TW_SUMS_4((n) + 2), TW_SUMS_4((n) + 4), TW_SUMS_4((n) + 6)
#define TW_SUMS_32(n) TW_SUMS_16(n), TW_SUMS_16((n) + 8)
#define TW_SUMS_64(n) TW_SUMS_32(n), TW_SUMS_32((n) + 16)
#define TW_SUMS_128(n) TW_SUMS_64(n), TW_SUMS_64((n) + 32)
#define TW_WGMMA(T, columns, sums, rest) \
  if constexpr (kSame<Element, T> && Columns == (columns)) { \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." #T "." #T " {" TW_FIRST_##sums "}, " rest ";" \
                 : TW_SUMS_##sums(0) : "l"(a), "l"(b), "n"(int(TransposesA)), "n"(int(TransposesB))); \
  }
#define TW_WGMMAS(T) \
  TW_WGMMA(T, 64, 32, "%32, %33, 1, 1, 1, %34, %35") \
  TW_WGMMA(T, 128, 64, "%64, %65, 1, 1, 1, %66, %67") \
  TW_WGMMA(T, 256, 128, "%128, %129, 1, 1, 1, %130, %131")
// clang-format on

// Starts [64, 16] by [16, Columns], of two descriptors.
template <class Element, int Columns, bool TransposesA, bool TransposesB>
TW_INLINE void multiply_described(float* upper, float* lower, uint64_t a, uint64_t b) {
  TW_WGMMAS(f16)
  TW_WGMMAS(bf16)
}

#endif

}  // namespace tw
