// The order of work that a Graph finds, and that results do not show it.
#include "kernels/edges/locality.hpp"

#include "kernels/edges/row_order.hpp"
#include "kernels/tuning/cpu.hpp"
#include "kernels/tuning/gpu.hpp"
#include "tests/support/operators.hpp"

namespace tilewright::testing {
namespace {

using enum DType;

class Locality : public OperatorTest {
 protected:
  static constexpr int kNodes = 9000;
  static constexpr int kCommunity = 150;

  // Node ids[n] lies in community n / kCommunity, which a tenth of its edges leave. One node is a hub, and
  // some have no edges.
  Graph communities(const Doubles& ids, int community = kCommunity, int density = 1) {
    sources_ = nodes(1500, kNodes);
    targets_.assign(sources_.size(), ids[7]);
    for (int n = 0; n < kNodes; ++n) {
      for (int count = n % 50 == 0 ? 0 : (6 + n % 13) * density; count > 0; --count) {
        const bool leaves = random_() % 10 == 0;
        sources_.push_back(ids[leaves ? random_() % kNodes : n - n % community + random_() % community]);
        targets_.push_back(ids[n]);
      }
    }
    return {edge_index(sources_, targets_), kNodes, kNodes};
  }

  Doubles ids(bool are_shuffled) {
    Doubles all(kNodes);
    std::iota(all.begin(), all.end(), 0);
    if (are_shuffled) std::ranges::shuffle(all, random_);
    return all;
  }

  static std::array<detail::Locality, 2> locality_of(const Graph& graph) {
    return find_locality(detail::Call("test", {"edges", graph.edge_index()}, {}), graph.prepared());
  }

  Doubles sources_;
  Doubles targets_;
};
RUN_ON(Locality, "cpu", "gpu");

TEST_P(Locality, CommunitiesComeTogetherWhateverTheirIds) {
  const Doubles shuffled = ids(true);
  std::vector<int> community_of(kNodes);
  for (int n = 0; n < kNodes; ++n) community_of[static_cast<size_t>(shuffled[n])] = n / kCommunity;
  const Graph graph = communities(shuffled);
  const std::array again = locality_of(graph);
  for (size_t side = 0; const detail::Locality& found : locality_of(graph)) {
    ASSERT_TRUE(found.exists && found.order);
    const std::vector order = found.order->to_vector<int64_t>();
    int changes = 0;
    for (int n = 1; n < kNodes; ++n) changes += community_of[order[n]] != community_of[order[n - 1]] ? 1 : 0;
    EXPECT_LT(changes, kNodes / 10);
    EXPECT_EQ(order, again[side++].order->to_vector<int64_t>());
  }
}

TEST_P(Locality, GoodIdsAreKeptAndNoneIsFoundInNoise) {
  for (const detail::Locality& found : locality_of(communities(ids(false))))
    EXPECT_TRUE(found.exists && !found.order);
  for (const detail::Locality& found : locality_of(communities(ids(true), kNodes)))
    EXPECT_FALSE(found.exists);
}

TEST_P(Locality, ResultsStayInTheCallersOrder) {
  // A GPU leaves a graph with few edges as it is.
  const Graph graph = communities(ids(true), kCommunity, device().kind() == DeviceKind::Cuda ? 12 : 1);
  const detail::End& end = graph.prepared().target;
  ASSERT_TRUE(end.is_local() || end.csr->reordered);
  // The CPU takes the order only for rows that no near cache holds.
  const int64_t width = end.is_local() ? 2 : 192;
  ASSERT_TRUE(end.is_local() || kNodes * width * 4 > detail::tuning::cpu::kNearBytes);
  const Tensor x = normal(F32, {kNodes, width});
  const Tensor w = normal(F32, {sources_.size()});
  const Doubles messages = select_rows(doubles_of(x), width, sources_, doubles_of(w));
  set_deterministic(true);  // or narrow rows would take atomics
  EXPECT_TRUE(is_near(ops::gather_scatter(x, graph, {.edge_weight = w, .reduce = ops::Reduce::Mean}),
                      reduce_rows(messages, width, targets_, kNodes, ops::Reduce::Mean)));

  EXPECT_TRUE(is_near(*ops::gather_scatter_backward(x, x, graph, {.edge_weight = w}).x,
                      reduce_rows(select_rows(doubles_of(x), width, targets_, doubles_of(w)), width, sources_,
                                  kNodes, ops::Reduce::Sum)));

  namespace mp = messages;
  const MessageKernel centred{"centred", [](mp::Source<> from, mp::Target<> to, mp::Edge<> weight) {
                                return mp::aggregate(mp::edge_softmax(weight) * (from - to)) * mp::degree();
                              }};
  const Tensor plain = edge_index(sources_, targets_);
  EXPECT_TRUE(is_near(centred(graph, x, x, w), doubles_of(centred(plain, x, x, w)), 10));
  const auto attend = [&](const ops::Edges& edges) {
    return ops::gat_aggregate(x.reshape({kNodes, 2, width / 2}), x.slice(1, 0, 2), x.slice(1, 0, 2), edges)
        .out;
  };
  EXPECT_TRUE(is_near(attend(graph), doubles_of(attend(plain)), 10));
}

using DegreeWindows = Locality;
RUN_ON(DegreeWindows, "interp_gpu", "gpu");

TEST_P(DegreeWindows, HoldTheShortRowsOfTheirPartOfTheOrder) {
  using detail::DegreeOrder;
  constexpr int64_t kWindow = detail::tuning::gpu::kDegreeWindow;
  const Graph graph = communities(ids(false));
  const Doubles order = ids(true);
  detail::End end = graph.prepared().target;
  order_rows(detail::Call("test", {"edges", graph.edge_index()}, {}), end, graph.num_edges(),
             {.exists = true, .order = make(order, I64, {kNodes})});
  const DegreeOrder& found = *end.csr->by_degree;
  const auto field = [&](DegreeOrder::Field which) { return doubles_of(found.table.select(0, which)); };
  const Doubles groups = field(DegreeOrder::kGroup);
  const Doubles sizes = field(DegreeOrder::kSize);
  const Doubles begins = field(DegreeOrder::kBegin);
  const Doubles row_ptr = doubles_of(end.csr->row_ptr);
  ASSERT_EQ(found.long_groups, 1);
  EXPECT_EQ(groups[0], 7);
  for (int n = 0; n < kNodes; ++n) {
    const auto group = static_cast<size_t>(groups[n]);
    ASSERT_EQ(begins[n], row_ptr[group]) << n;
    ASSERT_EQ(sizes[n], row_ptr[group + 1] - row_ptr[group]) << n;
  }
  Doubles short_rows = order;
  std::erase(short_rows, 7);
  for (int64_t first = 0; first < kNodes - 1; first += kWindow) {
    const int64_t last = std::min<int64_t>(first + kWindow, kNodes - 1);
    EXPECT_TRUE(std::is_permutation(short_rows.begin() + first, short_rows.begin() + last,
                                    groups.begin() + 1 + first));
    EXPECT_TRUE(std::is_sorted(sizes.begin() + 1 + first, sizes.begin() + 1 + last, std::greater()));
  }
}

}  // namespace
}  // namespace tilewright::testing
