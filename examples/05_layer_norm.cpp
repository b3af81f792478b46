// Runs and checks tutorial 5, which is in the header.
#include "05_layer_norm.hpp"

#include "support/command_line.hpp"
#include "support/verify.hpp"

namespace tw = tilewright;

bool example(const examples::CommandLine& arguments) {
  const tw::Device device = arguments.device();
  const size_t rows = 57;
  const size_t columns = 1000;
  std::vector<float> values = examples::normal_numbers(rows * columns, 1);
  const std::vector<float> weight = examples::normal_numbers(columns, 2);
  const std::vector<float> bias = examples::normal_numbers(columns, 3);
  const tw::Tensor in = tw::Tensor::from(values, {rows, columns}, device);
  const tw::Tensor out = tw::Tensor::empty<float>(in.shape(), device);
  tutorial::layer_norm(device, in, tw::Tensor::from(weight, {columns}, device),
                       tw::Tensor::from(bias, {columns}, device), out);

  const tw::Tensor means = tw::Tensor::empty<float>({rows}, device);
  const tw::Tensor variances = tw::Tensor::empty<float>({rows}, device);
  tw::Kernel{"moments", tutorial::moments_kernel}.launch(device, tw::Grid{rows}, in, means, variances, 384);

  std::vector<float> true_means;
  std::vector<float> true_variances;
  for (size_t row = 0; row < rows; ++row) {
    const std::span<float> cells(&values[row * columns], columns);
    double mean = 0;
    double variance = 0;
    for (const double cell : cells) mean += cell / columns;
    for (const double cell : cells) variance += (cell - mean) * (cell - mean) / columns;
    for (size_t n = 0; n < columns; ++n)
      cells[n] = static_cast<float>((cells[n] - mean) / std::sqrt(variance + 1e-5) * weight[n] + bias[n]);
    true_means.push_back(static_cast<float>(mean));
    true_variances.push_back(static_cast<float>(variance));
  }
  return examples::verify("layer norm", out, values, 1e-5) &&
         examples::verify("means", means, true_means, 1e-6) &&
         examples::verify("variances", variances, true_variances, 1e-5);
}

int main(int argc, char** argv) { return examples::run(argc, argv, {"05_layer_norm [--device D]"}, example); }
