// Segments are cut into runs of rows, and each run has a slot in the grid. Those of segment g begin at slot
// ptr[g] / run + g, which leaves enough for each, and lets a program find its own with no pass over the
// others.
#include "kernels/matmul/segments.hpp"

#include "kernels/edges/aggregate.hpp"
#include "kernels/matmul/tiles.hpp"
#include "kernels/support/check_indices.hpp"
#include "kernels/support/own_block.hpp"
#include "kernels/support/search.hpp"
#include "kernels/tuning/cpu.hpp"
#include "kernels/tuning/gpu.hpp"

namespace tilewright::detail {
namespace {

// Runs are a power of two long, so that the search does not divide.
struct Slots {
  // Bounds lie within the rows, since a GPU goes on after it has reported a bad one. Before the first segment
  // and after the last there are two more, -1 and `groups`, for the rows outside.
  template <class Group, class Mask = bool>
  auto bound(const Group& group, const Mask& present = true) const {
    return tl::where(group >= ptr.size(0), rows, tl::clamp(tl::load(ptr(group), present), 0, rows));
  }

  template <class Group, class Mask = bool>
  auto first_slot(const Group& group, const Mask& present = true) const {
    return (bound(group, present) >> run_bits) + group + 1;
  }

  tl::Scalar<int64_t> group_at(const tl::Scalar<int64_t>& slot, int probes) const {
    return find_last(ptr.size(0) + 1, probes,
                     [&](const auto& place, const auto& present) {
                       return first_slot(place - 1, present) <= slot;
                     }) -
           1;
  }

  // From the start of the segment.
  tl::Scalar<int64_t> first_row(const tl::Scalar<int64_t>& group, const tl::Scalar<int64_t>& slot) const {
    return tl::maximum(slot - first_slot(group), 0) << run_bits;
  }

