#include "kernels/matmul/segments.hpp"
#include "kernels/matmul/tiles.hpp"
#include "kernels/support/copy.hpp"
#include "kernels/support/search.hpp"
#include "tilewright/ops/matmul.hpp"

namespace tilewright {
namespace detail {
namespace {

using Tensors = std::vector<Tensor>;

template <class T>
void multiply(const Tiles& tiles, tl::IndexList first_programs, tl::TensorList<const T> inputs,
              tl::TensorList<const T> others,
              std::optional<tl::TensorList<const tl::As<Accumulator<T>>>> biases, tl::TensorList<T> outputs) {
  auto group = find_last(first_programs.size(0), tiles.PROBES, [&](const auto& place, const auto& present) {
    return tl::load(first_programs.at(place), present) <= tl::program_id(0);
  });
  const Matrix<T> out = Matrix<T>::of(outputs[group]);
  auto own = tl::cast<uint32_t>(tl::program_id(0) - tl::load(first_programs.at(group)));
  auto blocks = tl::cast<uint32_t>(tl::cdiv(out.columns, tiles.COLUMNS));
  const auto offsets = [&](const auto& column) {
    return biases ? tl::load((*biases)[group](column)) : tl::zeros<Accumulator<T>>(tiles.COLUMNS);
  };
  tiles.multiply(Matrix<const T>::of(inputs[group]), Matrix<const T>::of(others[group]), offsets, out,
                 tl::cast<int64_t>(own / blocks) * tiles.run,
                 tl::cast<int64_t>(own % blocks) * tiles.COLUMNS);
}

// Contiguous matrices in one allocation, each aligned for the widest access.
Tensors empty_products(const Call& call, const Tensors& left, const Tensors& right) {
  const DType type = left[0].dtype();
  const auto room = [&](size_t n) {
    return cdiv(Shape{left[n].shape()[0], right[n].shape()[1]}.product(), 8) * 8;
  };
  int64_t elements = 0;
  for (size_t n = 0; n < left.size(); ++n) elements += room(n);
  const Tensor memory = call.empty(type, {elements});
  Tensors products;
  products.reserve(left.size());
  for (size_t n = 0, offset = 0; n < left.size(); offset += room(n++))
    products.push_back(memory.carve(static_cast<int64_t>(offset), {left[n].shape()[0], right[n].shape()[1]}));
  return products;
}

// `is_depth_fixed` is false where the depth is a number of rows, which changes from call to call.
void multiply_groups(const Call& call, const Tensors& left, const Tensors& right, const Tensors& biases,
                     const Tensors& out, bool is_depth_fixed, bool allow_tf32) {
  const Kernel& kernel = kernel_for(out[0].dtype(), []<class T>() -> const Kernel& {
    static const Kernel own{"grouped_matmul", spread(multiply<T>)};
    return own;
  });
  int64_t rows = 0;
  int64_t height = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  for (size_t n = 0; n < out.size(); ++n) {
    rows += out[n].shape()[0];
    height = std::max(height, out[n].shape()[0]);
    columns = std::max(columns, out[n].shape()[1]);
    depth = std::max(depth, left[n].shape()[1]);
  }
  const TilePlan plan(
      call.target(), out[0].dtype(),
      is_depth_fixed ? ProductSizes{rows, columns, depth} : ProductSizes{rows, columns, {}, height},
      allow_tf32);
  std::vector<int64_t> first_programs(out.size());
  int64_t programs = 0;
  for (size_t n = 0; n < out.size(); ++n) {
    first_programs[n] = programs;
    programs += plan.count_programs(out[n].shape()[0], out[n].shape()[1]);
  }
  plan.launch(call.stream(), kernel, programs, first_programs, left, right,
              biases.empty() ? std::nullopt : std::optional<std::span<const Tensor>>(biases), out);
}

// The transpose of each of `left`, times that of `right`.
Tensors contract_groups(const Call& call, Tensors left, const Tensors& right, bool allow_tf32) {
  for (Tensor& matrix : left) matrix = matrix.transpose(0, 1);
  Tensors out = empty_products(call, left, right);
  Tensors together = out;
  for (size_t n = 0; n < out.size(); ++n) {
    if (right[n].size(0) < tuning::kLongGroupRows) continue;
    const Tensor ptr = Tensor::zeros<int64_t>({2}, call.stream());
    fill(call.stream(), ptr.select(0, 1), right[n].size(0));
    contract_segments(call, left[n].transpose(0, 1), right[n], ptr,
                      out[n].reshape({1, out[n].size(0), out[n].size(1)}), allow_tf32);
    together[n] = out[n].slice(0, 0, 0);
  }
  multiply_groups(call, left, right, {}, together, false, allow_tf32);
  return out;
}

// The name is only put together for an error.
void expect_member(const Call& call, std::string_view list, const Tensors& tensors, size_t group, DType type,
                   const Shape& shape) {
  const Tensor& own = tensors[group];
  const bool has_shape = &own.shape() == &shape || own.shape() == shape;
  if (own.dtype() == type && own.device() == call.stream().device() && has_shape) return;
  call.expect_like({format("{}[{}]", list, group), own}, type, shape);
}

void expect_count(std::string_view operation, std::string_view list, const Tensors& tensors,
                  const Tensors& inputs) {
  if (tensors.size() != inputs.size())
    fail(ErrorKind::Value, "{}: inputs has {} groups, but {} has {}", operation, inputs.size(), list,
         tensors.size());
}

void check_factors(const Call& call, const Tensors& inputs, const Tensors& others) {
  call.expect_floats({"inputs[0]", inputs[0]});
  for (size_t n = 0; n < inputs.size(); ++n) {
    const Shape& left = inputs[n].shape();
    const Shape& right = others[n].shape();
    if (left.size() != 2 || right.size() != 2 || left[1] != right[0])
      call.reject(ErrorKind::Value, "in group {}, shapes {} and {} are not [M, K] and [K, N]", n, left,
                  right);
    expect_member(call, "inputs", inputs, n, inputs[0].dtype(), left);
    expect_member(call, "others", others, n, inputs[0].dtype(), right);
  }
}

}  // namespace
}  // namespace detail

std::vector<Tensor> ops::grouped_matmul(const std::vector<Tensor>& inputs, const std::vector<Tensor>& others,
                                        const GroupedMatmulOptions& options) {
  using namespace detail;
  constexpr std::string_view kName = "grouped_matmul";
  expect_count(kName, "others", others, inputs);
  if (!options.biases.empty()) expect_count(kName, "biases", options.biases, inputs);
  if (inputs.empty()) return {};
  const Call call(kName, {"inputs[0]", inputs[0]}, options.stream);
  check_factors(call, inputs, others);
  for (size_t n = 0; n < options.biases.size(); ++n)
    expect_member(call, "biases", options.biases, n, inputs[0].dtype(), {others[n].shape()[1]});
  Tensors out = empty_products(call, inputs, others);
  multiply_groups(call, inputs, others, options.biases, out, true, options.allow_tf32);
  return out;
}

ops::GroupedMatmulGradients ops::grouped_matmul_backward(const std::vector<Tensor>& grads,
                                                         const std::vector<Tensor>& inputs,
                                                         const std::vector<Tensor>& others,
                                                         const GroupedMatmulBackwardOptions& options) {
  using namespace detail;
  constexpr std::string_view kName = "grouped_matmul_backward";
  expect_count(kName, "others", others, inputs);
  expect_count(kName, "grads", grads, inputs);
  if (inputs.empty()) return {};
  const Call call(kName, {"inputs[0]", inputs[0]}, options.stream);
  check_factors(call, inputs, others);
  const DType type = inputs[0].dtype();
  for (size_t n = 0; n < grads.size(); ++n)
    expect_member(call, "grads", grads, n, type, {inputs[n].size(0), others[n].size(1)});

  GroupedMatmulGradients gradients;
  if (options.needs_inputs) {
    Tensors transposed = others;
    for (Tensor& matrix : transposed) matrix = matrix.transpose(0, 1);
    gradients.inputs = empty_products(call, grads, transposed);
    multiply_groups(call, grads, transposed, {}, gradients.inputs, true, options.allow_tf32);
  }
  if (options.needs_others) gradients.others = contract_groups(call, inputs, grads, options.allow_tf32);
  if (options.needs_biases) {
    const Tensor one = call.empty(type, {1, 1});
    const Tensor whole = call.empty(DType::I32, {1, 1});
    fill(call.stream(), whole, 1);
    copy(call.stream(), one, whole);
    Tensors ones = grads;
    for (Tensor& column : ones) column = one.expand({column.size(0), 1});
    gradients.biases = contract_groups(call, ones, grads, false);
    for (Tensor& row : gradients.biases) row = row.select(0, 0);
  }
  return gradients;
}

}  // namespace tilewright
