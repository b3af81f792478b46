// The part of the C interface for operators that allocate their results.
#include <map>
#include <tilewright/tilewright.hpp>

#include "guarded.hpp"
#include "messages.hpp"
#include "plain_walk.hpp"

namespace tw = tilewright;
namespace ops = tilewright::ops;
using bench::guarded;

namespace {

using Tensors = std::vector<tw::Tensor>;

// Asks Python for memory, or gives it back.
using Take = void* (*)(size_t bytes);
using Give = void (*)(void* data);

// Without callbacks it passes the library's own memory on.
class Meter final : public tw::Allocator {
 public:
  Meter(Take take, Give give) : take_(take), give_(give) {}

  void* allocate(size_t bytes, const tw::Stream& stream) override {
    peak_ = std::max(peak_, in_use_ += bytes);
    if (take_ != nullptr) return take_(bytes);
    const tw::Tensor block = tw::Tensor::empty<uint8_t>({bytes}, stream.with_allocator(nullptr));
    return blocks_.emplace(block.data(), block).first->first;
  }

  void deallocate(void* data, size_t bytes, const tw::Stream& /*stream*/) noexcept override {
    in_use_ -= bytes;
    if (give_ != nullptr) give_(data);
    blocks_.erase(data);
  }

  // The most that `work` holds at a time.
  template <class Work>
  size_t measure(const Work& work) {
    const size_t before = peak_ = in_use_;
    work();
    return peak_ - before;
  }

 private:
  Take take_;
  Give give_;
  size_t in_use_ = 0;
  size_t peak_ = 0;
  std::map<void*, tw::Tensor> blocks_;
};

// The last of the `inputs` of a training step is the gradient of its result.
struct Request {
  Tensors inputs;
  const tw::Graph* graph;
  std::string option;
  const double* numbers;
  tw::Stream stream;

  int64_t integer(int n) const { return static_cast<int64_t>(numbers[n]); }
  ops::Reduce reduce() const { return ops::parse_reduce(option); }
};

Tensors train_gather_scatter(const Request& r) {
  const tw::Tensor out =
      ops::gather_scatter(r.inputs[0], *r.graph, {.reduce = r.reduce(), .stream = r.stream});
  return {out, *ops::gather_scatter_backward(r.inputs[1], r.inputs[0], *r.graph,
                                             {.reduce = r.reduce(), .result = out, .stream = r.stream})
                    .x};
}

Tensors gat(const Request& r) {
  const Tensors& in = r.inputs;
  const ops::GatResult result = ops::gat_aggregate(in[0], in[1], in[2], *r.graph,
                                                   {.stream = r.stream, .needs_backward = in.size() > 3});
  if (in.size() == 3) return {result.out};
  const ops::GatGradients to =
      ops::gat_aggregate_backward(in[3], result, in[0], in[1], in[2], *r.graph, {.stream = r.stream});
  return {result.out, to.x, to.alpha_src, to.alpha_dst};
}

Tensors run(std::string_view name, const Request& r) {
  const Tensors& in = r.inputs;
  if (name == "gather_scatter") return train_gather_scatter(r);
  if (name == "graph") {
    const tw::Graph built(in[0], r.integer(0), r.integer(1), {.stream = r.stream});
    return {};
  }
  if (name == "gat") return gat(r);
  if (name == "scatter")
    return {ops::scatter(in[0], in[1], {.dim_size = r.integer(0), .reduce = r.reduce(), .stream = r.stream})};
  if (name == "segment_reduce")
    return {ops::segment_reduce(in[0], in[1], {.reduce = r.reduce(), .stream = r.stream})};
  if (name == "edge_softmax")
    return {ops::edge_softmax(in[0], in[1], {.num_nodes = r.integer(0), .stream = r.stream})};
  if (name == "sampled_op")
    return {ops::sampled_op(in[0], in[1],
                            {.left_index = in[2],
                             .right_index = in[3],
                             .op = ops::parse_arithmetic(r.option),
                             .stream = r.stream})};
  if (name == "random_walk")
    return {
        ops::random_walk(in[0], in[1], in[2], r.integer(0),
                         {.p = r.numbers[1], .q = r.numbers[2], .col_is_sorted = true, .stream = r.stream})};
  if (name == "plain_walk")
    return {bench::plain_walk(in[0].data<int64_t>(), in[1].data<int64_t>(), in[2], r.integer(0), r.numbers[1],
                              r.numbers[2])};
  return bench::run_message(std::string(name), r.option, *r.graph, in,
                            {.allow_tf32 = r.numbers[0] != 0, .stream = r.stream});
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* tw_bench_meter(const tw::Stream* stream, Take take, Give give, tw::Stream** metered) {
  return guarded(
      [&] { *metered = new tw::Stream(stream->with_allocator(std::make_shared<Meter>(take, give))); });
}

const char* tw_bench_graph(const tw::Stream* stream, const tw::Tensor* edge_index, int64_t sources,
                           int64_t targets, tw::Graph** graph) {
  return guarded([&] { *graph = new tw::Graph(*edge_index, sources, targets, {.stream = *stream}); });
}

const char* tw_bench_release_graph(const tw::Graph* graph) {
  return guarded([&] { delete graph; });
}

// `inputs` ends with null. The results are contiguous: each gives a handle and an address.
const char* tw_bench_operator(const tw::Stream* metered, const char* name, const tw::Tensor* const* inputs,
                              const tw::Graph* graph, const char* option, const double* numbers,
                              void** results, size_t* peak_bytes) {
  return guarded([&] {
    Request request{{}, graph, option, numbers, *metered};
    while (*inputs != nullptr) request.inputs.push_back(**inputs++);
    *peak_bytes = static_cast<Meter&>(*metered->allocator()).measure([&] {
      for (const tw::Tensor& result : run(name, request)) {
        *results++ = new tw::Tensor(result);
        *results++ = result.data();
      }
    });
  });
}

}  // extern "C"
#pragma GCC visibility pop
