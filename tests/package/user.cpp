// Runs a kernel of its own and a bundled one.
#include <tilewright/tilewright.hpp>

namespace tw = tilewright;
namespace tl = tilewright::lang;

const tw::Kernel squares{"squares", [](tl::Ptr<float> out) {
                           auto i = tl::arange(0, 4);
                           tl::store(out + i, i * i);
                         }};

int main() {
  const tw::Tensor x = tw::Tensor::empty<float>({2, 2});
  squares.launch(tw::Device::cpu(), 1, x);
  const tw::Tensor y = tw::ops::spmm_atomic(tw::Tensor::from(std::vector<int64_t>{0, 1, 1, 1}, {2, 2}), x);
  return y.to_vector<float>() == std::vector<float>{0, 0, 4, 10} ? 0 : 1;
}
