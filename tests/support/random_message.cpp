#include "tests/support/random_message.hpp"

#include <random>

#include "kernels/messages/dataflow.hpp"

namespace tilewright::testing {
namespace {

namespace mp = messages;

class MessageWriter {
 public:
  // The last two inputs are matrices.
  MessageWriter(unsigned seed, std::vector<mp::Value> inputs)
      : random_(seed), matrices_(inputs.end() - 2, inputs.end()), values_(inputs.begin(), inputs.end() - 2) {}

  std::vector<mp::Value> write(int results) {
    for (int steps = 3 + below(7); steps > 0; --steps) values_.push_back(step(recent()));
    std::vector<mp::Value> written;
    while (std::ssize(written) < results) {
      const mp::Value x = written.empty() ? values_.back() : recent();
      written.push_back(below(4) == 0 ? x : over_edges(x));
    }
    return written;
  }

 private:
  int below(int64_t count) { return static_cast<int>(random_() % count); }
  mp::Value recent() {
    return below(3) > 0 ? values_[values_.size() - 1 - below(2)] : values_[below(std::ssize(values_))];
  }

  mp::Value partner_of(const mp::Value& x) {
    while (true) {
      const mp::Value other = values_[below(std::ssize(values_))];
      if (other.node().node != x.node().node && detail::message::broadcast_shape(x.shape(), other.shape()))
        return other;
    }
  }

  mp::End end() { return below(3) == 0 ? mp::by_source : mp::by_target; }

  mp::Value over_edges(const mp::Value& x) {
    const mp::End by = end();
    switch (below(8)) {
      case 0: return mp::aggregate(mp::on_edges(x), mp::Reduce::Max, by);
      case 1: return mp::aggregate(mp::on_edges(x), mp::Reduce::Min, by);
      case 2: return mp::aggregate(mp::on_edges(1 + 0.02 * mp::tanh(x)), mp::Reduce::Mul, by);
      case 3: return mp::aggregate(mp::on_edges(x), by) * mp::rsqrt(mp::degree(by) * mp::degree(by) + 1);
      case 4:
      case 5: return mp::aggregate(mp::edge_softmax(mp::on_edges(partner_of(x)), by) * x, by);
      default: return mp::aggregate(mp::on_edges(x), mp::Reduce::Mean, by);
    }
  }

  mp::Value unary(const mp::Value& x) {
    switch (below(16)) {
      case 0: return mp::sigmoid(x);
      case 1: return mp::tanh(x);
      case 2: return mp::leaky_relu(x, 0.3);
      case 3: return mp::sin(x) - mp::cos(x);
      case 4: return mp::softplus(x);
      case 5: return mp::gelu(x);
      case 6: return mp::elu(-x);
      case 7: return mp::sqrt(x * x + 1);
      case 8: return mp::log(mp::pow(x, 2) + 1) + mp::log2(mp::exp2(mp::tanh(x)) + 1);
      case 9: return mp::exp(-mp::abs(x + 0.1));
      case 10: return mp::clamp(x, -0.7, 0.9) + 0.1 * x;
      case 11: return mp::dropout(x, 0.25);
      case 12: return mp::silu(x);
      case 13: return mp::pow(mp::sigmoid(x) + 0.5, 1.5);
      case 14: return mp::relu(x + 0.1) + 0.1 * x;
      default: return x * 0.5;
    }
  }

  mp::Value binary(const mp::Value& a, const mp::Value& b) {
    switch (below(11)) {
      case 0:
      case 1: return a + b;
      case 2: return a - 0.9 * b;
      case 3: return a / (1 + b * b);
      case 4: return mp::maximum(a, b + 0.01);
      case 5: return mp::where(a > 0.1 && b < 0.6, a, -b);
      case 6: return mp::atan2(a, 1 + b * b);
      case 7: return mp::pow(1 + mp::sigmoid(a), mp::tanh(b));
      case 8: return mp::fma(mp::tanh(a), b, a);
      default: return a * mp::tanh(b);
    }
  }

