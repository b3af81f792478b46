#include "tests/support/random_pipeline.hpp"

#include "tests/support/devices.hpp"

namespace tilewright::testing {
namespace {

constexpr int kSide = 320;  // of each input
constexpr int kLargestTile = 80;

using Matrix = tl::Tile<f16, 2>;
using Sums = tl::Tile<float, 2>;

struct PipelineInputs {
  tl::View<const f16> halves;  // from -1 to 1, as are the bytes
  tl::View<const int8_t> bytes;
  tl::Ptr<const int32_t> order;
  tl::Scalar<int> limit;
};

class PipelineGenerator {
 public:
  PipelineGenerator(unsigned seed, PipelineInputs inputs) : random_(seed), in_(std::move(inputs)) {}

  // Two loops, so that the second may take the first one's memory.
  void generate(const tl::View<float>& out) {
    for (int n = 0; n < 2; ++n) {
      const int rows = extent();
      const int columns = extent();
      const Sums sums = one_in(6) ? without_dots(rows, columns) : with_dots(rows, columns);
      const auto window = out.tile({tl::program_id(0), n, 0, 0}, {rows, columns});
      one_in(2) ? tl::store(window, sums) : tl::store(window, tl::cast<f16>(tl::clamp(sums, -2000, 2000)));
    }
  }

 private:
  int below(int count) { return static_cast<int>(random_() % count); }
  bool one_in(int count) { return below(count) == 0; }
  int extent() { return std::array{16, 32, 64, 64, 64, 48, 24, 80}[below(8)]; }

  Matrix load(int rows, int columns, const tl::Scalar<int64_t>& step) {
    if (one_in(3)) return tl::trans(load(columns, rows, step));
    const int down = below(3) * 16;
    const int across = below(3) * 8;
    auto top = step * down + (below(4) - 1) * 3 + tl::program_id(0);
    auto left = step * across + below(3) * 16;
    auto row = tl::expand_dims(top + tl::arange(0, rows), 1);
    auto column = left + tl::arange(0, columns);
    switch (below(10)) {
      case 0: return tl::cast<f16>(tl::load(in_.bytes.tile({top, step * 16}, {rows, columns})));
      case 1:
        return tl::cast<f16>(tl::load(in_.bytes(row, step * 16 + tl::arange(0, columns) / 2)) >>
                             tl::arange(0, columns) % 2);
      case 2: return tl::load(in_.halves(tl::load(in_.order + 3 + row), column));
      case 6: return tl::load(in_.halves(tl::load(in_.order + (row + 3) / 2, row < in_.limit, -1), column));
      case 7: return tl::load(in_.halves(tl::load(in_.order + step) + row % rows, column));
      case 3: return tl::load(in_.halves(row % (in_.limit + 1), column), column < in_.limit);
      case 4:
        return tl::load(in_.halves(row, column), row < in_.limit, 1) * tl::load(in_.halves(step, column));
      case 5: return tl::load(in_.halves.tile({top, left}, {rows, columns}, {in_.limit, in_.limit}));
      default: return tl::load(in_.halves(row, column));
    }
  }

  Matrix narrowed(const Sums& sums) {
    switch (below(4)) {
      case 0: return tl::cast<f16>(sums == tl::max(sums, below(2), tl::keep_dims));
      case 1:
        return tl::cast<f16>(tl::where(
            tl::arange(0, sums.shape()[1]) <=
                tl::expand_dims(tl::arange(0, sums.shape()[0]), 1) + in_.limit - 30 * tl::program_id(0),
            tl::clamp(sums, -1, 1), 0));
      default: return tl::cast<f16>(tl::clamp(sums, -1, 1));
    }
  }

  Sums with_dots(int rows, int columns) {
    const int depth = extent();
    const Matrix fixed = load(rows, depth, 0);
    tl::Var sums = tl::zeros<float>({rows, columns});
    const auto loop = [&] {
      tl::Var<int32_t, 0> narrow_counter = 0;
      for (auto counter : tl::range(tl::program_id(0) * (1 + below(4)) + below(2))) {
        const tl::Scalar<int64_t> step = one_in(5) ? tl::cast<int64_t>(narrow_counter) : counter;
        narrow_counter += 1;
        const Matrix left = one_in(2) ? fixed : load(rows, depth, step);
        const Matrix right = load(depth, columns, step);
        switch (below(6)) {
          case 0: sums += tl::dot(narrowed(tl::dot(left, right)), load(columns, columns, step)); break;
          case 1:
            sums = tl::dot(narrowed(tl::dot(load(rows, columns, step), tl::trans(right))), right, -sums);
            break;
          case 2:
            sums +=
                tl::dot(left, narrowed(tl::dot(tl::trans(left), narrowed(sums) + load(rows, columns, step))));
            break;
          case 3:
            sums +=
                tl::dot(left, right) * load(rows, columns, step) + tl::dot(left, load(depth, columns, step));
            break;
          default: sums += tl::dot(left, right);
        }
        if (one_in(8)) tl::if_(step == 1, [&] { sums += tl::dot(left, right); });
        if (one_in(12)) tl::if_(step == 2, [&] { one_in(2) ? tl::continue_() : tl::break_(); });
      }
    };
    if (one_in(4)) {
      for ([[maybe_unused]] auto round : tl::range(2)) loop();
    } else {
      loop();
    }
    return sums;
  }

  Sums without_dots(int rows, int columns) {
    tl::Var sums = tl::zeros<float>({rows, columns});
    for (auto step : tl::range(tl::program_id(0) * 2)) {
      const int axis = below(2);
      auto totals = tl::cumsum(tl::cast<float>(load(rows, columns, step)), axis);
      sums += totals + tl::expand_dims(tl::select(totals, axis, 5 + step), axis);
    }
    return sums;
  }

  std::mt19937 random_;
  PipelineInputs in_;
};

}  // namespace

std::vector<double> run_random_pipeline(unsigned seed, Device device) {
  constexpr int kPrograms = 3;
  std::mt19937 random(seed);
  const auto square = [&](DType type) {
    return from_doubles(random_integers(random, int64_t{kSide} * kSide, -1, 1), type, {kSide, kSide}, device);
  };
  const Tensor halves =
      square(DType::F16).slice(1, random() % 8 == 0 ? 2 : 0, random() % 4 == 0 ? 70 : kSide);
  const Tensor bytes = square(DType::I8);
  const Tensor order = from_doubles(random_integers(random, 1024, -1, kSide), DType::I32, {1024}, device);
  const Tensor out = Tensor::zeros<float>({kPrograms, 2, kLargestTile, kLargestTile}, device);
  const LaunchOptions options{std::array{2, 4, 4, 4, 8}[random() % 5], static_cast<int>(1 + random() % 4)};
  const Kernel kernel{"pipeline",
                      [seed](tl::View<const f16> halves, tl::View<const int8_t> bytes,
                             tl::Ptr<const int32_t> order, tl::Scalar<int> limit, tl::View<float> out) {
                        PipelineGenerator(seed, {halves, bytes, order, limit}).generate(out);
                      }};
  kernel.with(options).launch(device, kPrograms, halves, bytes, order, static_cast<int>(random() % 100), out);
  return doubles_of(out);
}

}  // namespace tilewright::testing
