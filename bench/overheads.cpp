// What a call costs apart from its kernel: launching, compiling, and compiling again for a new size.
#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <random>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <tilewright/tilewright.hpp>
#include <vector>

#include "bare_launch.hpp"
#include "flat_spmm.hpp"

namespace tw = tilewright;
namespace tl = tilewright::lang;

namespace {

constexpr int kTinySize = 64;
constexpr int kBatches = 201;
// Well below the depth of the driver's queue, so that no launch waits for the GPU.
constexpr int kLaunchesPerBatch = 200;
constexpr int kRandomSizes = 200;
constexpr uint64_t kSeed = 1;

const tw::Kernel tiny_copy{"tiny_copy",
                           [](tl::Ptr<const float> in, tl::Ptr<float> out, tl::Scalar<int64_t> count) {
                             auto i = tl::arange(0, kTinySize);
                             tl::store(out + i, tl::load(in + i, i < count), i < count);
                           }};

// While it lives, every kernel is compiled from nothing.
class EmptyCache {
 public:
  EmptyCache() : path_((std::filesystem::temp_directory_path() / "tilewright-overheads-XXXXXX").string()) {
    if (mkdtemp(path_.data()) == nullptr) throw std::system_error(errno, std::generic_category(), path_);
    setenv("TILEWRIGHT_CACHE_DIR", path_.c_str(), 1);
    setenv("CUDA_CACHE_DISABLE", "1", 1);  // NVRTC keeps a cache of its own
  }
  EmptyCache(const EmptyCache&) = delete;
  EmptyCache& operator=(const EmptyCache&) = delete;
  ~EmptyCache() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

