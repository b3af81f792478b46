#include "kernels/index_add/add_in_scratch.hpp"

#include "kernels/index_add/boxes.hpp"
#include "kernels/tuning/gpu.hpp"

namespace tilewright::detail {
namespace {

template <class T>
void add_and_write(Out<T> out, std::optional<In<T>> input, Indices index, In<T> source, tl::Scalar<T> alpha,
                   tl::Scalar<int64_t> dim, tl::Constexpr<bool> poisons, tl::Constexpr<int> OUTER,
                   tl::Constexpr<int> SLICES, tl::Constexpr<int> INNER) {
  const Box box(out, OUTER, INNER, INNER == 1);
  // The sums are negated, since subtracting their initial zero keeps a -0.0.
  auto sums = tl::scratch<T>(OUTER * SLICES * INNER);
  const auto sums_of = [&](const auto& slice) {
    return sums + tl::reshape(tl::arange(0, OUTER), {OUTER, 1, 1}) * (SLICES * INNER) +
           tl::expand_dims(slice, 1) * INNER + tl::arange(0, INNER);
  };

  const int step = std::max(SLICES / 2, 1);
  for (auto first : tl::range(0, index.size(0), step)) {
    const Entries entries(index, out.size(-2), first, step);
    // It does not wait for the index, since a short launch is little but such waits.
    auto value = tl::load(box.cells(source, entries.position), box.mask(entries.present));
    tl::atomic_add(sums_of(entries.value), -alpha * value, box.mask(entries.present && entries.in_range),
                   tl::relaxed);
    tl::if_(Box::is_first(), [&] {
      if (poisons) entries.poison(sums);
      entries.check(dim);
    });
  }
  auto slice = tl::arange(0, SLICES);
  auto exists = box.mask(slice < out.size(-2));
  auto start = input ? tl::load(box.cells(*input, slice), exists) : tl::load(box.cells(out, slice), exists);
  tl::store(box.cells(out, slice), start - tl::load(sums_of(slice)), exists);
}

// There is none if the rows would be cut shorter than a sector of memory.
std::optional<BoxTiling> tiling_for(const Tensor& out) {
  const int64_t slices = next_power_of_two(out.size(-2));
  const int64_t room = tuning::gpu::kScratchBytes / std::max(size_of(out.dtype()), 4) / slices;
  const int64_t widest = std::min<int64_t>(next_power_of_two(out.size(-1)), 32);
  if (room < std::min<int64_t>(widest, 32 / size_of(out.dtype()))) return std::nullopt;
  const int64_t inner = std::min(widest, room);
  return BoxTiling{cdiv(tuning::gpu::kSmallestScratchTile, slices * inner), slices, inner, inner == 1};
}

}  // namespace

int64_t count_scratch_programs(const Tensor& planes) {
  const std::optional<BoxTiling> tile = tiling_for(planes);
  if (!tile) return 0;
  const Grid grid = tile->grid(1, planes);
  return grid.y * grid.z;
}

void add_in_scratch(const Call& call, const SliceUpdate& update, const std::optional<Tensor>& input) {
  const Planes planes(update, input);
  const BoxTiling tile = tiling_for(planes.out).value();
  const auto warps =
      static_cast<int>(tile.outer * tile.slices * tile.inner / tuning::gpu::kScratchElementsOfAWarp);
  with_real(planes.out.dtype(), [&]<class T> {
    static const Kernel kernel{"index_add_in_scratch", add_and_write<T>};
    kernel.with({.warps = std::clamp(warps, 1, 32)})
        .launch(call.stream(), tile.grid(1, planes.out), planes.out, planes.input, update.index,
                planes.source, update.alpha.real(), update.dim, call.poisons(), tile.outer, tile.slices,
                tile.inner);
  });
}

}  // namespace tilewright::detail
