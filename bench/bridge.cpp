// The C interface that bridge.py loads.
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tilewright/tilewright.hpp>
#include <vector>

#include "examples/01_vector_add.hpp"
#include "examples/04_softmax.hpp"
#include "examples/05_layer_norm.hpp"
#include "examples/09_matmul.hpp"
#include "features.hpp"
#include "flat_spmm.hpp"
#include "guarded.hpp"

namespace tw = tilewright;
using bench::guarded;

namespace {

tw::DType parse_dtype(std::string_view name) {
  using enum tw::DType;
  for (const tw::DType dtype : {I8, U8, I32, I64, F8E4M3, F16, BF16, F32, F64}) {
    if (tw::to_string(dtype) == name) return dtype;
  }
  throw std::invalid_argument("the benchmark has no element type " + std::string(name));
}

tw::Shape to_shape(const int64_t* values, int rank) { return std::vector<int64_t>(values, values + rank); }

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// `cuda_stream` is ignored on the CPU.
const char* tw_bench_open(const char* device_name, void* cuda_stream, int threads, tw::Stream** stream) {
  return guarded([&] {
    tw::set_num_threads(threads);
    const tw::Device device = tw::Device::parse(device_name);
    const bool is_cuda = device.kind() == tw::DeviceKind::Cuda;
    *stream = new tw::Stream(is_cuda ? tw::Stream::wrap(device, cuda_stream) : tw::Stream(device));
  });
}

const char* tw_bench_wrap(const tw::Stream* stream, void* data, const char* dtype, int rank,
                          const int64_t* shape, const int64_t* strides, tw::Tensor** tensor) {
  return guarded([&] {
    *tensor = new tw::Tensor(tw::Tensor::wrap(data, parse_dtype(dtype), to_shape(shape, rank),
                                              to_shape(strides, rank), stream->device()));
  });
}

const char* tw_bench_copy_to_host(const tw::Tensor* tensor, void* destination) {
  return guarded([&] { tensor->copy_to_host(destination); });
}

const char* tw_bench_release(const tw::Tensor* tensor) {
  return guarded([&] { delete tensor; });
}

// `sizes` receives the numbers of edges, sources and targets.
const char* tw_bench_read_graph(const char* path, bool relabel, tw::Tensor** edge_index, int64_t* sizes) {
  return guarded([&] {
    const tw::EdgeList graph = tw::read_graph(path, {.relabel = relabel});
    sizes[0] = graph.edge_index.size(1);
    sizes[1] = graph.num_sources;
    sizes[2] = graph.num_targets;
    *edge_index = new tw::Tensor(graph.edge_index);
  });
}

const char* tw_bench_spmm_atomic(const tw::Stream* stream, const tw::Tensor* edge_index, const tw::Tensor* x,
                                 const tw::Tensor* out) {
  return guarded([&] { tw::ops::spmm_atomic(*edge_index, *x, {.out = *out, .stream = *stream}); });
}

// `weights` may be null.
const char* tw_bench_spmm_on_graph(const tw::Stream* stream, const tw::Graph* graph,
                                   const tw::Tensor* weights, const tw::Tensor* x, const tw::Tensor* out) {
  return guarded([&] {
    const auto edge_weight = weights != nullptr ? std::optional(*weights) : std::nullopt;
    tw::ops::spmm_atomic(*graph, *x, {.edge_weight = edge_weight, .out = *out, .stream = *stream});
  });
}

const char* tw_bench_flat_spmm(const tw::Stream* stream, const tw::Tensor* edge_index, const tw::Tensor* x,
                               const tw::Tensor* out, int xblock, int warps) {
  return guarded([&] { bench::launch_flat_spmm(*stream, *edge_index, *x, *out, xblock, warps); });
}

const char* tw_bench_index_add(const tw::Stream* stream, const tw::Tensor* input, int dim,
                               const tw::Tensor* index, const tw::Tensor* source, const tw::Tensor* out) {
  return guarded([&] { tw::ops::index_add(*input, dim, *index, *source, {.out = *out, .stream = *stream}); });
}

const char* tw_bench_index_add_in_place(const tw::Stream* stream, const tw::Tensor* index,
                                        const tw::Tensor* source, const tw::Tensor* out) {
  return guarded([&] { tw::ops::index_add_(*out, 0, *index, *source, {.stream = *stream}); });
}

const char* tw_bench_add(const tw::Stream* stream, const tw::Tensor* x, const tw::Tensor* y,
                         const tw::Tensor* out) {
  return guarded([&] { tutorial::add(*stream, *x, *y, *out); });
}

const char* tw_bench_softmax(const tw::Stream* stream, const tw::Tensor* x, const tw::Tensor* out) {
  return guarded([&] { tutorial::softmax(*stream, *x, *out); });
}

const char* tw_bench_layer_norm(const tw::Stream* stream, const tw::Tensor* x, const tw::Tensor* weight,
                                const tw::Tensor* bias, const tw::Tensor* out) {
  return guarded([&] { tutorial::layer_norm(*stream, *x, *weight, *bias, *out); });
}

const char* tw_bench_group_norm(const tw::Stream* stream, const tw::Tensor* x, int groups,
                                const tw::Tensor* weight, const tw::Tensor* bias, const tw::Tensor* out) {
  return guarded([&] {
    tw::ops::group_norm(*x, groups, {.weight = *weight, .bias = *bias, .out = *out, .stream = *stream});
  });
}

const char* tw_bench_matmul(const tw::Stream* stream, const tw::Tensor* a, const tw::Tensor* b,
                            const tw::Tensor* out) {
  return guarded([&] { tutorial::matmul<tw::bf16>(*stream, *a, *b, *out); });
}

const char* tw_bench_segment_matmul(const tw::Stream* stream, const tw::Tensor* inputs, const tw::Tensor* ptr,
                                    const tw::Tensor* other, const tw::Tensor* out) {
  return guarded([&] { tw::ops::segment_matmul(*inputs, *ptr, *other, {.out = *out, .stream = *stream}); });
}

const char* tw_bench_feature(const tw::Stream* stream, const char* name, const tw::Tensor* x,
                             const tw::Tensor* out) {
  return guarded([&] { bench::launch_feature(name, *stream, *x, *out); });
}

const char* tw_bench_cumsum(const tw::Stream* stream, const tw::Tensor* x, const tw::Tensor* out) {
  return guarded([&] { tw::ops::cumsum(*x, {.out = *out, .stream = *stream}); });
}

// `order` receives the indices. A `limit` of 0 stands for none.
const char* tw_bench_sort(const tw::Stream* stream, const tw::Tensor* keys, int limit,
                          const tw::Tensor* order) {
  // A captured graph cannot hand over the tensor that the operator allocates, so its copy is timed too.
  static const tw::Kernel copy{"copy", [](tw::lang::View<const int64_t> from, tw::lang::View<int64_t> to) {
                                 auto i = tw::lang::program_id(0) * 1024 + tw::lang::arange(0, 1024);
                                 tw::lang::store(to(i), tw::lang::load(from(i)));
                               }};
  return guarded([&] {
    const auto key_limit = limit > 0 ? std::optional<int64_t>(limit) : std::nullopt;
    const tw::ops::Sorted sorted = tw::ops::sort(*keys, {.key_limit = key_limit, .stream = *stream});
    copy.launch(*stream, tw::cdiv(keys->numel(), 1024), sorted.indices, *order);
  });
}

}  // extern "C"
#pragma GCC visibility pop