 private:
  std::string path_;
};

template <class Body>
double seconds(const Body& body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

bool is_cuda(const tw::Stream& stream) { return stream.device().kind() == tw::DeviceKind::Cuda; }

void print_row(const char* what, double value, const char* unit) {
  std::printf("| %s | %.3g %s | | |\n", what, value, unit);
  std::fflush(stdout);
}

void print_row(const char* what, double value, const char* unit, double limit) {
  std::printf("| %s | %.3g %s | at most %g %s | %s |\n", what, value, unit, limit, unit,
              value <= limit ? "met" : "missed");
  std::fflush(stdout);
}

// Must run before any other launch, or the first kernel is not the first.
void report_compile_times(const tw::Stream& stream) {
  const auto edge_index = tw::Tensor::from(std::vector<int64_t>{0, 1, 1, 0}, {2, 2}, stream);
  const auto first_launch = [&](int features) {
    const auto x = tw::Tensor::zeros<float>({2, features}, stream);
    const auto out = tw::Tensor::zeros<float>({2, features}, stream);
    stream.synchronize();
    const int64_t before = tw::compile_stats().compiled;
    const double time = seconds([&] {
      bench::launch_flat_spmm(stream, edge_index, x, out, 4096);
      stream.synchronize();
    });
    if (tw::compile_stats().compiled == before) throw std::runtime_error("a new kernel compiled nothing");
    return time;
  };

  print_row("Compile the first kernel", first_launch(32), "s");
  // Meanwhile the CPU gets its precompiled header.
  for (const int features : {8, 24, 40, 56}) first_launch(features);
  std::vector<double> times;
  for (const int features : {16, 48, 64, 100, 128}) times.push_back(first_launch(features));
  print_row("Compile a new kernel", median(times), "s", is_cuda(stream) ? 0.3 : 0.7);
}

// Host microseconds a launch, over one batch. Draining the queue is not counted.
template <class Launch>
double time_batch(const tw::Stream& stream, const Launch& launch) {
  const double time = seconds([&] {
    for (int i = 0; i < kLaunchesPerBatch; ++i) launch();
  });
  stream.synchronize();
  return time * 1e6 / kLaunchesPerBatch;
}

void report_launch_times(const tw::Stream& stream) {
  const auto in = tw::Tensor::zeros<float>({kTinySize}, stream);
  const auto out = tw::Tensor::zeros<float>({kTinySize}, stream);
  const auto launch = [&] { tiny_copy.launch(stream, tw::Grid{1}, in, out, kTinySize); };
  launch();

  std::vector<double> ours;
  if (!is_cuda(stream)) {
    for (int batch = 0; batch < kBatches; ++batch) ours.push_back(time_batch(stream, launch));
    print_row("Tiny warm launch", median(ours), "µs", 2);
    return;
  }
  const bench::BareLaunch bare_launch(stream.device().index(), stream.handle());
  std::vector<double> bare;
  for (int batch = 0; batch < kBatches; ++batch) {
    ours.push_back(time_batch(stream, launch));
    bare.push_back(time_batch(stream, [&] { bare_launch(in.data(), out.data(), kTinySize); }));
  }
  print_row("Tiny warm launch", median(ours), "µs");
  print_row("Bare `cuLaunchKernel`", median(bare), "µs");
  print_row("Tiny warm launch, beyond the bare one", median(ours) - median(bare), "µs", 0.5);
}

// The GPU has little to do, so that it never holds the host up.
void report_grouped_matmul(const tw::Stream& stream) {
  constexpr int kGroups = 128;
  std::vector<tw::Tensor> inputs;
  std::vector<tw::Tensor> others;
  for (int group = 0; group < kGroups; ++group) {
    inputs.push_back(tw::Tensor::zeros<tw::bf16>({1 + group, 64}, stream));
    others.push_back(tw::Tensor::zeros<tw::bf16>({64, 64}, stream));
  }
  std::vector<double> times(kBatches / 4);
  for (double& time : times)
    time = time_batch(stream, [&] { tw::ops::grouped_matmul(inputs, others, {.stream = stream}); });
  print_row("Host time of `grouped_matmul` with 128 groups", median(times), "µs", 15);
}

// `call(matrix, indices)` runs an operator. The indices have shape [index_rows, batch], and name rows of the
// matrix.
template <class Call>
void report_new_kernels(const char* what, const tw::Stream& stream, int index_rows, const Call& call) {
  std::mt19937_64 random(kSeed);
  const auto draw = [&](int64_t low, int64_t high) {
    return std::uniform_int_distribution<int64_t>(low, high)(random);
  };
  const auto call_at_random_size = [&] {
    const int64_t rows = draw(1, 5'000);
    const int64_t batch = draw(1, 50'000);
    std::vector<int64_t> indices(index_rows * batch);
    std::ranges::generate(indices, [&] { return draw(0, rows - 1); });
    call(tw::Tensor::zeros<float>({rows, 32}, stream),
         tw::Tensor::from(indices, {index_rows, batch}, stream));
    stream.synchronize();
  };

  call_at_random_size();
  const int64_t before = tw::compile_stats().compiled;
  for (int i = 0; i < kRandomSizes; ++i) call_at_random_size();
  const std::string label = "Compiled for " + std::to_string(kRandomSizes) + " random batch sizes of " + what;
  print_row(label.c_str(), static_cast<double>(tw::compile_stats().compiled - before), "kernels", 0);
}

void report_recompiles(const tw::Stream& stream) {
  report_new_kernels("`spmm_atomic`", stream, 2, [&](const tw::Tensor& x, const tw::Tensor& edge_index) {
    tw::ops::spmm_atomic(edge_index, x, {.stream = stream});
  });
  report_new_kernels("`index_add`", stream, 1, [&](const tw::Tensor& input, const tw::Tensor& index) {
    const auto source = tw::Tensor::zeros<float>({index.size(1), input.size(1)}, stream);
    tw::ops::index_add(input, 0, index.select(0, 0), source, {.stream = stream});
  });
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 1 && (argc != 3 || std::string_view(argv[1]) != "--device")) {
    std::fputs("usage: tilewright_overheads [--device cpu|cuda|cuda:N]\n", stderr);
    return 2;
  }
  const EmptyCache cache;
  const tw::Device device = argc == 3 ? tw::Device::parse(argv[2]) : tw::Device::best();
  const tw::Stream stream = tw::Stream::create(device);

  std::printf("| On %s | Measured | Target | |\n|---|--:|---|---|\n", device.description().c_str());
  report_compile_times(stream);
  report_launch_times(stream);
  if (is_cuda(stream)) report_grouped_matmul(stream);
  report_recompiles(stream);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "tilewright_overheads: %s\n", error.what());
  return 1;
}
