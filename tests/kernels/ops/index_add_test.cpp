#include "tests/support/devices.hpp"

namespace tilewright::testing {
namespace {

// The formula in f64, rounded once to the input's type.
std::vector<double> reference(const Tensor& input, int dim, const Tensor& index, const Tensor& source,
                              double alpha = 1) {
  std::vector<double> sums = doubles_of(input);
  const std::vector<double> targets = doubles_of(index);
  const std::vector<double> values = doubles_of(source);
  const int64_t inner = detail::row_major_strides(source.shape())[dim];
  for (int64_t n = 0; n < source.numel(); ++n) {
    const auto target = static_cast<int64_t>(targets[n / inner % source.size(dim)]);
    sums[(n / inner / source.size(dim) * input.size(dim) + target) * inner + n % inner] += alpha * values[n];
  }
  return doubles_of(from_doubles(sums, input.dtype(), input.shape(), Device::cpu()));
}

class IndexAdd : public DeviceTest {
 protected:
  Tensor random_tensor(DType type, const Shape& shape, int low = -20, int high = 20) {
    return from_doubles(random_integers(random_, shape.product(), low, high), type, shape, device());
  }

  // With its dimensions in a random order in memory, and gaps in some.
  Tensor random_view(DType type, const Shape& shape) {
    std::vector<int> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random_);
    Shape stored = shape;
    for (int dim = 0; dim < shape.size(); ++dim)
      stored[order[dim]] = shape[dim] * static_cast<int64_t>(1 + random_() % 3 / 2);
    Tensor view = random_tensor(type, stored).permute(order);
    for (int dim = 0; dim < shape.size(); ++dim)
      view = view.slice(dim, 0, view.size(dim), view.size(dim) / shape[dim]);
    return view;
  }

  Tensor random_index(int64_t count, int64_t size, DType type = DType::I64) {
    return random_tensor(type, {count}, 0, static_cast<int>(size) - 1);
  }