  Indices ptr;
  tl::Scalar<int64_t> rows;
  tl::Scalar<int> run_bits;
};

int log2_of(int64_t run) { return std::countr_zero(static_cast<uint64_t>(run)); }
int64_t count_slots(const Tensor& ptr, int64_t rows, int64_t run) { return rows / run + ptr.size(0) + 1; }

// A ptr of at most so many entries is checked by the product itself.
constexpr int kMostCheckedEntries = 512;

template <class T>
void multiply(const Tiles& tiles, tl::View<const T> inputs, Indices ptr, tl::View<const T> other,
              std::optional<In<Accumulator<T>>> bias, tl::View<T> out, tl::Scalar<int> run_bits,
              tl::Constexpr<ErrorId> error_id) {
  const Slots slots{ptr, inputs.size(0), run_bits};
  // Neighbouring programs share their rows, which so come from the cache.
  auto blocks = tl::cast<uint32_t>(tl::maximum(tl::cdiv(out.size(1), tiles.COLUMNS), 1));
  const tl::Scalar<int64_t> slot = tl::cast<uint32_t>(tl::program_id(0)) / blocks;
  auto first_column = (tl::program_id(0) - slot * blocks) * tiles.COLUMNS;
  // A bad ptr can give rows to several groups or to none, so each program looks at all of it. If it is bad,
  // they all fill the result with NaN.
  const tl::Tile entry = tl::arange(0, kMostCheckedEntries);
  const tl::Scalar<bool> is_bad =
      error_id != ErrorId::None ? tl::Scalar<bool>(tl::any(are_bad_pointers(ptr, entry, slots.rows))) : false;
  auto group = tl::where(is_bad, -1, slots.group_at(slot, tiles.PROBES));
  auto begin = slots.bound(group);
  auto end = tl::where(is_bad, slots.rows, slots.bound(group + 1));
  auto first_row = slots.first_row(group, slot);
  const Matrix<T> result = Matrix<T>::of(out).rows_between(begin, end);

  tl::if_(first_row < result.rows, [&] {
    tl::if_(group >= 0 && group < other.size(0), [&] {
      const auto offsets = [&](const auto& column) {
        return bias ? tl::load((*bias)(group, column)) : tl::zeros<Accumulator<T>>(tiles.COLUMNS);
      };
      tiles.multiply(Matrix<const T>::of(inputs).rows_between(begin, end),
                     Matrix<const T>::of(other, other.at(group, 0, 0)), offsets, result, first_row,
                     first_column);
    }).else_([&] {
      for (auto row : tl::range(first_row, tl::minimum(first_row + tiles.run, result.rows), 8))
        tl::store(result.tile(row, first_column, 8, tiles.COLUMNS), tl::where(is_bad, kPoison<float>, 0));
    });
  });
  if (error_id != ErrorId::None)
    tl::if_(is_bad && tl::program_id(0) == 0, [&] { expect_pointers(error_id, ptr, entry, slots.rows); });
}

// With `run_bits`, each slot gets the share of its run. Otherwise each group of at most `longest` rows gets
// its whole product. The launch for long products takes the others: program n has the one whose first
// multiple of `longest` is row n * `longest`.
template <class T>
void contract(const Tiles& tiles, tl::View<const T> left, tl::View<const T> right, Indices ptr,
              Out<Accumulator<T>> out, tl::Scalar<int> run_bits, tl::Scalar<int64_t> longest) {
  using Sum = Accumulator<T>;
  const Slots slots{ptr, left.size(0), run_bits};
  const bool takes_long = tiles.depth == Depth::Long;
  auto row = tl::program_id(2) * longest;
  const auto starts_by_row = [&](const auto& group, const auto& present) {
    return slots.bound(group, present) <= row;
  };
  auto slot = takes_long ? find_last(out.size(0), tiles.PROBES, starts_by_row)
                         : tl::Scalar<int64_t>(tl::program_id(2));
  tl::Var begin = slots.bound(slot);
  tl::Var end = slots.bound(slot + 1);
  auto is_long = end - begin > longest;
  auto is_own = takes_long ? tl::Scalar<bool>(is_long && begin <= row && row < begin + longest)
                           : tl::Scalar<bool>(run_bits > 0 || !is_long);
  tl::if_(!is_own, [] { tl::return_(); });
  tl::if_(run_bits > 0, [&] {
    auto group = slots.group_at(slot, tiles.PROBES);
    begin = slots.bound(group) + slots.first_row(group, slot);
    end = tl::where(group >= 0 && group + 1 < ptr.size(0),
                    tl::minimum(slots.bound(group + 1), begin + (tl::Scalar<int64_t>(1) << run_bits)), 0);
  });
  tiles.multiply(
      Matrix<const T>::of(left).rows_between(begin, end).transposed(),
      Matrix<const T>::of(right).rows_between(begin, end),
      [&](const auto& /*column*/) { return tl::zeros<Sum>(tiles.COLUMNS); },
      Matrix<tl::As<Sum>>::of(out, out.at(slot, 0, 0)), tl::program_id(1) * tiles.ROWS,
      tl::program_id(0) * tiles.COLUMNS);
}

constexpr int kBlock = 256;

void list_first_slots(Indices ptr, tl::Scalar<int64_t> rows, tl::Scalar<int> run_bits,
                      tl::View<int64_t> out) {
  auto group = own_block(kBlock);
  tl::store(out(group), Slots{ptr, rows, run_bits}.first_slot(group));
}

}  // namespace

void multiply_segments(const Call& call, const Tensor& inputs, const Tensor& ptr, ErrorId error_id,
                       const Tensor& other, const std::optional<Tensor>& bias, const Tensor& out,
                       bool allow_tf32) {
  const Kernel& kernel = kernel_for(inputs.dtype(), []<class T>() -> const Kernel& {
    static const Kernel own{"segment_matmul", spread(multiply<T>)};
    return own;
  });
  const int64_t rows = inputs.size(0);
  const TilePlan plan(call.target(), inputs.dtype(), {rows, out.size(1), inputs.size(1)}, allow_tf32);
  const int64_t blocks = std::max<int64_t>(cdiv(out.size(1), plan.columns), 1);
  const bool checks_itself = ptr.size(0) <= kMostCheckedEntries && !call.target().is_shape_generic;
  plan.launch(call.stream(), kernel, count_slots(ptr, rows, plan.run) * blocks, inputs, ptr, other, bias, out,
              log2_of(plan.run), checks_itself ? error_id : ErrorId::None);
  if (error_id != ErrorId::None && !checks_itself)
    launch_pointer_check(call.stream(), error_id, ptr, rows, out);
}

void contract_segments(const Call& call, const Tensor& left, const Tensor& right, const Tensor& ptr,
                       const Tensor& out, bool allow_tf32) {
  static const Kernel list_kernel{"list_first_slots", list_first_slots};
  const Kernel& kernel = kernel_for(left.dtype(), []<class T>() -> const Kernel& {
    static const Kernel own{"contract_segments", spread(contract<T>)};
    return own;
  });
  if (out.numel() == 0) return;
  const int64_t rows = left.size(0);
  const int64_t height = out.size(1);
  const int64_t width = out.size(2);
  const int64_t longest =
      std::min(longest_usual_depth(left.dtype(), allow_tf32 && call.on_gpu()), next_power_of_two(rows + 1));
  const auto launch = [&](const TilePlan& plan, int64_t slots, const Tensor& to, int run_bits) {
    plan.launch(call.stream(), kernel, {cdiv(width, plan.columns), cdiv(height, plan.rows), slots}, left,
                right, ptr, to, run_bits, longest);
  };
  const TilePlan plan(call.target(), left.dtype(), {height, width, {}, height}, allow_tf32);

  // A long segment with a small result would keep few programs busy, so split-K cuts it into runs, whose
  // shares are then added. That is not worth their memory where most segments are far shorter than a run.
  const int64_t tiles = cdiv(width, plan.columns) * cdiv(height, plan.rows);
  const int64_t programs =
      call.target().pick(call.target().scaled(tuning::gpu::kSplitPrograms), tuning::cpu::kSplitPrograms);
  const int64_t wanted = next_power_of_two(std::max(rows * tiles / programs, tuning::kShortestSplit));
  const int64_t average = rows / out.size(0);
  if ((wanted >= rows || wanted / 16 >= average) && average <= longest) {
    launch(plan, out.size(0), out, 0);
    // Ahead of time, the smallest call must reach the kernels of the largest.
    if (rows > longest || (call.target().is_shape_generic && left.dtype() != DType::F64))
      launch({call.target(), left.dtype(), {height, width, {}, height, true}, allow_tf32},
             cdiv(rows, longest), out, 0);
    return;
  }
  const int64_t run = std::min(wanted, longest);
  const int64_t slots = count_slots(ptr, rows, run);
  const Tensor shares = call.empty(product_type(left.dtype()), {slots, height, width});
  const Tensor starts = call.empty(DType::I64, ptr.shape());
  launch(plan, slots, shares, log2_of(run));
  list_kernel.launch(call.stream(), cdiv(ptr.size(0), kBlock), ptr, rows, log2_of(run), starts);
  const EdgeSet by_group{slots, {slots}, {.nodes = out.size(0), .csr = Csr{starts}}};
  aggregate({call, by_group, shares.reshape({slots, height * width}), {}, ops::Reduce::Sum},
            out.reshape({out.size(0), height * width}));
}

}  // namespace tilewright::detail
