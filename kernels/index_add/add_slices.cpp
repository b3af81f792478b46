#include "kernels/index_add/add_slices.hpp"

#include "kernels/index_add/boxes.hpp"
#include "kernels/support/check_indices.hpp"

namespace tilewright::detail {
namespace {

// The views are those of align_around, and a tile is [OUTER, ENTRIES, INNER].
template <class Index, class To, class From>
const Kernel& add_kernel() {
  using Sum = Accumulator<To>;
  static const Kernel kernel{
      "index_add", [](tl::View<To> to, tl::View<const Index> index, tl::View<const From> from,
                      tl::Scalar<Sum> alpha, tl::Scalar<int64_t> dim, tl::Constexpr<bool> checks,
                      tl::Constexpr<bool> poisons, tl::Constexpr<bool> whole_rows, tl::Constexpr<int> OUTER,
                      tl::Constexpr<int> ENTRIES, tl::Constexpr<int> INNER) {
        const Entries entries(index, to.size(-2), tl::program_id(0) * ENTRIES, ENTRIES);
        if (checks)
          tl::if_(Box::is_first(), [&] {
            if constexpr (std::floating_point<To>) {
              if (poisons) entries.poison(to.data());
            }
            entries.check(dim);
          });

        const Box box(to, OUTER, INNER, whole_rows);
        auto mask = box.mask(entries.present && entries.in_range);
        auto value = alpha * tl::load(box.cells(from, entries.position), mask);
        if constexpr (std::same_as<To, Sum>) {
          tl::atomic_add(box.cells(to, entries.value), value, mask, tl::relaxed);
        } else {
          tl::store(box.cells(to, entries.value), tl::load(box.cells(to, entries.value), mask) + value, mask);
        }
      }};
  return kernel;
}

template <class Index, class To, class From>
void launch_add(const Call& call, const SliceUpdate& update, const Aligned& views, bool checks) {
  const Tensor& to = views.to;
  const BoxTiling tile = BoxTiling::choose(call.target(), to, update.to.size(-1));
  const Grid grid = tile.grid(cdiv(update.index.size(0), tile.slices), to);
  using Sum = Accumulator<To>;
  const Sum alpha = std::integral<Sum> ? static_cast<Sum>(update.alpha.integer().value_or(0))
                                       : static_cast<Sum>(update.alpha.real());
  add_kernel<Index, To, From>().launch(call.stream(), grid, to, update.index, views.from, alpha, update.dim,
                                       checks, checks && call.poisons(), tile.whole_rows, tile.outer,
                                       tile.slices, tile.inner);
}

}  // namespace

void check_slices(const Call& call, const SliceUpdate& update) {
  const int64_t size = update.to.size(update.dim);
  launch_index_check(call.stream(),
                     error_id_of(call, "index", {size, size_of_dimension(update.dim, "input")}), update.index,
                     size, call.poisons() ? std::optional(update.to) : std::nullopt);
}

void add_slices(const Call& call, const SliceUpdate& update, Stage stage) {
  if (stage == Stage::Check || update.to.numel() == 0) {
    if (stage != Stage::Update) check_slices(call, update);
    return;
  }
  const bool checks = stage == Stage::CheckAndUpdate;
  Aligned views = align_around(update.to, update.from, update.dim);
  // Integers wrap alike, signed or not.
  if (is_integer(views.to.dtype())) views = {as_unsigned(views.to), as_unsigned(views.from)};

  constexpr auto kHalves = type_list<f16, bf16>;
  if (visit_dtype(kHalves, views.to.dtype(),
                  [&]<class T> { launch_add<int64_t, T, float>(call, update, views, checks); }) ||
      visit_dtype(kHalves, views.from.dtype(),
                  [&]<class T> { launch_add<int64_t, float, T>(call, update, views, checks); })) {
    return;
  }
  visit_dtype(index_types, update.index.dtype(), [&]<class Index> {
    visit_dtype(type_list<float, double, uint8_t, uint16_t, uint32_t, uint64_t>, views.to.dtype(),
                [&]<class T> { launch_add<Index, T, T>(call, update, views, checks); });
  });
}

}  // namespace tilewright::detail
