// The GEMM of a block, or how it multiplies tiles: by which instructions, and with the sums in which layout.
#pragma once

#include <map>

#include "backends/cuda/architecture.hpp"
#include "backends/cuda/dialect.hpp"
#include "backends/cuda/layout.hpp"

namespace tilewright::detail::cuda {

enum class Engine : uint8_t {
  Threads,     // fused multiply-adds, for doubles and strict floats
  Warps,       // mma
  Warpgroups,  // wgmma, which is asynchronous
};

// The attribute of a dot.
//
// Tensor cores compute A * B, and leave the sums in one layout whichever instruction drives them. Warps share
// out the rows of A, 16 at a time, so a row's sums stay within four threads. Warps for which no rows are left
// share out the columns. Only A can come from registers. So where the right operand is the longer one, or
// must be converted, the product is transposed, and that operand is A.
struct DotPlan {
  std::string describe(const nest::Program& program) const;

  const AxisLayout& rows() const { return layout.axes[a_side]; }
  const AxisLayout& columns() const { return layout.axes[1 - a_side]; }
  int row_warps() const { return rows().threads / 8; }
  // The N of a wgmma.
  int columns_of_an_instruction() const;

  Engine engine;
  Layout layout;            // of the total
  int a_side = 0;           // 0 on the left
  bool overwrites = false;  // the total counts as 0, whatever it holds
};

inline DotPlan& plan_of(nest::Dot& dot) { return *dot.attribute.get<DotPlan>(); }
inline const DotPlan& plan_of(const nest::Dot& dot) { return *dot.attribute.get<DotPlan>(); }

// Gives each dot its plan. Throws if its sums do not fit in registers.
void plan_dots(nest::Program& program, const Target& target, int threads);

// The nest that stages each operand, by its tile.
std::map<int, nest::Nest*> find_operands(nest::Program& program);

// Whether the engine can only read an operand whose rows run along the depth.
bool needs_depth_inner(const DotPlan& plan, DType element);

// Whether the operand on this side can be copied to shared memory as it lies in global memory.
bool is_copied_as_is(const nest::Program& program, const nest::Dot& dot, const DotPlan& plan, int side,
                     const nest::Nest& staging);

// Whether threads could compute A straight into their fragments.
bool suits_registers(const nest::Program& program, const nest::Dot& dot, const DotPlan& plan,
                     const nest::Nest& staging);

// The layout of those fragments, as rows by depth.
std::vector<AxisLayout> fragments_of_a(const DotPlan& plan, const nest::Buffer& tile);

// A step of the tensor cores is so many bytes deep.
inline constexpr int kFragmentBytes = 32;

}  // namespace tilewright::detail::cuda
