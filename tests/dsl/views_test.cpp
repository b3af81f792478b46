// Windows of views, optional tensors, and hints.
#include "tests/support/tiles.hpp"

namespace tilewright::testing {
namespace {

using Views = DeviceTest;
RUN_ON_ALL_DEVICES(Views);

TEST_P(Views, ATileMasksEveryEdge) {
  // Shifts each matrix by one row and two columns.
  const Kernel kernel{"shift", [](tl::View<const float> in, tl::View<float> out) {
                        auto row = tl::program_id(0) * 4;
                        auto column = tl::program_id(1) * 12;
                        auto batch = tl::program_id(2);
                        tl::store(out.tile({batch, row, column}, {4, 12}),
                                  tl::load(in.tile({batch, row - 1, column + 2}, {4, 12}), true, -1));
                      }};
  const Tensor in = counting<float>({2, 19, 7}).transpose(1, 2);
  const Tensor whole = filled({2, 9, 21}, -7.0F);
  kernel.launch(device(), {2, 2, 3}, in, whole.slice(1, 1, 8).slice(2, 1, 20));
  EXPECT_EQ(doubles_of(whole), tabulate(whole.shape(), [](Shape p) -> int64_t {
                                 if (p[1] == 0 || p[1] == 8 || p[2] == 0 || p[2] == 20) return -7;
                                 return p[1] < 2 || p[2] + 1 >= 19 ? -1
                                                                   : p[0] * 133 + (p[2] + 1) * 7 + p[1] - 2;
                               }).values);
}

TEST_P(Views, AsTakesAnyTypeAndConverts) {
  const Kernel kernel{"halve", [](tl::View<const tl::As<float>> in, tl::Ptr<tl::As<float>> out) {
                        auto i = tl::arange(0, 4);
                        tl::Var cells = out;
                        cells += 1;
                        tl::store(cells + i, tl::load(in(i), true, 1001) / 2);
                      }};
  const auto halved = [&](DType from, DType to) {
    const Tensor out = Tensor::zeros(to, {5}, device());
    kernel.launch(device(), 1, from_doubles({1, -2, 5}, from, {3}, device()), out);
    return doubles_of(out);
  };
  EXPECT_THAT(halved(DType::I8, DType::F16), ElementsAre(0, 0.5, -1, 2.5, 500.5));
  EXPECT_THAT(halved(DType::BF16, DType::I32), ElementsAre(0, 0, -1, 2, 500));

  const Kernel choose{"choose", [](tl::Ptr<tl::As<float>> a, tl::Ptr<tl::As<float>> b) {
                        tl::store(tl::where(tl::program_id(0) == 0, a, b), 1);
                      }};
  EXPECT_THAT(error_of([&] { choose.launch(device(), 1, filled({1}, 0.0F), filled({1}, 0.0)); }),
              HasSubstr("one pointer cannot choose between tensors of f32 and f64"));
}

TEST_P(Views, APrefetchMayPointAnywhere) {
  const Kernel kernel{"ahead", [](tl::Ptr<int64_t> cells) {
                        tl::prefetch(cells + tl::load(cells), 100);
                        tl::prefetch(cells + tl::arange(0, 37) * tl::load(cells), 100);
                        tl::prefetch(cells + tl::cumsum(tl::arange(0, 5) * tl::load(cells), 0), 3);
                        tl::store(cells, tl::load(cells) + 1);
                      }};
  const Tensor cells = filled({1}, int64_t{1} << 40);
  kernel.launch(device(), 1, cells);
  EXPECT_THAT(cells.to_vector<int64_t>(), ElementsAre((int64_t{1} << 40) + 1));
}

TEST_P(Views, AnyIndicesMaskThemselves) {
  const Kernel kernel{"lookup",
                      [](tl::View<const int32_t> index, tl::View<const float> table, tl::View<float> out) {
                        auto i = tl::arange(0, 8);
                        tl::store(out(i), tl::load(table(tl::load(index(i))), true, -1), i != 1);
                        tl::atomic_add(out.tile({3}, 8), 10, tl::relaxed);
                      }};
  const Tensor out = filled({5}, 9.0F);
  kernel.launch(device(), 1, tensor<int32_t>({2, 0, -1, 3, 1 << 30}), counting<float>({3}), out);
  EXPECT_THAT(out.to_vector<float>(), ElementsAre(2, 9, -1, 9, 9));
}

TEST_P(Views, OptionalTensorsMayBeLeftOut) {
  const Kernel kernel{"optional", [](std::optional<tl::View<const float>> scale, tl::Ptr<float> out,
                                     std::optional<tl::Ptr<const float>> bias) {
                        auto i = tl::arange(0, 3);
                        tl::Var value = tl::full<float>(3, 10);
                        if (scale) value *= tl::load(scale->at(i));
                        if (bias) value += tl::load(*bias + i);
                        tl::store(out + i, value);
                      }};
  const Tensor out = filled({3}, 0.0F);
  const Tensor x = counting<float>({3});
  kernel.launch(device(), 1, std::nullopt, out, x);
  EXPECT_THAT(out.to_vector<float>(), ElementsAre(10, 11, 12));
  kernel.launch(device(), 1, std::optional(x), out, std::optional<Tensor>());
  EXPECT_THAT(out.to_vector<float>(), ElementsAre(0, 10, 20));
  EXPECT_THAT(message_of([&] { kernel.launch(device(), 1, x, std::nullopt, x); }),
              HasSubstr("argument 2 is left out, but is not a std::optional parameter"));
}

TEST_P(Views, AHintChangesNoValue) {
  const auto results = run_on_tiles(device(), {Array{{}, {-24}}, Array{{3, 1}, {8, 0, 40}}}, [](Tiles& t) {
    t.put(tl::multiple_of(t.get<int32_t, 0>(0), 12));
    t.put(tl::flip(tl::multiple_of(t.get<int64_t, 2>(1) + tl::arange(0, 2), 8)));
  });
  EXPECT_THAT(results, ElementsAre(Array{{}, {-24}}, Array{{3, 2}, {9, 8, 1, 0, 41, 40}}));
}

TEST_P(Views, AWindowEndsAtItsOwnBoundOrTheViews) {
  const Kernel kernel{
      "bounded", [](tl::View<const int32_t> in, tl::View<int32_t> out, tl::Scalar<int> end) {
        tl::store(out.tile({0, 0}, {3, 3}), tl::load(in.tile({1, 2}, {3, 3}, {end, 9}), true, -1));
      }};
  const Tensor out = filled({3, 3}, 0);
  kernel.launch(device(), 1, counting<int32_t>({4, 4}), out, 3);
  EXPECT_THAT(out.to_vector<int32_t>(), ElementsAre(6, 7, -1, 10, 11, -1, -1, -1, -1));
}

}  // namespace
}  // namespace tilewright::testing
