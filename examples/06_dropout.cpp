// Tutorial 6: random numbers.
#include <tilewright/tilewright.hpp>

#include "support/command_line.hpp"
#include "support/verify.hpp"

namespace tw = tilewright;
namespace tl = tilewright::lang;

// A random number depends on the seed and the offset alone. So the mask needs no memory: a backward pass
// draws it again, with any tile size and on any device.
void dropout(tl::View<const float> in, tl::View<float> out, tl::Scalar<float> rate, tl::Scalar<uint64_t> seed,
             tl::Constexpr<int> BLOCK) {
  auto i = tl::program_id(0) * BLOCK + tl::arange(0, BLOCK);
  // in(i) is in.at(i) with a mask for the tensor's edges.
  tl::store(out(i), tl::where(tl::rand(seed, i) >= rate, tl::load(in(i)) / (1 - rate), 0));
}

bool example(const examples::CommandLine& arguments) {
  const tw::Kernel kernel{"dropout", dropout};
  const int n = 20'000;
  const auto drop = [&](tw::Device device, int seed, int block) {
    tw::Tensor out = tw::Tensor::empty<float>({n}, device);
    kernel.launch(device, tw::Grid{tw::cdiv(n, block)},
                  tw::Tensor::from(std::vector<float>(n, 3), {n}, device), out, 0.25, seed, block);
    return out;
  };

  const tw::Device device = arguments.device();
  const std::vector<float> result = drop(device, 7, 1024).to_vector<float>();
  const int64_t dropped = std::ranges::count(result, 0);
  return examples::announce("a quarter dropped", device, std::abs(dropped - n / 4) < n / 100) &&
         examples::announce("the rest scaled", device, dropped + std::ranges::count(result, 4) == n) &&
         examples::verify("the same mask again", drop(tw::Device::interpreter(), 7, 300), result) &&
         examples::announce("another seed, another mask", device,
                            drop(device, 8, 1024).to_vector<float>() != result);
}

int main(int argc, char** argv) { return examples::run(argc, argv, {"06_dropout [--device D]"}, example); }
