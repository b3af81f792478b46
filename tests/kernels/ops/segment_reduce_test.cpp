#include "tests/support/operators.hpp"

namespace tilewright::testing {
namespace {

using enum DType;
using ops::Reduce;

using SegmentReduce = OperatorTest;
RUN_OPERATOR_ON_ALL_DEVICES(SegmentReduce);

// The segment of each row, or -1.
Doubles segments_of(const Doubles& ptr, int64_t rows) {
  Doubles segments(rows, -1);
  for (size_t n = 0; n + 1 < ptr.size(); ++n)
    std::fill(segments.begin() + static_cast<int>(ptr[n]), segments.begin() + static_cast<int>(ptr[n + 1]),
              n);
  return segments;
}

TEST_P(SegmentReduce, MatchesTheFormula) {
  const Doubles ptr{3, 3, 10, 1024, 2048, 2049, 5200, 5200, 7300, 7301};
  const Tensor src = normal(F32, {7310, 3}, 1, 0.01);
  for (const Reduce reduce : kReductions) {
    EXPECT_TRUE(is_near(ops::segment_reduce(src, indices(ptr, I32), {.reduce = reduce}),
                        reduce_rows(doubles_of(src), 3, segments_of(ptr, 7310), 9, reduce)))
        << to_string(reduce);
  }
}

TEST_P(SegmentReduce, CountsEachRowOnceWhereverASegmentIsCut) {
  const int chunk = device().kind() == DeviceKind::Cuda ? 128 : 1024;
  for (int round = 0; round < 12; ++round) {
    Doubles ptr{static_cast<double>(random_() % 3)};
    for (int n = 0; n < 4; ++n)
      ptr.push_back(ptr.back() + std::max(0, static_cast<int>(random_() % 4) * chunk +
                                                 static_cast<int>(random_() % 3) - 1));
    const auto rows = static_cast<int64_t>(ptr.back()) + round % 2;
    const Tensor src = counting<int32_t>({rows});
    EXPECT_EQ(doubles_of(ops::segment_reduce(src, indices(ptr))),
              reduce_rows(doubles_of(src), 1, segments_of(ptr, rows), 4, Reduce::Sum));
  }
}

TEST_P(SegmentReduce, TakesWideRowsOfAnyRank) {
  const Doubles ptr{0, 2, 7};
  const Tensor src = normal(BF16, {7, 11, 101});
  const Tensor out = ops::segment_reduce(src, indices(ptr), {.reduce = Reduce::Mean});
  EXPECT_EQ(out.shape(), Shape(2, 11, 101));
  EXPECT_TRUE(is_near(out, reduce_rows(doubles_of(src), 1111, segments_of(ptr, 7), 2, Reduce::Mean)));
}

TEST_P(SegmentReduce, EmptySegmentsAreValid) {
  EXPECT_THAT(doubles_of(ops::segment_reduce(floats({1, 2, 3}), indices({0, 0, 3, 3, 3}))),
              ElementsAre(0, 6, 0, 0));
  EXPECT_THAT(doubles_of(ops::segment_reduce(floats({}), indices({0, 0}))), ElementsAre(0));
  EXPECT_EQ(ops::segment_reduce(floats({1, 2}), indices({1})).shape(), Shape(0));
  EXPECT_THAT(doubles_of(ops::segment_reduce_backward(floats({}), floats({1, 2}), indices({1}))),
              ElementsAre(0, 0));
}

TEST_P(SegmentReduce, GradientsMatchFiniteDifferences) {
  const Doubles ptr{2, 2, 5, 6, 11, 11};
  const Tensor src = normal(F64, {13, 3});
  const Tensor grad = normal(F64, {5, 3});
  for (const Reduce reduce : kReductions) {
    EXPECT_TRUE(is_gradient(
        ops::segment_reduce_backward(grad, src, indices(ptr), {.reduce = reduce}), src, grad,
        [&](const Doubles& values) { return reduce_rows(values, 3, segments_of(ptr, 13), 5, reduce); }))
        << to_string(reduce);
  }
}

TEST_P(SegmentReduce, BadPointersAreNamedAndNeverFollowed) {
  const auto error = [&](const Doubles& ptr) {
    return error_of([&] { ops::segment_reduce(floats({1, 2, 3}), indices(ptr)); });
  };
  EXPECT_THAT(error({0, 5}), HasSubstr("segment_reduce: ptr[1] is 5, but src has 3 rows"));
  EXPECT_THAT(error({0, 2, 1, 3}), HasSubstr("segment_reduce: ptr[2] is 1, but must not fall from 2"));
  EXPECT_THAT(error({-1, 3}), HasSubstr("segment_reduce: ptr[0] is -1"));
  EXPECT_EQ(error({}), "segment_reduce: ptr is empty, but must have at least one entry");
  const Tensor src = filled({3000}, 1.0F);
  const Tensor wild = indices({2900, -7, 1e15, 100, 2999});
  EXPECT_THAT(error_of([&] { ops::segment_reduce(src, wild); }), HasSubstr("segment_reduce: ptr["));
  EXPECT_THAT(error_of([&] { ops::segment_reduce_backward(filled({4}, 1.0F), src, wild); }),
              HasSubstr("segment_reduce_backward: ptr["));
}

}  // namespace
}  // namespace tilewright::testing
