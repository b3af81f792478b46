#include "kernels/index_add/add_by_inverse.hpp"

#include "kernels/index_add/boxes.hpp"
#include "kernels/support/own_block.hpp"
#include "kernels/tuning/gpu.hpp"

namespace tilewright::detail {
namespace {

// A slice's claim is 0, or twice its first entry's number counted from 1. It is odd if there are repeats that
// wait in a workspace.
template <class Claim>
auto entry_of(const Claim& claim) {
  return (claim >> 1) - 1;
}

// Lists each entry that finds its slice claimed, as a column of `repeats`: the entry, the slice to add it to,
// and the slice to clear, or -1. With a workspace those are its slices, which are numbered like the entries.
void claim_slices(Indices index, tl::View<int32_t> claims, tl::Ptr<int32_t> count, tl::View<int32_t> repeats,
                  tl::Ptr<int32_t> has_failed, tl::Scalar<int64_t> dim, tl::Constexpr<bool> has_workspace) {
  const Entries entries(index, claims.size(0), tl::program_id(0) * tuning::kClaimBlock, tuning::kClaimBlock);
  entries.check(dim);
  tl::store(has_failed + tl::zeros_like(entries.position), 1, entries.present && !entries.in_range);
  auto claim = claims.at(entries.value);
  auto earlier =
      tl::atomic_cas(claim, 0, 2 * (entries.position + 1), entries.present && entries.in_range, tl::relaxed);
  auto is_repeat = earlier != 0;
  auto column = tl::atomic_add(count, 1, is_repeat, tl::relaxed);
  tl::store(repeats.at(0, column), entries.position, is_repeat);
  tl::store(repeats.at(1, column), tl::where(has_workspace, entry_of(earlier), entries.value), is_repeat);
  if (!has_workspace) return;
  auto is_second = tl::atomic_or(claim, 1, is_repeat, tl::relaxed) % 2 == 0;
  tl::store(repeats.at(2, column), tl::where(is_second, entry_of(earlier), -1), is_repeat);
}

// Without a source, it clears. Only the device knows the count, so a few programs loop over them.
template <class T>
void add_repeats(tl::View<T> sums, std::optional<In<T>> source, tl::Ptr<const int32_t> count,
                 tl::View<const int32_t> repeats, tl::Scalar<T> alpha, tl::Constexpr<int> OUTER,
                 tl::Constexpr<int> SLICES, tl::Constexpr<int> INNER, tl::Constexpr<bool> whole_rows) {
  const Box box(sums, OUTER, INNER, whole_rows);
  auto end = tl::load(count);
  for (auto first : tl::range(tl::program_id(0) * SLICES, end, tl::num_programs(0) * SLICES)) {
    auto column = first + tl::arange(0, SLICES);
    auto slice = tl::load(repeats.at(source ? 1 : 2, column), column < end, -1);
    auto mask = box.mask(slice >= 0);
    if (source) {
      auto value = tl::load(box.cells(*source, tl::load(repeats.at(0, column), column < end)), mask);
      tl::atomic_add(box.cells(sums, slice), alpha * value, mask, tl::relaxed);
    } else {
      tl::store(box.cells(sums, slice), 0, mask);
    }
  }
}

template <class T>
void gather_firsts(Out<T> out, std::optional<In<T>> input, tl::Ptr<const int32_t> claims, In<T> source,
                   std::optional<tl::View<const T>> workspace,
                   std::optional<tl::Ptr<const int32_t>> has_failed, tl::Scalar<T> alpha,
                   tl::Constexpr<int> OUTER, tl::Constexpr<int> SLICES, tl::Constexpr<int> INNER,
                   tl::Constexpr<bool> whole_rows) {
  const Box box(out, OUTER, INNER, whole_rows);
  auto slice = own_block(SLICES);
  auto claim = tl::load(claims + slice, slice < out.size(-2));
  auto changes = box.mask(claim != 0);
  auto is_written = input ? box.mask(slice < out.size(-2)) : changes;
  auto start =
      input ? tl::load(box.cells(*input, slice), is_written) : tl::load(box.cells(out, slice), is_written);
  auto first = alpha * tl::load(box.cells(source, entry_of(claim)), changes);
  const auto put = [&](const auto& sum) {
    tl::store(box.cells(out, slice), tl::where(changes, start + sum, start), is_written);
  };
  workspace ? put(first + tl::load(box.cells(*workspace, entry_of(claim)), box.mask(claim % 2 != 0)))
            : put(first);
  if (has_failed) {
    tl::if_(tl::program_id(0) == 0 && tl::load(*has_failed) != 0,
            [&] { tl::store(box.cells(out, slice), kPoison<T>, box.mask(slice == 0)); });
  }
}

template <class T>
void launch_all(const Call& call, const SliceUpdate& update, const Planes& planes) {
  static const Kernel claim_kernel{"claim_slices", claim_slices};
  static const Kernel repeats_kernel{"add_repeats", add_repeats<T>};
  static const Kernel gather_kernel{"gather_firsts", gather_firsts<T>};
  const Stream& stream = call.stream();
  const Tensor& out = planes.out;
  const int64_t size = out.size(-2);
  const int64_t entries = update.index.size(0);
  const double alpha = update.alpha.real();
  const BoxTiling tile = BoxTiling::choose(call.target(), out, update.to.size(-1));

  // 16-bit floats are rounded once, so their repeats come first, and are added up in f32.
  const auto workspace =
      is_half(out.dtype()) ? std::optional(call.empty(DType::F32, planes.source.shape())) : std::nullopt;
  const Tensor claims = Tensor::zeros<int32_t>({size + 2}, stream);
  const Tensor has_failed = claims.select(0, size + 1);
  const Tensor count = claims.select(0, size);
  const Tensor repeats = call.empty(DType::I32, {3, entries});
  claim_kernel.launch(stream, cdiv(entries, tuning::kClaimBlock), update.index, claims.slice(0, 0, size),
                      count, repeats, has_failed, update.dim, workspace.has_value());

  const auto launch_repeats = [&](const Tensor& sums, const std::optional<Tensor>& source) {
    Grid grid = tile.grid(cdiv(entries, tile.slices), out);
    grid.x = std::min(grid.x, cdiv(call.target().scaled(tuning::gpu::kProgramsForRepeats), grid.y * grid.z));
    repeats_kernel.launch(stream, grid, sums, source, count, repeats, alpha, tile.outer, tile.slices,
                          tile.inner, tile.whole_rows);
  };
  if (workspace) {
    launch_repeats(*workspace, std::nullopt);
    launch_repeats(*workspace, planes.source);
  }
  gather_kernel.launch(stream, tile.grid(cdiv(size, tile.slices), out), out, planes.input, claims,
                       planes.source, workspace, call.poisons() ? std::optional(has_failed) : std::nullopt,
                       alpha, tile.outer, tile.slices, tile.inner, tile.whole_rows);
  if (!workspace) launch_repeats(out, planes.source);
}

}  // namespace

void add_by_inverse(const Call& call, const SliceUpdate& update, const std::optional<Tensor>& input) {
  with_real(update.to.dtype(), [&]<class T> { launch_all<T>(call, update, Planes(update, input)); });
}

}  // namespace tilewright::detail
