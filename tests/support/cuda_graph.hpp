// A CUDA graph on a real GPU, captured and replayed as a user's program would.
#pragma once

#include "backends/cuda/driver.hpp"
#include "tests/support/devices.hpp"

namespace tilewright::testing {

class CudaGraph {
 public:
  CudaGraph(Stream stream, const std::function<void()>& work) : stream_(std::move(stream)) {
    Handle context = nullptr;
    call("cuDevicePrimaryCtxRetain", &context, stream_.device().index());
    call("cuCtxSetCurrent", context);
    Handle graph = nullptr;
    call("cuStreamBeginCapture_v2", stream_.handle(), 0);
    work();
    call("cuStreamEndCapture", stream_.handle(), &graph);
    call("cuGraphInstantiateWithFlags", &executable_, graph, uint64_t{0});
    call("cuGraphDestroy", graph);
  }
  CudaGraph(const CudaGraph&) = delete;
  CudaGraph& operator=(const CudaGraph&) = delete;
  ~CudaGraph() { call("cuGraphExecDestroy", executable_); }

  void replay(int times = 1) const {
    for (int n = 0; n < times; ++n) call("cuGraphLaunch", executable_, stream_.handle());
  }

 private:
  using Handle = detail::cuda::Handle;

  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    int (*const function)(Arguments...) = detail::cuda::driver().library[name];
    EXPECT_EQ(function(arguments...), 0) << name;
  }

  Stream stream_;
  Handle executable_ = nullptr;
};

}  // namespace tilewright::testing
