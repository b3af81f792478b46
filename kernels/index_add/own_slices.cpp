#include "kernels/index_add/own_slices.hpp"

#include "kernels/support/copy.hpp"
#include "kernels/support/own_block.hpp"
#include "kernels/support/strided.hpp"
#include "kernels/tuning/cpu.hpp"
#include "kernels/tuning/methods.hpp"
#include "tilewright/kernel.hpp"

namespace tilewright::detail {
namespace {

using namespace tuning::cpu;

constexpr int kBlock = kWidestSlice;

// For narrow slices. Some planes at a time are added up in scratch memory, where scattered updates are cheap.
// Together they are contiguous.
template <class T>
void add_in_stage(Out<T> out, std::optional<In<T>> input, Indices index, In<T> source, tl::Scalar<T> alpha,
                  tl::Scalar<int64_t> per_program, tl::Scalar<int64_t> together, tl::Constexpr<int> INNER,
                  tl::Constexpr<int64_t> CAPACITY) {
  auto sums = tl::scratch<T>(CAPACITY);
  auto length = out.size(-2) * INNER;
  const auto start = [&](const auto& view, const auto& plane) {
    return block_start(view, 3, tl::program_id(1)) + plane * view.stride(-3);
  };
  const auto for_blocks = [](const tl::Scalar<int64_t>& count, const auto& body) {
    for (auto first : tl::range(0, count, kBlock))
      body(first + tl::arange(0, kBlock), first + tl::arange(0, kBlock) < count);
  };

  auto end = tl::minimum((tl::program_id(0) + 1) * per_program, out.size(-3));
  for (auto first : tl::range(tl::program_id(0) * per_program, end, together)) {
    auto planes = tl::minimum(together, end - first);
    const auto add = [&](const auto& plane, const auto& entry, const auto& slice, const auto& present) {
      auto inner = tl::arange(0, INNER);
      auto from = start(source, first + plane) + entry * source.stride(-2);
      auto value =
          tl::load(tl::expand_dims(from, 1) + inner * source.stride(-1), tl::expand_dims(present, 1));
      tl::atomic_add(sums + tl::expand_dims(plane * length + slice * INNER, 1) + inner, alpha * value,
                     tl::expand_dims(present, 1), tl::relaxed);
    };

    for_blocks(planes * length, [&](const auto& cell, const auto& present) {
      tl::store(sums + cell,
                input ? tl::load(start(*input, first) + cell, present)
                      : tl::load(start(out, first) + cell, present),
                present);
    });
    // The longer loop goes inside.
    tl::if_(index.size(0) >= planes, [&] {
      for (auto plane : tl::range(planes)) {
        // Memory would be idle meanwhile, so the next planes are fetched in step.
        auto blocks = tl::cdiv(index.size(0), kEntriesBetweenPrefetches);
        for (auto block : tl::range(blocks)) {
          const auto fetch = [&](const auto& view) {
            tl::prefetch(start(view, first + planes + plane) + block * tl::cdiv(length, blocks),
                         2 * kEntriesBetweenPrefetches * INNER);
          };
          input ? fetch(*input) : fetch(out);
          auto entry = block * kEntriesBetweenPrefetches + tl::arange(0, kEntriesBetweenPrefetches);
          auto present = entry < index.size(0);
          add(plane, entry, tl::load(index.at(entry), present), present);
        }
      }
    }).else_([&] {
      for (auto entry : tl::range(index.size(0))) {
        auto slice = tl::load(index.at(entry));
        for_blocks(planes,
                   [&](const auto& plane, const auto& present) { add(plane, entry, slice, present); });
      }
    });
    for_blocks(planes * length, [&](const auto& cell, const auto& present) {
      tl::store(start(out, first) + cell, tl::load(sums + cell, present), present);
    });
  }
}

// Chains the entries that name one slice. `heads` starts as -1, which also ends a chain.
void link_entries(Indices index, tl::Ptr<int64_t> heads, tl::Ptr<int64_t> links) {
  auto entry = own_block(kBlock);
  auto present = entry < index.size(0);
  auto head = heads + tl::load(index.at(entry), present);
  tl::store(links + entry, tl::atomic_xchg(head, entry, present, tl::relaxed), present);
}

// For wide slices. Each follows its chain. A program takes some slices, and a span of their columns.
template <class T>
void follow_chains(Out<T> out, std::optional<In<T>> input, tl::Ptr<const int64_t> heads,
                   tl::Ptr<const int64_t> links, In<T> source, tl::Scalar<T> alpha,
                   tl::Scalar<int64_t> per_program, tl::Constexpr<int> COLUMNS,
                   tl::Constexpr<bool> is_whole) {
  const auto cells = [&](const auto& view, const auto& slice, const auto& column) {
    return block_start(view, 2, tl::program_id(2)) + slice * view.stride(-2) + column * view.stride(-1);
  };
  const auto add = [&](const tl::Scalar<int64_t>& slice, const tl::Scalar<int64_t>& head,
                       const tl::Scalar<int64_t>& first) {
    auto column = first + tl::arange(0, COLUMNS);
    auto present = column < out.size(-1) || is_whole;
    const auto own = [&] {
      return input ? tl::load(cells(*input, slice, column), present)
                   : tl::load(cells(out, slice, column), present);
    };
    const auto term = [&](const auto& entry) {
      return alpha * tl::load(cells(source, entry, column), present);
    };
    const auto put = [&](const auto& total) { tl::store(cells(out, slice, column), total, present); };
    // Most chains are short, and those need no memory for their totals.
    auto second = tl::load(links + head, head >= 0, -1);
    tl::if_(head < 0 && input.has_value(), [&] { put(own()); });
    tl::if_(head >= 0 && second < 0, [&] { put(own() + term(head)); });
    tl::if_(second >= 0, [&] {
      tl::Var total = own() + term(head);
      tl::Var entry = second;
      tl::while_([&] { return entry >= 0; },
                 [&] {
                   total += term(entry);
                   entry = tl::load(links + entry);
                 });
      put(total);
    });
  };

  const int lead = std::clamp(kChainElementsInFlight / COLUMNS, kLeastLead, kMostLead);
  auto span = tl::program_id(0) * kWorkOfAProgram;
  auto end = tl::minimum((tl::program_id(1) + 1) * per_program, out.size(-2));
  for (auto slice : tl::range(tl::program_id(1) * per_program, end)) {
    auto prefetched = tl::load(heads + tl::minimum(slice + lead, out.size(-2) - 1));
    tl::prefetch(cells(source, tl::maximum(prefetched, 0), span), std::min<int>(COLUMNS, kMostPrefetched));
    auto head = tl::load(heads + slice);
    if (is_whole) {
      add(slice, head, 0);
    } else {
      for (auto first : tl::range(span, tl::minimum(span + kWorkOfAProgram, out.size(-1)), COLUMNS))
        add(slice, head, first);
    }
  }
}

int64_t sum_bytes(const Tensor& to) { return to.dtype() == DType::F64 ? 8 : 4; }
int64_t plane_elements(const Tensor& to) { return to.size(-2) * to.size(-1); }

template <class T>
void launch_stages(const Call& call, const SliceUpdate& update, const Planes& planes) {
  static const Kernel kernel{"index_add_in_stage", add_in_stage<T>};
  const Tensor& to = planes.out;
  const int64_t length = plane_elements(to);
  const int64_t capacity =
      (length * sum_bytes(to) <= kSmallStageBytes ? kSmallStageBytes : kLargeStageBytes) / sum_bytes(to);
  // Half of the first cache, which the source passes through too.
  const int64_t together =
      to.stride(-3) == length ? std::max<int64_t>(kSmallStageBytes / 2 / sum_bytes(to) / length, 1) : 1;
  const int64_t per_program =
      std::min(together * cdiv(8 * capacity, together * (length + planes.source.size(-2) * to.size(-1))),
               cdiv(to.size(-3), call.target().threads));
  kernel.launch(call.stream(), {cdiv(to.size(-3), per_program), count_blocks(to, 3)}, to, planes.input,
                update.index, planes.source, update.alpha.real(), per_program, together, to.size(-1),
                capacity);
}

template <class T>
void launch_chains(const Call& call, const SliceUpdate& update, const Planes& planes) {
  static const Kernel link_kernel{"link_entries", link_entries};
  static const Kernel kernel{"index_add_along_chains", follow_chains<T>};
  const Tensor& to = planes.out;
  const Stream& stream = call.stream();
  const Tensor heads = Tensor::empty<int64_t>({to.size(-2)}, stream);
  const Tensor links = Tensor::empty<int64_t>(update.index.shape(), stream);
  fill(stream, heads, ~uint64_t{0});
  link_kernel.launch(stream, cdiv(links.numel(), kBlock), update.index, heads, links);

  const int64_t width = to.size(-1);
  const bool is_whole = has_fixed_width(call.target(), width, width == update.to.size(-1)) && width <= kBlock;
  const int64_t per_program = cdiv(kWorkOfAProgram, width);
  kernel.launch(stream, {cdiv(width, kWorkOfAProgram), cdiv(to.size(-2), per_program), count_blocks(to, 2)},
                to, planes.input, heads, links, planes.source, update.alpha.real(), per_program,
                is_whole ? width : kBlock, is_whole);
}

}  // namespace

void add_in_stages(const Call& call, const SliceUpdate& update, const std::optional<Tensor>& input) {
  with_real(update.to.dtype(), [&]<class T> { launch_stages<T>(call, update, Planes(update, input)); });
}

void add_along_chains(const Call& call, const SliceUpdate& update, const std::optional<Tensor>& input) {
  with_real(update.to.dtype(), [&]<class T> { launch_chains<T>(call, update, Planes(update, input)); });
}

}  // namespace tilewright::detail
