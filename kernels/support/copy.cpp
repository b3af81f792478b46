#include "kernels/support/copy.hpp"

#include "kernels/support/strided.hpp"
#include "kernels/support/types.hpp"
#include "kernels/tuning/cpu.hpp"
#include "kernels/tuning/gpu.hpp"
#include "kernels/tuning/target.hpp"
#include "tilewright/kernel.hpp"
#include "tilewright/precompile.hpp"

namespace tilewright::detail {
namespace {

// This program's tile of a view that `align` gave.
struct Patch {
  Patch(int rows, int columns)
      : row(tl::expand_dims(tl::program_id(1) * rows + tl::arange(0, rows), 1)),
        column(tl::program_id(0) * columns + tl::arange(0, columns)) {}

  template <class T>
  tl::Tile<T*, 2> of(const tl::View<T>& view) const {
    return block_start(view, 2, tl::program_id(2)) + row * view.stride(-2) + column * view.stride(-1);
  }

  template <class T>
  tl::Tile<bool, 2> within(const tl::View<T>& view) const {
    return row < view.size(-2) && column < view.size(-1);
  }

  tl::Tile<int64_t, 2> row;
  tl::Tile<int64_t, 1> column;
};

template <class T>
const Kernel& fill_kernel() {
  static const Kernel kernel{
      "fill", [](tl::View<T> to, tl::Scalar<T> value, tl::Constexpr<int> ROWS, tl::Constexpr<int> COLUMNS) {
        const Patch patch(ROWS, COLUMNS);
        tl::store(patch.of(to), value, patch.within(to));
      }};
  return kernel;
}

template <class T>
const Kernel& copy_kernel() {
  static const Kernel kernel{
      "copy", [](Out<T> to, In<T> from, tl::Constexpr<bool> stages, tl::Constexpr<int> ROWS,
                 tl::Constexpr<int> COLUMNS) {
        const Patch patch(ROWS, COLUMNS);
        if (!stages)
          return tl::store(patch.of(to), tl::load(patch.of(from), patch.within(to)), patch.within(to));
        // Both tensors are then accessed in whole lines, and the stride between them is kind to the cache.
        auto transposed = tl::scratch<T>((ROWS + 16) * COLUMNS) +
                          tl::expand_dims(tl::arange(0, COLUMNS), 1) * (ROWS + 16) + tl::arange(0, ROWS);
        tl::store(transposed, tl::load(tl::trans(patch.of(from)), tl::trans(patch.within(to))));
        tl::store(patch.of(to), tl::load(tl::trans(transposed)), patch.within(to));
      }};
  return kernel;
}

template <class... Rest>
void launch_over(const Stream& stream, const Kernel& kernel, const Tensor& to, bool transposes,
                 const Rest&... rest) {
  const auto target = tuning::Target::of(stream.device());
  const int64_t elements =
      target.pick(tuning::gpu::kCopyBytes, tuning::cpu::kCopyBytes) / size_of(to.dtype());
  // One long row is the common case, and gets one tile size whatever its length.
  int64_t columns = elements;
  if (to.size(-2) > 1)
    columns = target.is_shape_generic
                  ? 32
                  : std::min<int64_t>(transposes ? 32 : elements, next_power_of_two(to.size(-1)));
  const int64_t rows = elements / columns;
  kernel.launch(stream, {cdiv(to.size(-1), columns), cdiv(to.size(-2), rows), count_blocks(to, 2)}, to,
                rest..., rows, columns);
}

}  // namespace

void fill(const Stream& stream, const Tensor& to, uint64_t bits) {
  if (to.numel() == 0) return;
  // The driver clears memory sooner than a kernel does.
  if (bits == 0 && to.is_contiguous() && stream.device().kind() == DeviceKind::Cuda) return clear(stream, to);
  const Tensor cells = as_unsigned(align(to, to).to);
  visit_dtype(unsigned_types, cells.dtype(),
              [&]<class T> { launch_over(stream, fill_kernel<T>(), cells, false, static_cast<T>(bits)); });
}

void copy(const Stream& stream, const Tensor& to, const Tensor& from) {
  if (to.numel() == 0) return;
  const Aligned views = align(to, from);
  const bool transposes = std::abs(views.from.stride(-1)) > 1;
  const bool stages = transposes && views.from.stride(-2) == 1 && views.to.size(-2) > 1 &&
                      stream.device().kind() != DeviceKind::Cuda && !is_shape_generic(stream.device());
  if (to.dtype() == from.dtype()) {
    const Tensor cells = as_unsigned(views.to);
    visit_dtype(unsigned_types, cells.dtype(), [&]<class T> {
      launch_over(stream, copy_kernel<T>(), cells, transposes, as_unsigned(views.from), stages);
    });
  } else {
    with_number(from.dtype(), [&]<class T> {
      launch_over(stream, copy_kernel<T>(), views.to, transposes, views.from, stages);
    });
  }
}

}  // namespace tilewright::detail
