// Tutorial 3: relaxed atomics, and checks. Run it with TILEWRIGHT_DUMP=DIR to see what the compiler makes of
// it.
#include <tilewright/tilewright.hpp>

#include "support/command_line.hpp"
#include "support/verify.hpp"

namespace tw = tilewright;
namespace tl = tilewright::lang;

// C[target] += B[source] for every edge, written one element at a time. The compiler finds the rows in the
// flat index, loads each edge's ends once, and adds up consecutive edges of one target before it touches
// memory. tl::relaxed, with the old values unused, is what allows that.
const tw::Kernel spmm{
    "spmm", [](tl::Ptr<const int64_t> edge_index, tl::View<const float> B, tl::Ptr<float> C,
               tl::Scalar<int64_t> num_edges, tl::Constexpr<int> feature_size, tl::Constexpr<int> XBLOCK) {
      auto x = tl::program_id(0) * XBLOCK + tl::arange(0, XBLOCK);
      auto edge = x / feature_size;
      auto f = x % feature_size;
      auto mask = edge < num_edges;
      auto source = tl::load(edge_index + edge, mask);
      auto target = tl::load(edge_index + num_edges + edge, mask);

      // A check reports and carries on, so the mask must still keep bad lanes away from memory.
      auto valid = source >= 0 && source < B.size(0) && target >= 0 && target < B.size(0);
      tl::check(valid, "edge {} goes from {} to {}, but there are {} nodes", edge, source, target, B.size(0));
      tl::atomic_add(C + target * feature_size + f, tl::load(B.at(source, f), mask && valid), mask && valid,
                     tl::relaxed);
    }};

bool aggregate(const examples::CommandLine& arguments) {
  const tw::Device device = arguments.device();
  const tw::Tensor b = tw::Tensor::from(std::vector<float>{1, 2, 3, 4, 5, 6}, {3, 2}, device);
  const auto run = [&](const std::vector<int64_t>& ends) {
    tw::Tensor c = tw::Tensor::zeros<float>({3, 2}, device);
    spmm.launch(device, tw::Grid{tw::cdiv(3 * 2, 1024)}, tw::Tensor::from(ends, {2, 3}, device), b, c, 3, 2,
                1024);
    device.synchronize();  // a GPU reports a failed check here
    return c;
  };

  try {
    run({0, 1, 2, 1, 7, 1});
    return false;
  } catch (const tw::Error& error) {
    if (error.kind() != tw::ErrorKind::Index) throw;
    std::printf("a bad edge gives: %s\n", error.what());
  }
  return examples::verify("spmm", run({0, 1, 2, 1, 2, 1}), std::vector<float>{0, 0, 6, 8, 3, 4});
}

int main(int argc, char** argv) {
  return examples::run(argc, argv, {"03_atomic_spmm [--device D]"}, aggregate);
}
