// Seeded random messages. TILEWRIGHT_RANDOM_MESSAGES takes other seeds.
#include "tests/kernels/messages/fixture.hpp"
#include "tests/support/random_message.hpp"
#include "tests/support/seeds.hpp"

namespace tilewright::testing {
namespace {

class RandomMessages : public MessageTest {};
RUN_ON(RandomMessages, "interp", "interp_gpu", "cpu", "host_cuda", "gpu");

TEST_P(RandomMessages, AndTheirDerivativesMatchTheOracle) {
  const unsigned count = GetParam() == "interp"                              ? 24
                         : GetParam() == "interp_gpu" || GetParam() == "gpu" ? 12
                                                                             : 2;
  for (const unsigned seed : seeds_from("TILEWRIGHT_RANDOM_MESSAGES", count)) {
    SCOPED_TRACE(seed);
    random_.seed(seed);
    const RandomMessage message(seed);
    const bool is_narrow = message.features[4].product() <= 10;
    use_graph(seed % 13 == 12 ? 0 : is_narrow && seed % 3 == 0 ? hub_edges() : 40);
    EXPECT_NO_THROW(expect_as_the_oracle({message.source, message.features, DType::F64, seed % 2 == 0, 1e3},
                                         std::array{"vv", "rv", "vr", "jv", "vj"}[seed % 5]));
  }
}

// The oracle takes its derivatives from the same rules as the kernels.
TEST_P(RandomMessages, HaveDerivativesThatMatchFiniteDifferences) {
  if (GetParam() != "interp") GTEST_SKIP() << "it runs no kernel";
  const auto dot = [](const std::vector<Doubles>& a, std::span<const Tensor> b) {
    double sum = 0;
    for (size_t n = 0; n < a.size(); ++n)
      sum = std::inner_product(a[n].begin(), a[n].end(), doubles_of(b[n]).begin(), sum);
    return sum;
  };
  for (const unsigned seed : seeds_from("TILEWRIGHT_RANDOM_MESSAGES", 60)) {
    random_.seed(seed);
    const RandomMessage message(seed);
    use_graph(12, 5, 5);
    std::vector<Tensor> arguments = arguments_of({message.source, message.features});
    detail::message::Dataflow flow("oracle", DType::F64);
    detail::message::Function function = trace_message(flow, message.source, erased(arguments));
    for (const int order : {1, 2}) {
      std::vector<Tensor> direction;
      std::ranges::transform(arguments, std::back_inserter(direction),
                             [&](const Tensor& x) { return normal(x.dtype(), x.shape()); });
      const auto moved = [&](double step) {
        std::vector<Doubles> inputs;
        for (size_t n = 0; n < arguments.size(); ++n) {
          Doubles& values = inputs.emplace_back(doubles_of(arguments[n]));
          std::ranges::transform(values, doubles_of(direction[n]), values.begin(),
                                 [&](double x, double d) { return x + step * d; });
        }
        return evaluate_message(function, graph_, inputs, kSeed);
      };
      constexpr double kStep = 1e-7;
      const std::array sides{moved(kStep), moved(-kStep)};
      derive_for_all(function, Derivative::Mode::Reverse, arguments);
      const double slope = (dot(sides[0], arguments) - dot(sides[1], arguments)) / (2 * kStep);
      EXPECT_NEAR(dot(oracle(function, arguments), direction), slope, 1e-5 * (1 + std::abs(slope)))
          << "seed " << seed << ", order " << order;
    }
  }
}

}  // namespace
}  // namespace tilewright::testing
