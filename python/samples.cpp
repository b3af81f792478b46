// The CPU kernels that the wheel carries: those that build a Graph. They are most of what a model's first
// step launches, and depend on no width.
#include <tilewright/precompile.hpp>
#include <tilewright/tilewright.hpp>

namespace tilewright {
namespace {

// Cliques of four, under ids that hide them.
template <class Index>
Tensor cliques(int64_t nodes, Device device) {
  constexpr int64_t kScramblingStride = 2'654'435'761;  // a prime
  std::vector<Index> ends;
  for (const bool is_source : {true, false}) {
    for (int64_t node = 0; node < nodes; ++node) {
      for (const int64_t mate : {node ^ 1, node ^ 2, node ^ 3})
        ends.push_back(static_cast<Index>((is_source ? mate : node) * kScramblingStride % nodes));
    }
  }
  return Tensor::from(ends, {2, 3 * nodes}, device);
}

void build_graphs(Device device) {
  const auto build = [](const Tensor& edges, int64_t nodes) { return Graph(edges, nodes, nodes); };
  // The largest is searched for locality.
  for (const int64_t nodes : {8, 2048, 8192}) build(cliques<int64_t>(nodes, device), nodes);
  build(cliques<int32_t>(8, device), 8);
  build(Tensor::zeros<int64_t>({8, 2}, device).transpose(0, 1), 8);
  ops::cumsum(Tensor::zeros<int32_t>({1 << 13}, device));  // as a sort of many edges does
}

const bool is_added = (detail::add_samples(detail::Coverage::Exact, build_graphs), true);

}  // namespace
}  // namespace tilewright
