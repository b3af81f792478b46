// The autotuner: what it chooses among, what it remembers, and what it leaves alone.
#include "tests/support/devices.hpp"

namespace tilewright::testing {
namespace {

using Tuning = DeviceTest;
RUN_ON_ALL_DEVICES(Tuning);

// Its result depends on every earlier launch, and `slots` would overflow if `next` ran on.
void take_slots(tl::Ptr<const float> in, tl::View<float> totals, tl::Ptr<int32_t> next,
                tl::Ptr<int32_t> slots, tl::Scalar<int> n, tl::Constexpr<int> BLOCK) {
  auto i = tl::program_id(0) * BLOCK + tl::arange(0, BLOCK);
  tl::atomic_add(totals.at(i % 3), tl::load(in + i, i < n), i < n, tl::relaxed);
  auto slot = tl::atomic_add(next, 1, i < n, tl::relaxed);
  tl::check(slot < n, "slot {} is one too many", slot);
  tl::atomic_add(slots + slot, 1, i < n && slot < n, tl::relaxed);
}

// A name that no earlier run of the tests has tuned.
std::string fresh_name() { return "tuned_" + std::to_string(std::random_device()()); }

TEST_P(Tuning, AppliesEachUpdateOnceAndRemembersItsChoice) {
  const std::string name = fresh_name();
  const auto searches_for = [&](const Autotuner& tuner, int n) {
    const Tensor whole = filled({6}, 1.0F);
    const Tensor counters = filled<int32_t>({n + 1}, 0);
    const int64_t before = compile_stats().tuned;
    const Config& config = tuner.launch(
        device(), [&](const Config& c) { return Grid{cdiv(n, c[0])}; }, filled({n}, 2.0F),
        whole.slice(0, 1, 6, 2), counters.slice(0, n, n + 1), counters, n);
    EXPECT_THAT(config[0], ::testing::AnyOf(64, 200));
    const int total = 1 + n / 3 * 2;
    EXPECT_THAT(doubles_of(whole), ElementsAre(1, total, 1, total, 1, total));
    EXPECT_THAT(doubles_of(counters.slice(0, 0, n)), Each(1));
    EXPECT_THAT(doubles_of(counters.slice(0, n, n + 1)), ElementsAre(n));
    return compile_stats().tuned - before;
  };
  const auto make = [&] { return Autotuner({name, take_slots}, all_configs({{64, 200}}, {2})); };
  const int first = is_interpreted() ? 0 : 1;
  const Autotuner tuner = make();
  EXPECT_EQ(searches_for(tuner, 300), first);
  EXPECT_EQ(searches_for(tuner, 390), 0);
  EXPECT_EQ(searches_for(make(), 330), 0) << "it is on disk";
  EXPECT_EQ(searches_for(tuner, 900), first);
}

TEST_P(Tuning, PassesOverWhatIsRefused) {
  const Kernel kernel{fresh_name(), [](tl::Ptr<float> out, tl::Constexpr<int> SIZE) {
                        tl::store(out, tl::load(tl::scratch<float>(SIZE)) + SIZE);
                      }};
  const Tensor out = filled({1}, 0.0F);
  const int too_large = is_interpreted() ? 1 << 30 : 1 << 20;
  EXPECT_EQ(Autotuner(kernel, {{0}, {too_large}, {5}}).launch(device(), 1, out)[0], 5);
  EXPECT_THAT(out.to_vector<float>(), ElementsAre(5));
  EXPECT_THAT(message_of([&] {
                Autotuner(kernel, {{0}, {-1}}).launch(device(), 1, out);
              }),
              HasSubstr("scratch: the size is 0"));
}

TEST_P(Tuning, AFailedCheckStillLeavesOneLaunch) {
  const Kernel kernel{fresh_name(), [](tl::Ptr<int32_t> count, tl::Constexpr<int>) {
                        tl::check(tl::atomic_add(count, 1) < 0, "never");
                      }};
  const Tensor count = filled<int32_t>({1}, 0);
  EXPECT_THAT(error_of([&] {
                Autotuner(kernel, {{1}, {2}}).launch(device(), {1, 3}, count);
              }),
              HasSubstr("never"));
  EXPECT_THAT(count.to_vector<int32_t>(), ElementsAre(3));
}

TEST(Autotuner, MistakesAreNamed) {
  const Kernel kernel{"k", [](tl::Ptr<float>, tl::Constexpr<int>) {}};
  EXPECT_THAT(message_of([&] { Autotuner(kernel.with({.warps = 8}), {{1}}); }),
              HasSubstr("from each Config"));
  EXPECT_THAT(message_of([&] { Autotuner(kernel, {}); }), HasSubstr("needs at least one Config"));
  EXPECT_THAT(message_of([&] {
                Autotuner(kernel, {{1, 2}});
              }),
              HasSubstr("its last 2 parameters must be Constexprs"));
  EXPECT_THAT(message_of([&] {
                Autotuner(kernel, {{1}, {{1, 2}, {.warps = 2}}});
              }),
              HasSubstr("one Config has 1 constants, and another 2"));
  EXPECT_THAT(message_of([&] { Autotuner(kernel, all_configs({{1}}, {3})); }), HasSubstr("warps is 3"));
  EXPECT_THAT(message_of([&] { Autotuner(kernel, {{1}}).launch(Device::cpu(), 1); }),
              HasSubstr("takes 1 arguments beside those that are tuned, but 0"));
  EXPECT_EQ(message_of([] { Config{1, 2}[2]; }), "config[2] was asked for, but it has 2 constants");
}

TEST(Autotuner, AllConfigsIsEveryCombination) {
  std::vector<std::array<int64_t, 3>> found;
  for (const Config& config : all_configs({{1, 2}, {7}}, {4, 8}))
    found.push_back({config[0], config[1], config.options.warps});
  EXPECT_EQ(found, (decltype(found){{1, 7, 4}, {2, 7, 4}, {1, 7, 8}, {2, 7, 8}}));
}

}  // namespace
}  // namespace tilewright::testing
