// Tutorial 2: loops, variables, reductions and views.
#include <tilewright/tilewright.hpp>

#include "support/command_line.hpp"
#include "support/verify.hpp"

namespace tw = tilewright;
namespace tl = tilewright::lang;

// A View brings its sizes and strides along, so this serves any row length and a transposed matrix too.
const tw::Kernel row_sums{"row_sums",
                          [](tl::View<const float> in, tl::Ptr<float> out, tl::Constexpr<int> BLOCK) {
                            auto row = tl::program_id(0);
                            // Tiles cannot be assigned. What a loop changes is a Var.
                            tl::Var total = tl::zeros<float>(BLOCK);
                            for (auto start : tl::range(0, in.size(1), BLOCK)) {
                              auto column = start + tl::arange(0, BLOCK);
                              total += tl::load(in.at(row, column), column < in.size(1), 0.0F);
                            }
                            tl::store(out + row, tl::sum(total, 0));
                          }};

bool sum_rows(const examples::CommandLine& arguments) {
  const tw::Device device = arguments.device();
  const tw::Tensor matrix = tw::Tensor::from(std::vector<float>(70'000, 1.0F), {70, 1000}, device);
  const tw::Tensor by_row = tw::Tensor::empty<float>({70}, device);
  const tw::Tensor by_column = tw::Tensor::empty<float>({1000}, device);

  row_sums.launch(device, tw::Grid{70}, matrix, by_row, 512);
  // A tile's extent need not be a power of two.
  row_sums.with({.warps = 1}).launch(device, tw::Grid{1000}, matrix.transpose(0, 1), by_column, 70);
  return examples::verify("row sums", by_row, std::vector<float>(70, 1000)) &&
         examples::verify("column sums", by_column, std::vector<float>(1000, 70));
}

int main(int argc, char** argv) { return examples::run(argc, argv, {"02_row_sums [--device D]"}, sum_rows); }
