#include "kernels/ops/add_slices.hpp"
#include "kernels/ops/copy.hpp"
#include "tilewright/kernel.hpp"
#include "tilewright/lang.hpp"

namespace tilewright {
namespace {

namespace tl = lang;
using detail::Call;
using detail::SliceUpdate;
using detail::Stage;

constexpr int kEntries = 512;

// Numbers the distinct values of the index, in no particular order. The first entry to visit a value takes
// the next slot. `visits` and `taken` start as zeros.
template <class Index>
const Kernel& claim_slots_kernel() {
  static const Kernel kernel{
      "claim_slots", [](tl::View<const Index> index, tl::View<int64_t> visits, tl::Ptr<int64_t> taken,
                        tl::Ptr<int64_t> slot_of, tl::Ptr<int64_t> value_of) {
        auto entry = tl::program_id(0) * kEntries + tl::arange(0, kEntries);
        auto value = tl::load(index.at(entry), entry < index.size(0), -1);
        auto valid = value >= 0 && value < visits.size(0);
        auto is_first = tl::atomic_add(visits.at(value), 1, valid, tl::relaxed) == 0 && valid;
        auto slot = tl::atomic_add(taken, 1, is_first, tl::relaxed);
        tl::store(slot_of + value, slot, is_first);
        tl::store(value_of + slot, value, is_first);
      }};
  return kernel;
}

// A bad index gets the slot -1.
template <class Index>
const Kernel& look_up_slots_kernel() {
  static const Kernel kernel{
      "look_up_slots",
      [](tl::View<const Index> index, tl::View<const int64_t> slot_of, tl::Ptr<int64_t> slots) {
        auto entry = tl::program_id(0) * kEntries + tl::arange(0, kEntries);
        auto present = entry < index.size(0);
        auto value = tl::load(index.at(entry), present, -1);
        tl::store(slots + entry, tl::load(slot_of.at(value), value >= 0 && value < slot_of.size(0), -1),
                  present);
      }};
  return kernel;
}

// Sums of 16-bit floats are rounded once, so they are added up in f32 first. That workspace has a slice for
// each distinct index, which makes it no larger than either tensor.
void add_rounding_once(const Call& call, const SliceUpdate& update) {
  const Stream& stream = call.stream();
  const int64_t entries = update.index.size(0);
  const int64_t size = update.to.size(update.dim);
  Shape shape = update.to.shape();
  shape[update.dim] = std::min(entries, size);
  if (shape.product() == 0) return;

  const Tensor counters = Tensor::zeros<int64_t>({size + 1}, stream);
  const Tensor slot_of = Tensor::empty<int64_t>({size}, stream);
  const Tensor value_of = Tensor::empty<int64_t>({shape[update.dim]}, stream);
  const Tensor slots = Tensor::empty<int64_t>({entries}, stream);
  detail::fill(stream, value_of, ~uint64_t{0});  // -1, which skips the slots that stay unused
  detail::visit_dtype(detail::index_types, update.index.dtype(), [&]<class Index> {
    const Grid grid = cdiv(entries, kEntries);
    claim_slots_kernel<Index>().launch(stream, grid, update.index, counters.slice(0, 0, size),
                                       counters.select(0, size), slot_of, value_of);
    look_up_slots_kernel<Index>().launch(stream, grid, update.index, slot_of, slots);
  });

  const Tensor sums = Tensor::zeros<float>(shape, stream);
  add_slices(call, {sums, update.dim, slots, update.from, update.alpha}, Stage::Update);
  add_slices(call, {update.to, update.dim, value_of, sums, 1}, Stage::Update);
}

// As in PyTorch, a tensor of rank 0 counts as one of shape [1].
Tensor at_least_vector(const Tensor& tensor) { return tensor.rank() == 0 ? tensor.reshape({1}) : tensor; }

// Returns `dim`, counted from the front.
int check_arguments(const Call& call, const Tensor& input, int dim, const Tensor& index, const Tensor& source,
                    ops::Number alpha) {
  if (input.dtype() == DType::Bool) call.reject(ErrorKind::Type, "input holds bool, but must hold numbers");
  if (is_integer(input.dtype()) && !alpha.integer()) {
    call.reject(ErrorKind::Type, "alpha is the float {}, but input holds {}", alpha.real(), input.dtype());
  }
  if (dim < -input.rank() || dim >= input.rank())
    call.reject(ErrorKind::Index, "dim is {}, but input has shape {}", dim, input.shape());
  call.expect_index({"index", index});
  if (index.rank() != 1)
    call.reject(ErrorKind::Value, "index has shape {}, but must be a vector", index.shape());

  const int axis = dim < 0 ? dim + input.rank() : dim;
  Shape expected = input.shape();
  expected[axis] = index.size(0);
  call.expect_like({"source", source}, input.dtype(), expected);
  return axis;
}

// `prepare` gives `to` the values of the input.
template <class Prepare>
void add(const Call& call, const SliceUpdate& update, bool is_visible, const Prepare& prepare) {
  if (!detail::is_half(update.to.dtype())) {
    return call.run_checked(is_visible, prepare, [&](Stage stage) { add_slices(call, update, stage); });
  }
  check_slices(call, update.to, update.dim, update.index);
  prepare();
  add_rounding_once(call, update);
}

}  // namespace

Tensor ops::index_add(const Tensor& input, int dim, const Tensor& index, const Tensor& source,
                      const IndexAddOptions& options) {
  const Call call("index_add", {"input", input}, options.stream);
  const Tensor entries = at_least_vector(index);
  const Tensor slices = at_least_vector(source);
  const int axis = check_arguments(call, at_least_vector(input), dim, entries, slices, options.alpha);
  if (options.out) {
    call.expect_like({"out", *options.out}, input.dtype(), input.shape());
    call.expect_apart({"out", *options.out}, {{"input", input}, {"index", index}, {"source", source}});
  }
  Tensor out = options.out ? *options.out : Tensor::empty(input.dtype(), input.shape(), call.stream());
  add(call, {at_least_vector(out), axis, entries, slices, options.alpha}, options.out.has_value(),
      [&] { detail::copy(call.stream(), out, input); });
  return out;
}

Tensor ops::index_add_(const Tensor& input, int dim, const Tensor& index, const Tensor& source,
                       const IndexAddInPlaceOptions& options) {
  const Call call("index_add", {"input", input}, options.stream);
  const Tensor to = at_least_vector(input);
  const Tensor entries = at_least_vector(index);
  const Tensor slices = at_least_vector(source);
  const int axis = check_arguments(call, to, dim, entries, slices, options.alpha);
  call.expect_apart({"input", input}, {{"index", index}, {"source", source}});
  add(call, {to, axis, entries, slices, options.alpha}, true, [] {});
  return input;
}

}  // namespace tilewright
