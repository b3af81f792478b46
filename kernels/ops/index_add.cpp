#include "kernels/edges/messages.hpp"
#include "kernels/edges/reduce.hpp"
#include "kernels/index_add/add_by_inverse.hpp"
#include "kernels/index_add/add_in_scratch.hpp"
#include "kernels/index_add/add_rounding_once.hpp"
#include "kernels/index_add/add_slices.hpp"
#include "kernels/index_add/own_slices.hpp"
#include "kernels/index_add/partition.hpp"
#include "kernels/support/check_indices.hpp"
#include "kernels/support/copy.hpp"
#include "tilewright/detail/interrupt.hpp"
#include "tilewright/kernel.hpp"
#include "tilewright/lang.hpp"
#include "tilewright/ops/indexing.hpp"

namespace tilewright {
namespace {

using detail::at_least_vector;
using detail::Call;
using detail::SliceUpdate;
using detail::Stage;

// From each slice of the source to its slice of the result. They are not checked.
detail::EdgeSet edges_of(const Call& call, const SliceUpdate& update) {
  const int64_t entries = update.index.size(0);
  return {entries,
          {entries},
          {.nodes = update.to.size(update.dim), .index = update.index, .may_be_bad = call.on_gpu()}};
}

// The CPU checks before anything changes. A GPU checks last, and so can poison the result.
void run_between_checks(const Call& call, const SliceUpdate& update, const std::function<void()>& work) {
  if (!call.on_gpu()) check_slices(call, update);
  work();
  if (call.on_gpu()) check_slices(call, update);
}

void add_in_order(const Call& call, const SliceUpdate& update) {
  detail::EdgeSet edges = edges_of(call, update);
  edges.skips_bad_edges = true;
  const Tensor rows = as_rows(call, update.to, update.dim);
  detail::with_real(rows.dtype(), [&]<class T> {
    detail::reduce_csr<detail::scaled_source<T>>(call, edges, detail::Side::Target, ops::Reduce::Sum,
                                                 detail::Writing::Add, rows,
                                                 as_rows(call, update.from, update.dim), update.alpha.real());
  });
  if (rows.data() != update.to.data())
    detail::copy(call.stream(), update.to, rows.reshape(update.to.shape()));
}

void check_alpha(const Call& call, ops::Number alpha, DType type) {
  if (is_floating(type)) return call.expect_in_range("alpha", alpha.real(), type);
  if (!alpha.integer())
    call.reject(ErrorKind::Type, "alpha is the float {}, but input holds {}", alpha.real(), type);
  // The sign comes from the real, since the integer has wrapped if it was a u64 beyond 2^63.
  const bool is_negative = alpha.real() < 0;
  const auto bits = static_cast<uint64_t>(*alpha.integer());
  const uint64_t magnitude = is_negative ? -bits : bits;
  const bool is_signed = is_signed_integer(type);
  const uint64_t largest = ~uint64_t{0} >> (64 - 8 * size_of(type) + (is_signed ? 1 : 0));
  // As in PyTorch, a negative alpha subtracts from unsigned integers too.
  if (magnitude > largest + (is_negative && is_signed ? 1 : 0))
    call.reject(ErrorKind::Value, "alpha is {}{}, which does not fit in {}", is_negative ? "-" : "",
                magnitude, type);
}

// Returns `dim`, counted from the front.
int check_arguments(const Call& call, const Tensor& input, int dim, const Tensor& index, const Tensor& source,
                    ops::Number alpha) {
  call.expect_numbers({"input", input});
  check_alpha(call, alpha, input.dtype());
  const int axis = call.expect_dim("input", input.shape(), dim);
  call.expect_index_vector({"index", index});
  call.expect_like({"source", source}, input.dtype(), detail::with_size(input.shape(), axis, index.size(0)));
  return axis;
}

Tensor laid_out_like(const Call& call, const Tensor& source, const Tensor& to) {
  const bool is_transposed = to.stride(-1) == 1 && std::min(source.size(-1), std::abs(source.stride(-1))) >=
                                                       detail::tuning::cpu::kNarrowestTransposed;
  if (call.on_gpu() || !is_transposed) return source;
  Tensor packed = call.empty_like(source);
  detail::copy(call.stream(), packed, source);
  return packed;
}

// Each of these writes an element of the result once, so out of place it needs no copy.
using Owners = void (*)(const Call&, const SliceUpdate&, const std::optional<Tensor>& input);

// Null if atomics are faster.
Owners choose_owners(const Call& call, const SliceUpdate& update, bool is_in_place) {
  using enum detail::tuning::IndexAddMethod;
  if (update.from.numel() == 0 || update.to.numel() == 0) return nullptr;
  const Tensor to = detail::align_around(update.to, update.from, update.dim).to;
  const int64_t width = to.size(-1);
  switch (choose_index_add_method(
      call.target(), {.type = to.dtype(),
                      .dim = update.dim,
                      .entries = update.index.size(0),
                      .planes = detail::count_blocks(to, 2),
                      .size = to.size(-2),
                      .width = width,
                      .is_last_dimension = width == update.to.size(-1),
                      .is_contiguous = to.stride(-2) == width && (width == 1 || to.stride(-1) == 1),
                      .is_in_place = is_in_place,
                      .scratch_programs = call.on_gpu() ? detail::count_scratch_programs(to) : 0})) {
    case InStages: return detail::add_in_stages;
    case AlongChains: return detail::add_along_chains;
    case InScratch: return detail::add_in_scratch;
    case ByInverse: return detail::add_by_inverse;
    default: return nullptr;
  }
}

// Without an `input`, it works in place.
void add_as_given(const Call& call, const SliceUpdate& update, const std::optional<Tensor>& input,
                  bool is_visible) {
  const auto prepare = [&] {
    if (input) detail::copy(call.stream(), update.to, *input);
  };
  const bool in_order = call.target().is_deterministic && is_floating(update.to.dtype());
  const bool is_fused = input && input->strides() == update.to.strides();
  if (const Owners owners = in_order ? nullptr : choose_owners(call, update, !is_fused)) {
    if (!call.on_gpu()) check_slices(call, update);
    if (!is_fused) prepare();
    return owners(call, update, is_fused ? input : std::nullopt);
  }
  if (!in_order && !detail::is_half(update.to.dtype())) {
    return call.run_checked(is_visible, prepare, [&](Stage stage) { add_slices(call, update, stage); });
  }
  run_between_checks(call, update, [&] {
    prepare();
    in_order ? add_in_order(call, update) : add_rounding_once(call, update);
  });
}

void add_partitioned(const Call& call, const SliceUpdate& update, const std::optional<Tensor>& input,
                     bool is_visible) {
  const int64_t size = update.to.size(update.dim);
  if (update.to.numel() != size || !should_use_partition(call.target(), update.index.size(0), size))
    return add_as_given(call, update, input, is_visible);
  const auto [index, from] = partition(call, update);
  add_as_given(call, {update.to, update.dim, index, from, update.alpha}, input, is_visible);
}

void add(const Call& call, const SliceUpdate& update, const std::optional<Tensor>& input, bool is_visible) {
  using detail::Hubs;
  constexpr detail::Side kSide = detail::Side::Target;
  const Tensor& to = update.to;
  detail::EdgeSet edges = edges_of(call, update);
  const detail::HubMethod method = hub_method(call, edges, kSide, to.dtype());
  if (call.target().is_deterministic || method == detail::HubMethod::None)
    return add_partitioned(call, update, input, is_visible);

  const std::optional<Tensor> rows = detail::view_as_rows(to, update.dim);
  if (!rows) {
    const Tensor packed = call.empty_like(to);
    add(call, {packed, update.dim, update.index, update.from, update.alpha}, input.value_or(to), false);
    return detail::copy(call.stream(), to, packed);
  }
  const Hubs hubs(call, edges, kSide, *rows, as_rows(call, input.value_or(to), update.dim));
  const auto add_hubs = [&] {
    hubs.add_up<detail::scaled_source<float>>(edges, as_rows(call, update.from, update.dim),
                                              update.alpha.real());
  };
  if (method == detail::HubMethod::All) return run_between_checks(call, update, add_hubs);
  add_partitioned(call, update, input, is_visible);
  add_hubs();
}

// Every method writes the output in its last launch alone, and an interrupt waits for that launch. Where that
// could take long, and a copy costs little beside it, the sums are made elsewhere and the last launch copies
// them back.
void add_all_or_nothing(const Call& call, const SliceUpdate& update) {
  constexpr int64_t kLongUpdate = 1 << 24;
  constexpr int64_t kUpdatesForACopy = 16;
  const detail::DeferInterrupts whole(detail::byte_range(update.to));
  const int64_t updates = update.from.numel();
  if (call.on_gpu() || updates < kLongUpdate || updates / kUpdatesForACopy < update.to.numel() ||
      !detail::is_interruptible())
    return add(call, update, std::nullopt, true);
  const Tensor sums = call.empty_like(update.to);
  // An interrupt would also wait for a launch that reads the input while it adds.
  detail::copy(call.stream(), sums, update.to);
  add(call, {sums, update.dim, update.index, update.from, update.alpha}, std::nullopt, false);
  detail::copy(call.stream(), update.to, sums);
}

}  // namespace

Tensor ops::index_add(const Tensor& input, int dim, const Tensor& index, const Tensor& source,
                      const IndexAddOptions& options) {
  const Call call("index_add", {"input", input}, options.stream, detail::output_of(input.dtype()));
  const Tensor entries = at_least_vector(index);
  const Tensor slices = at_least_vector(source);
  const int axis = check_arguments(call, at_least_vector(input), dim, entries, slices, options.alpha);
  Tensor out = call.output(options.out, input.dtype(), input.shape(),
                           {{"input", input}, {"index", index}, {"source", source}});
  const Tensor to = at_least_vector(out);
  add(call, {to, axis, entries, laid_out_like(call, slices, to), options.alpha}, at_least_vector(input),
      options.out.has_value());
  return out;
}

Tensor ops::index_add_(const Tensor& input, int dim, const Tensor& index, const Tensor& source,
                       const IndexAddInPlaceOptions& options) {
  const Call call("index_add", {"input", input}, options.stream, detail::Output::InPlace);
  const Tensor to = at_least_vector(input);
  const Tensor entries = at_least_vector(index);
  const Tensor slices = at_least_vector(source);
  const int axis = check_arguments(call, to, dim, entries, slices, options.alpha);
  call.expect_apart({"input", input}, {{"index", index}, {"source", source}});
  add_all_or_nothing(call, {to, axis, entries, laid_out_like(call, slices, to), options.alpha});
  return input;
}

ops::IndexAddGradients ops::index_add_backward(const Tensor& grad, int dim, const Tensor& index,
                                               const IndexAddBackwardOptions& options) {
  using namespace detail;
  const Call call("index_add_backward", {"grad", grad}, options.stream);
  call.expect_floats({"grad", grad});
  check_alpha(call, options.alpha, grad.dtype());
  const Tensor whole = at_least_vector(grad);
  const Tensor entries = at_least_vector(index);
  const int axis = call.expect_dim("grad", whole.shape(), dim);
  call.expect_index_vector({"index", entries});

  const int64_t count = entries.size(0);
  EdgeSet edges{count,
                checked_end(call, {"index", entries}, {whole.size(axis), size_of_dimension(axis, "grad")}),
                {count}};
  const Tensor source = call.result(grad.dtype(), with_size(whole.shape(), axis, count));
  with_real(grad.dtype(), [&]<class T> {
    map_edges<scaled_source<T>>(call, edges, as_rows(call, source, axis), as_rows(call, whole, axis),
                                options.alpha.real());
  });
  return {grad, grad.rank() == 0 && count == 1 ? source.reshape({}) : source};
}

}  // namespace tilewright