  std::mt19937 random_{8};
};

RUN_OPERATOR_ON_ALL_DEVICES(IndexAdd);

Shape with_size(Shape shape, int dim, int64_t size) {
  shape[dim] = size;
  return shape;
}

TEST_P(IndexAdd, ServesEveryType) {
  using enum DType;
  for (const DType type : {F32, F64, F16, BF16, I8, U16, I32, I64}) {
    const Tensor input = random_tensor(type, {20, 24});
    const Tensor index = random_index(300, 20, size_of(type) == 4 ? I32 : I64);
    const Tensor source = random_tensor(type, {300, 24});
    const std::vector<double> expected = reference(input, 0, index, source, -3);
    EXPECT_EQ(doubles_of(ops::index_add(input, 0, index, source, {.alpha = -3})), expected)
        << to_string(type);
    EXPECT_EQ(ops::index_add_(input, -2, index, source, {.alpha = -3}).data(), input.data());
    EXPECT_EQ(doubles_of(input), expected) << to_string(type);
  }
}

TEST_P(IndexAdd, ServesAnyRankDimAndStrides) {
  for (const Shape& shape :
       {Shape{50}, Shape{9, 13}, Shape{4, 6, 5}, Shape{3, 1, 4, 2, 5}, Shape{2, 2, 2, 2, 2, 2, 2, 3}}) {
    for (const DType type : {DType::F32, DType::BF16}) {
      const int dim = static_cast<int>(random_() % shape.size());
      const Tensor input = random_view(type, shape);
      const Tensor index = random_index(14, shape[dim]).slice(0, 0, 14, 2);
      const Tensor source = random_view(type, with_size(shape, dim, 7));
      const Tensor out = random_view(type, shape);
      ops::index_add(input, dim, index, source, {.alpha = 0.5, .out = out});
      EXPECT_EQ(doubles_of(out), reference(input, dim, index, source, 0.5))
          << to_string(shape) << " along " << dim;
    }
  }
}

// Each is [outer, size, inner], then the entries. They reach both sizes of stage with either order of its
// loops, chains of whole and of cut rows, and the atomics on both sides of those.
TEST_P(IndexAdd, EachMethodGivesTheFormula) {
  for (const Shape& sizes :
       {Shape{9, 70, 1, 150}, Shape{1500, 3, 1, 2}, Shape{2, 3000, 3, 500}, Shape{3, 30, 40, 55},
        Shape{1, 5, 1100, 7}, Shape{2, 4, 40, 30}, Shape{4, 90, 1, 3}}) {
    for (const DType type : {DType::F32, DType::F16}) {
      const Shape shape{sizes[0], sizes[1], sizes[2]};
      const Tensor input = random_tensor(type, shape);
      const Tensor index = random_index(sizes[3], sizes[1]);
      const Tensor source = random_tensor(type, with_size(shape, 1, sizes[3]));
      const std::vector<double> expected = reference(input, 1, index, source, 2);
      EXPECT_EQ(doubles_of(ops::index_add(input, 1, index, source, {.alpha = 2})), expected)
          << to_string(sizes);
      EXPECT_EQ(doubles_of(ops::index_add_(input, 1, index, source, {.alpha = 2})), expected)
          << to_string(sizes);
    }
  }
}

// On a GPU these go through the inverse, whose repeats take several iterations. Wider floats only do when
// large.
TEST_P(IndexAdd, AHubAmongFewEntries) {
  const bool is_gpu = device().kind() == DeviceKind::Cuda;
  for (const auto& [type, shape] :
       {std::pair(DType::BF16, Shape{700, 5}),
        {DType::F16, Shape{1200, 2, 9}},
        {DType::F32, is_gpu && GetParam() != "host_cuda" ? Shape{4200, 1000} : Shape{42, 10}}}) {
    const int64_t count = std::min<int64_t>(shape[0], 1300);
    std::vector<int64_t> targets =
        random_integers<int64_t>(random_, count, 0, static_cast<int>(shape[0]) - 1);
    for (int64_t n = 0; n < count; n += 2) targets[n] = 7;
    const Tensor input = random_tensor(type, shape);
    const Tensor source = random_tensor(type, with_size(shape, 0, count));
    const std::vector<double> expected = reference(input, 0, tensor(targets), source, 2);
    EXPECT_TRUE(doubles_of(ops::index_add(input, 0, tensor(targets), source, {.alpha = 2})) == expected)
        << to_string(type);
    EXPECT_TRUE(doubles_of(ops::index_add_(input, 0, tensor(targets), source, {.alpha = 2})) == expected)
        << to_string(type);
  }
}

TEST_P(IndexAdd, TransposedTensorsOfSeveralTiles) {
  const Tensor input = random_tensor(DType::F32, {70, 150}).transpose(0, 1);
  const Tensor index = random_index(140, 150);
  const Tensor source = random_tensor(DType::F32, {70, 140}).transpose(0, 1);
  EXPECT_EQ(doubles_of(ops::index_add(input, 0, index, source)), reference(input, 0, index, source));
}

TEST_P(IndexAdd, KeepsTheSignOfAnUntouchedZero) {
  for (const auto& [shape, dim] : {std::pair(Shape{2, 1}, 0), {Shape{2, 64}, 0}, {Shape{3, 2}, 1}}) {
    for (const DType type : {DType::F32, DType::F16}) {
      const Tensor input = from_doubles(std::vector(shape.product(), -0.0), type, shape, device());
      const Tensor out =
          ops::index_add(input, dim, tensor<int64_t>({1}), random_tensor(type, with_size(shape, dim, 1)));
      EXPECT_TRUE(std::signbit(doubles_of(out)[0])) << to_string(shape) << to_string(type);
    }
  }
}

TEST_P(IndexAdd, AnOddLargeShapeAlongEachDim) {
  // The slow devices get the same shape in small.
  const Shape shape = is_native() ? Shape{200, 40999, 3} : Shape{5, 1099, 3};
  const Tensor input = random_tensor(DType::F32, shape);
  const std::vector<float> values = input.to_vector<float>();
  for (int dim = 0; dim < 3; ++dim) {
    const int64_t count = cdiv(shape[dim], 2);
    const Tensor index = random_index(count, shape[dim]);
    const std::vector<int64_t> targets = index.to_vector<int64_t>();
    const int64_t inner = input.stride(dim);
    std::vector<float> expected = values;
    for (int64_t start = 0; start < std::ssize(values); start += shape[dim] * inner) {
      for (int64_t i = 0; i < count; ++i) {
        float* to = &expected[start + targets[i] * inner];
        const float* from = &values[start + i * inner];
        for (int64_t n = 0; n < inner; ++n) to[n] += from[n];
      }
    }
    EXPECT_TRUE(ops::index_add(input, dim, index, input.slice(dim, 0, count)).to_vector<float>() == expected)
        << dim;
  }
}

TEST_P(IndexAdd, ATransposedSourceOnTwoThreads) {
  set_num_threads(2);
  std::vector<int64_t> index(17);
  for (int i = 0; i < 17; ++i) index[i] = i % 3;
  const Tensor padded = Tensor::zeros<float>({4, 19}, device());
  ops::index_add_(padded.slice(0, 0, 3), 0, tensor(index), filled({19, 17}, 1.0F).transpose(0, 1));
  for (int row = 0; row < 4; ++row)
    EXPECT_THAT(doubles_of(padded.select(0, row)), Each(std::array{6, 6, 5, 0}[row]));
  set_num_threads(0);
}

TEST_P(IndexAdd, HalvesAreRoundedOnce) {
  const Tensor out =
      ops::index_add(filled({2}, bf16(4)), 0, filled<int64_t>({600}, 1), filled({600}, bf16(1)));
  EXPECT_THAT(doubles_of(out), ElementsAre(4, 604));
}

TEST_P(IndexAdd, AnAlphaThatDoesNotFitIsRefused) {
  using enum DType;
  const Tensor index = filled<int64_t>({1}, 0);
  const auto error = [&](DType type, ops::Number alpha) {
    const Tensor input = from_doubles({0}, type, {1}, device());
    return message_of(
        [&] { ops::index_add_(input, 0, index, from_doubles({1}, type, {1}, device()), {.alpha = alpha}); });
  };
  EXPECT_EQ(error(I32, int64_t{1} << 40), "index_add: alpha is 1099511627776, which does not fit in i32");
  EXPECT_EQ(error(I8, -129), "index_add: alpha is -129, which does not fit in i8");
  EXPECT_EQ(error(I64, ~uint64_t{0}), "index_add: alpha is 18446744073709551615, which does not fit in i64");
  using Case = std::pair<DType, ops::Number>;
  for (const auto& [type, alpha] :
       {Case{I8, 128}, Case{U8, 256}, Case{U8, -256}, Case{F32, 1e39}, Case{F16, -1e39}})
    EXPECT_THAT(error(type, alpha), HasSubstr("does not fit")) << to_string(type);
  for (const auto& [type, alpha] : {Case{I8, -128}, Case{I8, 127}, Case{U8, 255}, Case{U64, ~uint64_t{0}},
                                    Case{I64, std::numeric_limits<int64_t>::min()}, Case{F32, INFINITY}})
    EXPECT_EQ(error(type, alpha), "no error") << to_string(type);
  EXPECT_THAT(message_of([&] { ops::index_add_backward(filled({1}, 1.0F), 0, index, {.alpha = 1e39}); }),
              HasSubstr("alpha is 1e+39, which does not fit in f32"));
}

TEST_P(IndexAdd, ScalarsEmptiesAndLargeIntegers) {
  const int64_t large = (int64_t{1} << 60) + 1;
  EXPECT_THAT(ops::index_add(filled<int64_t>({}, 1), 0, filled<int64_t>({}, 0), filled<int64_t>({}, 2),
                             {.alpha = large})
                  .to_vector<int64_t>(),
              ElementsAre(2 * large + 1));
  for (const DType type : {DType::F32, DType::F16}) {
    const Tensor input = random_tensor(type, {2, 3});
    EXPECT_EQ(doubles_of(ops::index_add(input, 0, random_index(0, 2), random_tensor(type, {0, 3}))),
              doubles_of(input));
    EXPECT_EQ(ops::index_add(random_tensor(type, {2, 0}), 0, random_index(4, 2), random_tensor(type, {4, 0}))
                  .shape(),
              Shape(2, 0));
  }
}

TEST_P(IndexAdd, TakesInterleavedViewsOfOneArray) {
  const Tensor both = counting<float>({2, 4});
  ops::index_add_(both.slice(1, 0, 2), 0, tensor<int64_t>({1, 1}), both.slice(1, 2, 4));
  EXPECT_THAT(doubles_of(both), ElementsAre(0, 1, 2, 3, 12, 15, 6, 7));
}

TEST_P(IndexAdd, ABadIndexIsNamedAndNeverFollowed) {
  for (const DType type : {DType::F32, DType::BF16}) {
    const Tensor input = random_tensor(type, {2, 32}, 1, 1);
    const Tensor source = random_tensor(type, {2, 18}, 1, 1);
    std::vector<int64_t> index(18);
    index[17] = 40;
    EXPECT_THAT(error_of([&] { ops::index_add_(input, 1, tensor(index), source); }),
                HasSubstr("index_add: index[17] is 40, but dimension 1 of input has size 32"));
    if (device().kind() != DeviceKind::Cuda) {
      EXPECT_THAT(doubles_of(input), Each(1));
    }
    index[17] = -1;
    EXPECT_THAT(error_of([&] { ops::index_add(input, 1, tensor(index), source); }),
                HasSubstr("index[17] is -1"));
    EXPECT_THAT(error_of([&] {
                  ops::index_add(input.slice(1, 0, 0), 1, tensor<int64_t>({0}), source.slice(1, 0, 1));
                }),
                HasSubstr("has size 0"));
    EXPECT_THAT(error_of([&] {
                  ops::index_add(input, 0, tensor<int64_t>({0, 2}), input);
                }),
                HasSubstr("index_add: index[1] is 2, but dimension 0 of input has size 2"));
  }
}

TEST(IndexAddArguments, MistakesAreNamed) {
  const Tensor input = Tensor::zeros<float>({3, 4});
  const Tensor index = Tensor::zeros<int64_t>({1});
  const Tensor source = Tensor::zeros<float>({1, 4});
  EXPECT_EQ(message_of([&] {
              ops::index_add(input, 0, index, Tensor::zeros<float>({1, 1}));
            }),
            "index_add: source has shape [1, 1], but must have shape [1, 4]");
  EXPECT_EQ(message_of([&] { ops::index_add(input, 2, index, source); }),
            "index_add: dim is 2, but input has shape [3, 4]");
  EXPECT_EQ(message_of([&] {
              ops::index_add(input, 0, index.reshape({1, 1}), source);
            }),
            "index_add: index has shape [1, 1], but must be a vector");
  EXPECT_EQ(message_of([&] {
              ops::index_add(input, 0, index, Tensor::zeros<double>({1, 4}));
            }),
            "index_add: source holds f64, but input holds f32");
  EXPECT_EQ(message_of([&] { ops::index_add(index, 0, index, index, {.alpha = 0.5}); }),
            "index_add: alpha is the float 0.5, but input holds i64");
  EXPECT_EQ(message_of([&] { ops::index_add(input, 0, index, source, {.out = input}); }),
            "index_add: out overlaps input in memory");
  EXPECT_EQ(message_of([&] { ops::index_add_(input, 0, index, input.slice(0, 2, 3)); }),
            "index_add: input overlaps source in memory");
  EXPECT_THAT(message_of([&] {
                ops::index_add_(Tensor::zeros<float>({4}).expand({3, 4}), 0, index, source);
              }),
              HasSubstr("input overlaps itself"));
}

}  // namespace
}  // namespace tilewright::testing
