// Your own kernel, as a function on torch tensors and NumPy arrays.
#include <tilewright/python.hpp>

namespace tw = tilewright;
namespace tl = tilewright::lang;

constexpr int kBlock = 1024;

const tw::Kernel kernel{
    "softplus", [](tl::View<const tl::As<float>> x, tl::View<tl::As<float>> out, tl::Scalar<float> beta) {
      auto i = tl::program_id(0) * kBlock + tl::arange(0, kBlock);
      auto z = beta * tl::load(x(i));
      tl::store(out(i), (tl::maximum(z, 0) + tl::log(1 + tl::exp(-tl::abs(z)))) / beta);
    }};

// The stream is torch's current one on the device of `x`, and allocates from torch.
tw::Tensor softplus(const tw::Stream& stream, const tw::Tensor& x, float beta) {
  if (x.rank() != 1) throw tw::Error(tw::ErrorKind::Value, "softplus: x must be a vector");
  tw::Tensor out = tw::Tensor::result(x.dtype(), x.shape(), stream);
  kernel.launch(stream, tw::cdiv(x.numel(), kBlock), x, out, beta);
  return out;
}

NB_MODULE(softplus, module) {  // NOLINT(performance-unnecessary-value-param)
  tw::python::def(module, "softplus", softplus,
                  tw::python::Doc{"log(1 + exp(beta * x)) / beta, of a vector."}, "x", "beta");
}
