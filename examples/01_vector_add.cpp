// Runs and checks tutorial 1, which is in the header.
#include "01_vector_add.hpp"

#include "support/command_line.hpp"
#include "support/verify.hpp"

namespace tw = tilewright;

bool example(const examples::CommandLine& arguments) {
  const tw::Device device = arguments.device();
  const int n = 10'000;
  const tw::Tensor x = tw::Tensor::from(std::vector<float>(n, 1.5F), {n}, device);
  const tw::Tensor y = tw::Tensor::from(std::vector<float>(n, 2.0F), {n}, device);
  const tw::Tensor sum = tw::Tensor::empty<float>({n}, device);
  tutorial::add(device, x, y, sum);
  return examples::verify("vector add", sum, std::vector<float>(n, 3.5F));
}

int main(int argc, char** argv) { return examples::run(argc, argv, {"01_vector_add [--device D]"}, example); }
