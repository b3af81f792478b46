// The GEMM of a block, or how it multiplies tiles: by which instructions, with the operands in which form,
// and the sums in which layout.
#pragma once

#include "backends/cuda/dialect.hpp"
#include "backends/cuda/layout.hpp"
#include "dsl/passes/compile.hpp"

namespace tilewright::detail::cuda {

// Tensor cores leave their sums in one layout, whichever instruction drives them. Warps share out the rows,
// 16 at a time, so a row's sums stay within four threads. Warps for which no rows are left hold duplicates.
enum class Engine : uint8_t {
  Threads,     // fused multiply-adds, for doubles and strict floats
  Warps,       // mma
  Warpgroups,  // wgmma on sm_90, and mma elsewhere
};

struct DotPlan {
  Engine engine;
  Layout layout;  // of the total
};

// Throws if the sums do not fit in registers.
DotPlan plan_dot(const nest::Program& program, const nest::Dot& dot, int threads);

OperandPolicy operand_policy(int threads);

// Gives the widest swizzle that divides a row of this many bytes: see SharedTile.
int swizzle_for(int64_t row_bytes);

}  // namespace tilewright::detail::cuda
