// Tutorial 1: programs, tiles and masks.
#include <tilewright/tilewright.hpp>

#include "support/command_line.hpp"

namespace tw = tilewright;        // host side
namespace tl = tilewright::lang;  // inside kernels

// The lambda runs once, to record what the kernel does. Its parameter types are the kernel's signature.
const tw::Kernel add{"add", [](tl::Ptr<const float> x, tl::Ptr<const float> y, tl::Ptr<float> sum,
                               tl::Scalar<int64_t> n, tl::Constexpr<int> BLOCK) {
                       // Each program of the grid takes BLOCK consecutive elements.
                       auto i = tl::program_id(0) * BLOCK + tl::arange(0, BLOCK);
                       // The last one may reach beyond n. Masked-off lanes touch no memory.
                       auto mask = i < n;
                       tl::store(sum + i, tl::load(x + i, mask) + tl::load(y + i, mask), mask);
                     }};

bool vector_add(const examples::CommandLine& arguments) {
  const tw::Device device = arguments.device();
  const int n = 10'000;
  const tw::Tensor x = tw::Tensor::from(std::vector<float>(n, 1.5F), {n}, device);
  const tw::Tensor y = tw::Tensor::from(std::vector<float>(n, 2.0F), {n}, device);
  const tw::Tensor sum = tw::Tensor::empty<float>({n}, device);

  // The first launch compiles the kernel for this device and this BLOCK. Another n compiles nothing.
  add.launch(device, tw::Grid{tw::cdiv(n, 1024)}, x, y, sum, n, 1024);
  return examples::verify("vector add", sum, std::vector<float>(n, 3.5F));
}

int main(int argc, char** argv) {
  return examples::run(argc, argv, {"01_vector_add [--device D]"}, vector_add);
}
