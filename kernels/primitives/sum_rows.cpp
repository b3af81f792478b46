#include "kernels/primitives/sum_rows.hpp"

#include "kernels/tuning/common.hpp"

namespace tilewright::detail {
namespace {

using tuning::kRowSumTile;

void add_up_rows(In<double> rows, Out<double> out) {
  auto column = tl::program_id(0) * kRowSumTile;
  tl::Var totals = tl::zeros<double>({kRowSumTile, kRowSumTile});
  for (auto row : tl::range(0, rows.size(0), kRowSumTile))
    totals += tl::load(rows.tile({row, column}, {kRowSumTile, kRowSumTile}));
  tl::store(out.tile({0, column}, kRowSumTile), tl::sum(totals, 0));
}

}  // namespace

void sum_rows(const Call& call, const Tensor& rows, const Tensor& out) {
  static const Kernel kernel{"sum_rows", add_up_rows};
  kernel.launch(call.stream(), cdiv(out.size(1), kRowSumTile), rows, out);
}

}  // namespace tilewright::detail
