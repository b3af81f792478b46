// What docs/messages.md promises, on small inputs with known answers.
#include "tests/kernels/messages/fixture.hpp"
#include "tests/support/cuda_graph.hpp"

namespace tilewright::testing {
namespace {

using ::testing::IsNan;

class MessageRules : public MessageTest {
 protected:
  // Targets 0 and 1 have two edges each, and target 2 none. Source 3 has none.
  Tensor edges() const { return edge_index({0, 1, 1, 2}, {0, 0, 1, 1}); }
};
RUN_ON(MessageRules, "interp", "interp_gpu", "gpu");

TEST_P(MessageRules, EachReductionByEitherEnd) {
  const MessageKernel kernel{"reduce", [](mp::Edge<float> e, mp::Reduce reduce, mp::End end) {
                               return mp::aggregate(e, reduce, end);
                             }};
  use_graph(hub_edges());
  const Tensor e = normal(DType::F32, {hub_edges(), 3}, 1, 0.01);
  const Graph graph(edge_index(graph_.sources, graph_.targets), 7, 9);
  for (const mp::Reduce reduce : kReductions) {
    EXPECT_TRUE(is_near(kernel(graph, e, reduce, mp::by_target),
                        reduce_rows(doubles_of(e), 3, graph_.targets, 9, reduce)));
    EXPECT_TRUE(is_near(kernel(graph, e, reduce, mp::by_source),
                        reduce_rows(doubles_of(e), 3, graph_.sources, 7, reduce)));
  }
}

TEST_P(MessageRules, ResultsHaveTheRowsOfWhatTheyDependOn) {
  const MessageKernel kernel{"rows", [](mp::Source<float> x, mp::Parameter<float> p, mp::Scalar s, int n) {
                               return std::tuple(x * n, mp::on_edges(x), mp::aggregate(x * s), p + 1,
                                                 mp::cast<f16>(x), x > 1.5, mp::degree(mp::by_source));
                             }};
  const std::vector<Tensor> results =
      kernel.with({.num_targets = 3}).forward(edges(), floats({1, 2, 3, 4}), floats({5}), 0.5, 2);
  EXPECT_THAT(doubles_of(results[0]), ElementsAre(2, 4, 6, 8));
  EXPECT_THAT(doubles_of(results[1]), ElementsAre(1, 2, 2, 3));
  EXPECT_THAT(doubles_of(results[2]), ElementsAre(1.5, 2.5, 0));
  EXPECT_THAT(doubles_of(results[3]), ElementsAre(6));
  EXPECT_EQ(results[4].dtype(), DType::F16);
  EXPECT_THAT(doubles_of(results[5]), ElementsAre(0, 1, 1, 1));
  EXPECT_THAT(doubles_of(results[6]), ElementsAre(1, 2, 1, 0));
}

TEST_P(MessageRules, TensorsMayHaveAnyStridesAndMasks) {
  const MessageKernel kernel{"strided", [](mp::Source<> x, mp::Edge<bool> kept, mp::Parameter<> w) {
                               return mp::aggregate(mp::where(kept, mp::matmul(x, w), 0));
                             }};
  const Tensor x = counting<float>({6, 4}).transpose(0, 1).slice(1, 0, 5);
  const Tensor w = filled<float>({1, 1}, 2).expand({5, 5});
  const Tensor kept = tensor<bool>({true, false, true, true});
  EXPECT_THAT(doubles_of(kernel(edges(), x, kept, w).select(1, 4)), ElementsAre(80, 190, 0, 0));
  const std::vector<Tensor> grads =
      kernel.backward(filled<float>({1, 1}, 1).expand({4, 5}), edges(), x, kept, w);
  EXPECT_THAT(doubles_of(grads[0].select(1, 0)), ElementsAre(10, 10, 10, 0));
  EXPECT_THAT(doubles_of(grads[1]), Each(0));
}

TEST_P(MessageRules, ASoftmaxOfInfinities) {
  const MessageKernel kernel{"softmax", [](mp::Edge<float> s) {
                               return std::tuple(mp::edge_softmax(s),
                                                 mp::aggregate(mp::edge_softmax(s) * mp::detach(s > 0)));
                             }};
  const auto softmax = [&](const Doubles& scores) {
    return kernel.with({.num_targets = 3}).forward(edges(), floats(scores));
  };
  EXPECT_THAT(doubles_of(softmax({-kInf, -kInf, -kInf, 1e30})[0]), ElementsAre(0, 0, 0, 1));
  EXPECT_THAT(doubles_of(softmax({-kInf, -kInf, -kInf, 1e30})[1]), ElementsAre(0, 1, 0));
  EXPECT_THAT(doubles_of(softmax({1, kInf, kNan, 1})[0]), Each(IsNan()));
  EXPECT_THAT(doubles_of(softmax({1, kInf, kNan, 1})[1]), ElementsAre(IsNan(), IsNan(), 0));
}

TEST_P(MessageRules, TiesShareAGradient) {
  const MessageKernel exact{"exact", [](mp::Edge<float> e) { return mp::aggregate(e, mp::Reduce::Max); }};
  const MessageKernel rounded{
      "rounded", [](mp::Edge<float> e) { return mp::aggregate(mp::log(mp::exp(e)), mp::Reduce::Max); }};
  for (const MessageKernel& kernel : {exact, rounded})
    EXPECT_TRUE(
        is_near(kernel.backward(floats({1, 2, 3}), edges(), floats({-1, -1, 2, 3}))[0], {0.5, 0.5, 0, 2}));
}

TEST_P(MessageRules, ACallerCanKeepARecordsResiduals) {
  const MessageKernel kernel{"largest", [](mp::Edge<float> e) { return mp::aggregate(e, mp::Reduce::Max); }};
  const Tensor values = floats({-1, -1, 2, 3});
  const Tensor grad = floats({1, 2, 3});
  const MessageKernel sized = kernel.with({.num_targets = 3});
  const std::vector<Tensor> residuals = sized.record(edges(), values).residuals();
  EXPECT_TRUE(is_near(sized.backward_from(residuals, {grad}, edges(), values)[0], {0.5, 0.5, 0, 2}));
  EXPECT_THAT([&] { sized.backward_from({}, {grad}, edges(), values); },
              ::testing::ThrowsMessage<Error>(::testing::HasSubstr("was given 0 residuals")));
}

TEST_P(MessageRules, AnAngleHasNoSlopeAtTheOrigin) {
  const MessageKernel kernel{"angle", [](mp::Edge<float> y, mp::Edge<float> x) { return mp::atan2(y, x); }};
  const Tensor y = floats({0, 0, 1, 0});
  const auto grads =
      kernel.with({.num_targets = 3}).backward(floats({1, 1, 1, 1}), edges(), y, floats({0, 2, 0, 0}));
  EXPECT_THAT(doubles_of(grads[0]), ElementsAre(0, 0.5, 0, 0));
  EXPECT_THAT(doubles_of(grads[1]), ElementsAre(0, 0, -1, 0));
}

TEST_P(MessageRules, ASoftplusKeepsItsDigitsInBothTails) {
  const MessageKernel kernel{"soft", [](mp::Edge<> x) { return mp::softplus(x); }};
  Doubles points;
  for (int n = -400; n <= 400; ++n) points.push_back(n * std::abs(n) / 2048.0);
  const Tensor x = floats(points);
  const Tensor edges = edge_index(Doubles(points.size()), Doubles(points.size()));
  const MessageKernel on_one_node = kernel.with({.num_sources = 1, .num_targets = 1});
  const Doubles values = doubles_of(on_one_node(edges, x));
  const Doubles slopes = doubles_of(on_one_node.backward(floats(Doubles(points.size(), 1)), edges, x)[0]);
  for (size_t n = 0; n < points.size(); ++n) {
    EXPECT_NEAR(values[n] / std::log1p(std::exp(points[n])), 1, 5e-7) << points[n];
    EXPECT_NEAR(slopes[n] * (1 + std::exp(-points[n])), 1, 5e-7) << points[n];
  }
}

TEST_P(MessageRules, AProductHasDerivativesAtZeros) {
  const MessageKernel kernel{"product", [](mp::Edge<float> e) { return mp::aggregate(e, mp::Reduce::Mul); }};
  const Tensor star = edge_index({0, 0, 0, 0}, {0, 0, 0, 0});
  const Tensor one = floats({1});
  EXPECT_THAT(doubles_of(kernel.backward(one, star, floats({0, 2, 3, 4}))[0]), ElementsAre(24, 0, 0, 0));
  const MessageKernel first = kernel.vjp().with_respect_to({1});
  EXPECT_THAT(doubles_of(first.backward(floats({1, 0, 0, 0}), star, one, floats({0, 0, 3, 4}))[0]),
              ElementsAre(0, 12, 0, 0));
  EXPECT_THAT(doubles_of(first.vjp().with_respect_to({2}).backward(
                  floats({0, 1, 0, 0}), star, floats({1, 0, 0, 0}), one, floats({0, 0, 0, 4}))[0]),
              ElementsAre(0, 0, 4, 0));
}

TEST_P(MessageRules, NodesWithoutEdgesStayOutOfTheGradients) {
  const MessageKernel kernel{
      "logarithm", [](mp::Source<float> x, mp::Parameter<float> p) { return mp::aggregate(mp::log(x) * p); }};
  const Tensor x = floats({1, 1, 1, 0});
  const Tensor ones = floats({1, 1, 1, 1});
  const Tensor p = make({2}, DType::F32, {});
  const std::vector<Tensor> first = kernel.backward(ones, edges(), x, p);
  EXPECT_THAT(doubles_of(first[0]), ElementsAre(2, 4, 2, 0));
  EXPECT_THAT(doubles_of(first[1]), ElementsAre(0));
  EXPECT_THAT(doubles_of(kernel.vjp().backward({ones, p}, edges(), ones, x, p)[1]), ElementsAre(0, 0, 0, 0));
}

TEST_P(MessageRules, DropoutDrawsForEachEdgeAndAgainInTheBackward) {
  const MessageKernel kernel{"dropout", [](mp::Source<float> x) { return mp::dropout(x, 0.75); }};
  const Tensor star = edge_index(Doubles(400, 0), Doubles(400, 0));
  const MessageRecord pass = kernel.record(star, floats({1}));
  const Doubles kept = doubles_of(pass.result());
  EXPECT_NEAR(std::ranges::count(kept, 4), 100, 45);
  EXPECT_THAT(doubles_of(pass.backward(floats(Doubles(400, 1)))[0]),
              ElementsAre(std::reduce(kept.begin(), kept.end())));
  EXPECT_NE(doubles_of(kernel(star, floats({1}))), kept);
  EXPECT_THAT(message_of([&] { kernel.backward(pass.result(), star, floats({1})); }),
              HasSubstr("needs the rng_seed of its forward"));
}

TEST_P(MessageRules, ABadIndexNeverPassesForAResult) {
  const MessageKernel kernel{
      "bad", [](mp::Source<float> x) { return std::tuple(mp::relu(mp::aggregate(x)) > 0, mp::on_edges(x)); }};
  std::vector<Tensor> results;
  EXPECT_THAT(error_of([&] {
                const Tensor bad = edge_index({0, 9, 1}, {0, 1, 2});
                const Tensor x = floats({1, 2, 3});
                results = kernel.forward(bad, x);
              }),
              HasSubstr("edge_index[0][1] is 9, but argument 1 has 3 rows"));
  if (device().kind() != DeviceKind::Cuda) return;
  for (const Tensor& result : results)
    EXPECT_THAT(doubles_of(result), ElementsAre(1, IsNan(), ::testing::Gt(0)));
}

class LongMessages : public MessageTest {};
RUN_ON(LongMessages, "cpu", "gpu");

TEST_P(LongMessages, SumsStayAccurateAndRepeatTheirBits) {
  constexpr int64_t kEdges = 3'000'000;
  const MessageKernel kernel{
      "long", [](mp::Edge<float> e, mp::Parameter<float> p) { return mp::aggregate(mp::abs(e * p)); }};
  const Tensor star = Tensor::zeros<int32_t>({2, kEdges}, device());
  set_deterministic(true);
  const MessageRecord pass =
      kernel.with({.num_targets = 1}).record(star, filled<float>({kEdges}, 0.1F), make({1}, DType::F32, {}));
  EXPECT_TRUE(is_near(pass.result(), {kEdges * double{0.1F}}));
  const Tensor gradient = pass.backward(floats({1}))[1];
  EXPECT_TRUE(is_near(gradient, {kEdges * double{0.1F}}));
  EXPECT_EQ(doubles_of(pass.backward(floats({1}))[1]), doubles_of(gradient));
}

// A lane then takes several batches, and the hub spans whole programs.
TEST_P(LongMessages, ProductsAreReducedAlongLanes) {
  use_graph(80'000, 300, 2000);
  const auto body = [](mp::Source<> x, mp::Edge<> e, mp::Parameter<> w) {
    return mp::aggregate(mp::matmul(e, w) * x, mp::Reduce::Mean);
  };
  expect_as_the_oracle({source_of(body), {{6}, {5}, {5, 6}}, DType::F32, true, 1}, "r");
}

TEST_P(LongMessages, LargeMatricesTakeTheEdgesInChunks) {
  constexpr int64_t kDepth = 40;
  constexpr int64_t kWidth = 2000;
  const int64_t count = GetParam() == "gpu" ? 40000 : 5000;
  const auto allocator = std::make_shared<CountingAllocator>();
  const Stream stream = Stream(device()).with_allocator(allocator);
  const MessageKernel kernel = MessageKernel{
      "large", [](mp::Edge<float> e, mp::Parameter<float> w) {
        return mp::aggregate(mp::matmul(e, w), mp::Reduce::Max);
      }}.with({.num_targets = 9, .stream = stream});
  use_graph(count, 9, 9);
  const Tensor index = edge_index(graph_.sources, graph_.targets);
  const Tensor e = make(random_integers(random_, count * kDepth, -3, 3), DType::F32, {count, kDepth});
  const Tensor w = make(random_integers(random_, kDepth * kWidth, -3, 3), DType::F32, {1, kDepth, kWidth});
  const MessageRecord pass = kernel.record(index, e, w.select(0, 0));
  const std::vector<Tensor> grads = pass.backward(pass.result());
  EXPECT_LT(allocator->peak, count * kWidth * sizeof(float));

  const Tensor all = indices({0, static_cast<double>(count)});
  const Tensor products = ops::segment_matmul(e, all, w);
  const Tensor highest =
      ops::scatter(products, index.select(0, 1), {.dim_size = 9, .reduce = ops::Reduce::Max});
  const auto expected =
      ops::segment_matmul_backward(ops::scatter_backward(highest, products, index.select(0, 1),
                                                         {.reduce = ops::Reduce::Max, .result = highest}),
                                   e, all, w);
  EXPECT_EQ(doubles_of(pass.result()), doubles_of(highest));
  EXPECT_TRUE(is_near(grads[0], doubles_of(*expected.inputs)));
  EXPECT_TRUE(is_near(grads[1], doubles_of(*expected.other)));
}

TEST_P(LongMessages, CanBeCaptured) {
  if (GetParam() != "gpu") GTEST_SKIP() << "only a GPU captures";
  const Stream stream = Stream::create(device());
  const MessageKernel kernel = MessageKernel{
      "captured", [](mp::Source<float> x, mp::Edge<float> e, mp::Parameter<float> w) {
        return mp::aggregate(x * mp::matmul(e, w));
      }}.with({.stream = stream});
  use_graph(500, 9, 9);
  const Tensor index = edge_index(graph_.sources, graph_.targets);
  const std::array inputs{normal(DType::F32, {9, 16}), normal(DType::F32, {500, 16}),
                          normal(DType::F32, {16, 16})};
  const auto step = [&] {
    const MessageRecord pass = kernel.record(index, inputs[0], inputs[1], inputs[2]);
    return pass.backward(pass.result())[2];
  };
  const Doubles expected = doubles_of(step());
  const Tensor out = Tensor::zeros<float>({16, 16}, device());
  const Tensor rows = indices({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15});
  ops::index_select(out, 0, rows);
  device().synchronize();
  const CudaGraph captured(stream,
                           [&] { ops::index_select(step(), 0, rows, {.out = out, .stream = stream}); });
  captured.replay(2);
  EXPECT_TRUE(is_near(out, expected));
}

class MessageErrors : public MessageTest {
 protected:
  // Of a message on x [3, 2] by source and y [3, 3] by target.
  template <class Body>
  std::string error_in(Body body) {
    return message_of([&] {
      const MessageKernel kernel{"wrong", body};
      const MessageRecord pass =
          kernel.record(edge_index({0}, {1}), counting<float>({3, 2}), counting<float>({3, 3}));
    });
  }

  static std::string at_line(int line, std::string_view text) {
    return detail::format("rules_test.cpp:{}: in message wrong: {}", line, text);
  }
};
RUN_ON(MessageErrors, "interp");

#define EXPECT_REFUSED(value, text)                                                                     \
  EXPECT_THAT(                                                                                          \
      error_in([]([[maybe_unused]] mp::Source<> x, [[maybe_unused]] mp::Target<> y) { return value; }), \
      HasSubstr(at_line(__LINE__, text)))

TEST_P(MessageErrors, NameTheUsersLine) {
  EXPECT_REFUSED(x + y, "add: features of shapes [2] and [3] do not broadcast");
  EXPECT_REFUSED(mp::sum(x, 1), "sum: axis is 1, but the features have shape [2]");
  EXPECT_REFUSED(mp::reshape(y, {2, -1}), "reshape: features of shape [3] do not fill shape [2, -1]");
  EXPECT_REFUSED(mp::reshape(y, {1, 1, 1, 3}), "the features would have shape [1, 1, 1, 3]");
  EXPECT_REFUSED(mp::slice(y, 0, 2, 4), "slice: 2 up to 4 is empty or outside");
  EXPECT_REFUSED(mp::cat(x, mp::sum(y, 0)), "cat: features of shapes [2] and [] may differ only");
  EXPECT_REFUSED(mp::matmul(x, y), "matmul: features of shapes [2] and [3] cannot be multiplied");
  EXPECT_REFUSED(mp::dropout(x, 2), "dropout: the rate is 2");
  EXPECT_REFUSED(mp::aggregate(mp::floor(x)), "floor has no derivative");
  EXPECT_REFUSED(mp::aggregate(mp::aggregate(x)), "aggregate: the value comes from an aggregate by target");
  EXPECT_REFUSED(mp::Target<>(mp::aggregate(x) + x), "the value must have a row for each target, but has");
  EXPECT_EQ(error_in([](mp::Source<> x, mp::Target<> /*y*/) { return x - mp::detach(mp::floor(x)); }),
            "no error");
}

TEST_P(MessageErrors, NameTheArgument) {
  const MessageKernel kernel{
      "sum", [](mp::Source<float> x, mp::Edge<float> e, int n) { return mp::aggregate(x * e * n); }};
  const Tensor index = edge_index({0, 1}, {1, 1});
  const Tensor x = counting<float>({3, 2});
  const Tensor e = floats({1, 2});
  EXPECT_EQ(message_of([&] { kernel(index, x, e); }),
            "sum: takes 3 arguments after the edges, but was given 2");
  EXPECT_EQ(message_of([&] { kernel(index, x, 1, 1); }), "sum: argument 2 must be a tensor");
  EXPECT_EQ(message_of([&] { kernel(index, x, e, 1.5); }),
            "sum: argument 3 is 1.5, which does not fit in i32");
  EXPECT_EQ(message_of([&] { kernel(index, x, counting<double>({2}), 1); }),
            "sum: argument 2 holds f64, but the message takes f32");
  EXPECT_EQ(message_of([&] { kernel(index, x, floats({1}), 1); }),
            "sum: argument 2 has 1 rows, but there are 2 edges");
  EXPECT_EQ(message_of([&] { kernel(Graph(index, 2, 2), x, e, 1); }),
            "sum: the Graph has 2 sources, but argument 1 has 3 rows");
  EXPECT_THAT(message_of([&] {
                kernel.backward(counting<float>({3, 1}), index, x, e, 1);
              }),
              HasSubstr("must have shape [3, 2]"));
  EXPECT_THAT(message_of([&] { kernel.with_respect_to({2}); }), HasSubstr("takes each of 0, 1 at most once"));
  EXPECT_EQ(message_of([&] { kernel.vjp()(index, x, x, e, 1); }),
            "sum_vjp: has 2 results, which `forward` gives");
}

TEST_P(MessageErrors, AValueStaysInItsTrace) {
  std::optional<mp::Value> escaped;
  EXPECT_EQ(error_in([&](mp::Source<> x, mp::Target<> /*y*/) { return escaped.emplace(x); }), "no error");
  EXPECT_THAT(error_in([&](mp::Source<> x, mp::Target<> /*y*/) { return x + *escaped; }),
              HasSubstr("belongs to another message"));
  EXPECT_THAT(message_of([&] { mp::exp(*escaped); }), HasSubstr("outside the lambda of a MessageKernel"));
}

}  // namespace
}  // namespace tilewright::testing
