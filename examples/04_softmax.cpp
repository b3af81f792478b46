// Runs and checks tutorial 4, which is in the header.
#include "04_softmax.hpp"

#include "support/command_line.hpp"
#include "support/verify.hpp"

namespace tw = tilewright;

bool example(const examples::CommandLine& arguments) {
  const tw::Device device = arguments.device();
  const size_t rows = 123;
  const size_t columns = 781;
  std::vector<float> values = examples::normal_numbers(rows * columns, 1);
  for (float& value : values) value += 200;  // too large for a plain exp
  const tw::Tensor out = tw::Tensor::empty<float>({rows, columns}, device);
  tutorial::softmax(device, tw::Tensor::from(values, out.shape(), device), out);

  for (size_t row = 0; row < rows; ++row) {
    const std::span<float> cells(&values[row * columns], columns);
    double total = 0;
    for (const double cell : cells) total += std::exp(cell);
    for (float& cell : cells) cell = static_cast<float>(std::exp(double{cell}) / total);
  }
  return examples::verify("softmax", out, values, 1e-7);
}

int main(int argc, char** argv) { return examples::run(argc, argv, {"04_softmax [--device D]"}, example); }