  mp::Value reshaped(const mp::Value& x) {
    const Shape shape = x.shape();
    const int axis = below(shape.size());
    switch (below(8)) {
      case 0: return mp::sum(x, axis, mp::keep_dims) / static_cast<double>(shape[axis]);
      case 1: return mp::max(x, axis);
      case 2: return mp::reshape(mp::sigmoid(mp::reshape(x, {-1})), shape);
      case 3: return shape.size() < 2 ? mp::expand_dims(x, 0) : mp::trans(mp::trans(x) * 0.7);
      case 4: {
        if (shape[axis] == 1) return x + 1;
        const int seam = 1 + below(shape[axis] - 1);
        return mp::cat(mp::slice(x, axis, seam, shape[axis]),
                       mp::slice(binary(x, partner_of_shape(x)), axis, 0, seam), axis);
      }
      case 5:
        return shape.size() < 2 ? x
                                : mp::matmul(mp::tanh(mp::matmul(x, mp::trans(partner_of_shape(x)))), x) /
                                      static_cast<double>(shape[-2]);
      default: return x - mp::min(x, axis, mp::keep_dims);
    }
  }

  mp::Value partner_of_shape(const mp::Value& x) {
    while (true) {
      const mp::Value other = partner_of(x);
      if (detail::message::broadcast_shape(x.shape(), other.shape()) == x.shape())
        return mp::broadcast_to(other, x.shape());
    }
  }

  mp::Value step(const mp::Value& x) {
    const int choice = below(12);
    const bool has_channels = !x.shape().empty() && x.size(-1) == matrices_[0].size(0);
    if (choice < 2) return unary(x);
    if (choice < 4 && !x.shape().empty()) return reshaped(x);
    if (choice == 4) return below(3) == 0 ? mp::edge_softmax(mp::on_edges(x), end()) : over_edges(x);
    if (choice == 5 && has_channels) return mp::matmul(mp::tanh(x), matrices_[0]) * 0.3;
    if (choice == 6 && has_channels)
      return mp::matmul(mp::cat(x, partner_of_shape(x) - x, -1), matrices_[1]) * 0.2;
    return binary(x, partner_of(x));
  }

  std::mt19937 random_;
  std::vector<mp::Value> matrices_;
  std::vector<mp::Value> values_;
};

}  // namespace

RandomMessage::RandomMessage(unsigned seed) {
  using detail::message::Place;
  using Form = detail::message::ParameterType::Form;
  std::mt19937 random(seed);
  // The last ones are wide enough for a GPU to slice them.
  const Shape shape =
      std::array<Shape, 8>{{{1}, {3}, {6}, {2, 5}, {3, 8}, {2, 1, 4}, {8, 16}, {4, 32}}}[random() % 8];
  Shape by_head = shape;
  by_head[-1] = 1;
  const int64_t channels = shape[-1];
  const int results = 1 + static_cast<int>(random() % 3) / 2;
  source = {"random", {}, results, [seed, results](std::span<const detail::message::Binding> given) {
              std::vector<mp::Value> inputs;
              for (const auto& binding : given) inputs.emplace_back(binding.node);
              return MessageWriter(seed, inputs).write(results);
            }};
  const std::vector<std::pair<Place, Shape>> tensors{{Place::Shared, {}},
                                                     {Place::Shared, {channels}},
                                                     {Place::Edge, {}},
                                                     {Place::Target, by_head},
                                                     {Place::Edge, shape},
                                                     {Place::Target, shape},
                                                     {Place::Source, shape},
                                                     {Place::Shared, {channels, channels}},
                                                     {Place::Shared, {2 * channels, channels}}};
  for (const auto& [place, own] : tensors) {
    source.parameters.push_back({Form::Tensor, place});
    features.push_back(own);
  }
}

}  // namespace tilewright::testing
