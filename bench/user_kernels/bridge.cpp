// The part of the C interface that launches these kernels.
#include "bench/guarded.hpp"
#include "registry.hpp"

namespace bench {
namespace {

// bridge.py has the same structure.
struct Request {
  const char* name;
  const tw::Tensor* const* tensors;
  size_t tensor_count;
  const int64_t* integers;
  size_t integer_count;
  std::array<int64_t, 3> grid;
  int warps;
  int stages;

  Arguments arguments() const {
    return {{tensors, tensor_count}, {integers, integer_count}, {warps, stages}};
  }
};

const UserKernel& kernel_for(const Request& request) {
  static const Registry registry = [] {
    Registry all;
    for (const auto add_some : {add_attention<tw::bf16>, add_attention<float>, add_gemms<tw::bf16>,
                                add_gemms<float>, add_rows<tw::bf16>, add_rows<float>})
      add_some(all);
    return all;
  }();
  return registry.at({request.name, request.arguments().tensors.back()->dtype()});
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* tw_bench_user_kernel(const tw::Stream* stream, const Request* request) {
  return guarded([&] {
    kernel_for (*request)(*stream, {request->grid[0], request->grid[1], request->grid[2]},
                          request->arguments());
  });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace bench
