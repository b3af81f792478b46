// tw::ops::index_add, out of place, on shapes from 16 KB to 2.6 GB. The inputs follow a formula, so the check
// needs no copy of them.
#include <limits>
#include <numeric>

#include "support/command_line.hpp"
#include "support/measure.hpp"
#include "support/memory.hpp"
#include "support/random.hpp"

namespace tw = tilewright;
namespace tl = tilewright::lang;

namespace {

const std::vector<tw::Shape> kShapes{{64, 64},       {256, 256},    {1024, 1024},    {4096, 4096},
                                     {1024, 65536},  {268435456},   {10000, 1},      {10000, 256},
                                     {10000, 65536}, {100, 1, 100}, {100, 256, 100}, {100, 65536, 100}};

// A prime, so that no two nearby slices are alike.
constexpr int64_t kPeriod = 4093;
// Element n of the input is pattern(n), and of the source kPeriod * pattern(n). Each sum is then exact in
// f32, and tells both of its terms. The formula serves for tiles and for numbers.
auto pattern(const auto& n) { return n % kPeriod + 1; }

constexpr int kBlock = 1024;

void fill(const tw::Tensor& tensor, int64_t scale) {
  static const tw::Kernel kernel{
      "fill", [](tl::Ptr<float> out, tl::Scalar<int64_t> count, tl::Scalar<int64_t> factor) {
        auto n = tl::program_id(0) * kBlock + tl::arange(0, kBlock);
        tl::store(out + n, factor * pattern(n), n < count);
      }};
  kernel.launch(tensor.device(), tw::Grid{tw::cdiv(tensor.numel(), kBlock)}, tensor, tensor.numel(), scale);
}

struct Problem {
  explicit Problem(const tw::Shape& input_shape)
      : shape(input_shape), dim(shape.size() == 1 ? 0 : 1), source_shape(shape) {
    source_shape[dim] = std::max<int64_t>(shape[dim] / 2, 1);
  }

  int64_t slices() const { return shape[dim]; }
  int64_t entries() const { return source_shape[dim]; }
  // The input, the result, the source and the index: what a call must move.
  double bytes() const {
    return static_cast<double>((2 * shape.product() + source_shape.product()) * 4 + entries() * 8);
  }

  tw::Shape shape;
  int dim;
  tw::Shape source_shape;
};

// Slice t gets entry entry_of[t] of the source, if there is such an entry.
tw::Tensor make_index(const Problem& problem, const std::vector<int32_t>& entry_of, tw::Device device) {
  std::vector<int64_t> index(problem.entries());
  for (int64_t slice = 0; slice < problem.slices(); ++slice) {
    if (entry_of[slice] < problem.entries()) index[entry_of[slice]] = slice;
  }
  return tw::Tensor::from(index, {problem.entries()}, device);
}

bool check(const Problem& problem, const std::vector<int32_t>& entry_of, const tw::Tensor& out) {
  constexpr int64_t kPiece = 1 << 20;  // elements on the host at a time
  const int64_t inner = out.stride(problem.dim);
  const tw::Tensor flat = out.reshape({out.numel()});
  for (int64_t n = 0; n < flat.size(0);) {
    for (const double value : flat.slice(0, n, std::min(n + kPiece, flat.size(0))).to_vector<float>()) {
      const int64_t outer = n / inner / problem.slices();
      const int64_t entry = entry_of[n / inner % problem.slices()];
      const int64_t in_source = (outer * problem.entries() + entry) * inner + n % inner;
      const int64_t added = entry < problem.entries() ? kPeriod * pattern(in_source) : 0;
      if (value != static_cast<double>(pattern(n++) + added)) return false;
    }
  }
  return true;
}

struct Tensors {
  tw::Tensor input;
  tw::Tensor source;
  tw::Tensor out;
};

// Nothing, if there is no room for them and for the index.
std::optional<Tensors> allocate(const Problem& problem, tw::Device device) {
  const double workspace = 8 * static_cast<double>(problem.slices());  // to make the index and to check
  const bool on_host = device.kind() != tw::DeviceKind::Cuda;
  if (!examples::fits_in_memory(workspace + (on_host ? problem.bytes() : 0))) return {};
  try {
    const tw::Tensor room_for_index = tw::Tensor::empty<int64_t>({problem.entries()}, device);
    return Tensors{tw::Tensor::empty<float>(problem.shape, device),
                   tw::Tensor::empty<float>(problem.source_shape, device),
                   tw::Tensor::empty<float>(problem.shape, device)};
  } catch (const tw::Error& error) {
    if (error.kind() != tw::ErrorKind::System) throw;
    return {};
  }
}

bool check_and_time(const Problem& problem, const Tensors& tensors) {
  const tw::Device device = tensors.out.device();
  std::vector<int32_t> entry_of(problem.slices());
  std::iota(entry_of.begin(), entry_of.end(), 0);
  std::ranges::shuffle(entry_of, examples::Random(1));
  const tw::Tensor index = make_index(problem, entry_of, device);
  fill(tensors.input, 1);
  fill(tensors.source, kPeriod);

  const auto call = [&] {
    return tw::ops::index_add(tensors.input, problem.dim, index, tensors.source, {.out = tensors.out});
  };
  const bool right = check(problem, entry_of, call());
  const double seconds = examples::seconds_per_call(device, call);
  std::printf("%12.4f %8.1f  %s\n", seconds * 1e3, problem.bytes() / seconds / 1e9,
              right ? "right" : "WRONG");
  return right;
}

bool index_add(const examples::CommandLine& arguments) {
  const int64_t most = arguments.positive("--max-elements", std::numeric_limits<int64_t>::max());
  const tw::Device device = arguments.device();
  examples::print_device(device);
  std::printf("\n%-18s %3s %12s %8s  %s\n", "shape of f32", "dim", "ms", "GB/s", "check");
  bool right = true;
  for (const tw::Shape& shape : kShapes) {
    const Problem problem(shape);
    std::printf("%-18s %3d ", to_string(shape).c_str(), problem.dim);
    std::fflush(stdout);
    if (shape.product() > most) {
      std::printf("  skipped: more than %ld elements\n", most);
    } else if (const std::optional<Tensors> tensors = allocate(problem, device)) {
      right &= check_and_time(problem, *tensors);
    } else {
      std::printf("  skipped: %.1f GB do not fit in memory\n", problem.bytes() / 1e9);
    }
  }
  return right;
}

}  // namespace

int main(int argc, char** argv) {
  const examples::Syntax syntax{.usage = "index_add [--max-elements N] [--device D]",
                                .options = {"--max-elements"}};
  return examples::run(argc, argv, syntax, index_add);
}
