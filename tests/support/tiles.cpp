#include "tests/support/tiles.hpp"

#include <cmath>

#include "backends/interp/memory.hpp"

namespace tilewright::testing {
namespace {

using detail::Value;
namespace trace = detail::trace;

constexpr int64_t kOutputCells = 1 << 17;

// Pointers to the array that follows `earlier` ones.
Value cells(Value base, std::span<const Array> earlier, const Shape& shape) {
  int64_t start = 0;
  for (const Array& array : earlier) start += array.shape.product();
  Value pointer = trace::offset(base, trace::constant(DType::I64, start, {}), false, {});
  for (int axis = 0; axis < shape.size(); ++axis) {
    Value step = (tl::arange(0, shape[axis]) * detail::row_major_strides(shape)[axis]).lower({});
    for (int after = axis + 1; after < shape.size(); ++after) step = trace::expand_dims(step, -1, {});
    pointer = trace::offset(pointer, step, false, {});
  }
  return pointer;
}

}  // namespace

double Array::at(const Shape& position) const {
  int64_t offset = 0;
  for (int axis = 0; axis < shape.size(); ++axis) offset = offset * shape[axis] + position[axis];
  return values.at(offset);
}

bool Array::operator==(const Array& other) const {
  const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  return shape == other.shape && std::ranges::equal(values, other.values, same);
}

void PrintTo(const Array& array, std::ostream* out) {
  *out << to_string(array.shape) << ::testing::PrintToString(array.values);
}

Array tabulate(const Shape& shape, const std::function<double(Shape)>& element) {
  Array array{shape, {}};
  for (int64_t n = 0; n < shape.product(); ++n)
    array.values.push_back(element(detail::interp::position_of(n, shape)));
  return array;
}

Array random_array(const Shape& shape, int low, int high, unsigned seed) {
  std::mt19937 random(seed);
  return {shape, random_integers(random, shape.product(), low, high)};
}

Array along(int axis, const Array& array,
            const std::function<std::vector<double>(std::vector<double>)>& function) {
  std::map<std::vector<int64_t>, std::vector<double>> lines;  // by the position of their first element
  const auto line_at = [&](Shape position) -> const std::vector<double>& {
    position[axis] = 0;
    std::vector<double>& line = lines[{position.begin(), position.end()}];
    if (!line.empty()) return line;
    for (; position[axis] < array.shape[axis]; ++position[axis]) line.push_back(array.at(position));
    return line = function(line);
  };
  Shape shape = array.shape;
  shape[axis] = std::ssize(line_at(std::vector<int>(shape.size())));
  return tabulate(shape, [&](const Shape& position) { return line_at(position)[position[axis]]; });
}

Value Tiles::load(int input) const {
  const Value yes = detail::lower(true, {});
  return trace::load(cells(in_.lower({}), std::span(inputs_).first(input), inputs_.at(input).shape), yes, yes,
                     {});
}

void Tiles::store(Value tile) {
  const Shape shape = trace::shape_of(tile, {});
  trace::store(cells(out_.lower({}), outputs_, shape), tile, detail::lower(true, {}), {});
  outputs_.push_back({shape, {}});
}

std::vector<Array> run_on_tiles(Device device, const std::vector<Array>& inputs,
                                const std::function<void(Tiles&)>& body, int warps) {
  std::vector<double> values;
  for (const Array& input : inputs) values.insert(values.end(), input.values.begin(), input.values.end());
  std::vector<Array> outputs;
  const Kernel kernel{"tiles", [&](tl::Ptr<const double> in, tl::Ptr<double> out) {
                        Tiles tiles(in, out, inputs, outputs);
                        body(tiles);
                      }};
  const Tensor out = Tensor::zeros<double>({kOutputCells}, device);
  kernel.with({.warps = warps}).launch(device, 1, Tensor::from(values, {values.size()}, device), out);

  values = out.to_vector<double>();
  for (auto next = values.begin(); Array & output : outputs) {
    output.values.assign(next, next + output.shape.product());
    next += output.shape.product();
  }
  return outputs;
}

}  // namespace tilewright::testing
