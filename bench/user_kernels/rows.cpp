// Losses, norms and scans.
#include "registry.hpp"

namespace bench {
namespace {

constexpr float kEpsilon = 1e-6F;

// A program has one row, and gives its loss and its gradient.
template <class T>
void cross_entropy(In<T> logits, In<int64_t> labels, Out<T> losses, Out<T> grad, Size n, Const BLOCK) {
  auto row = tl::program_id(0);
  auto label = tl::load(labels + row);
  tl::Var peak = -INFINITY;
  tl::Var total = 0.0F;
  for (auto start : tl::range(0, n, BLOCK)) {
    auto c = start + tl::arange(0, BLOCK);
    auto x = widened(tl::load(logits + row * n + c, c < n, -INFINITY));
    auto new_peak = tl::maximum(peak, tl::max(x));
    total = total * tl::exp(peak - new_peak) + tl::sum(tl::exp(x - new_peak));
    peak = new_peak;
  }
  tl::store(losses + row, peak + tl::log(total) - widened(tl::load(logits + row * n + label)));
  for (auto start : tl::range(0, n, BLOCK)) {
    auto c = start + tl::arange(0, BLOCK);
    auto share = tl::exp(widened(tl::load(logits + row * n + c, c < n)) - peak) / total;
    tl::store(grad + row * n + c, tl::where(c == label, share - 1, share), c < n);
  }
}

// Of two rows of log-probabilities, with the gradient of the first.
template <class T>
void kl_divergence(In<T> student, In<T> teacher, Out<T> losses, Out<T> grad, Size n, Const BLOCK) {
  auto row = tl::program_id(0);
  tl::Var total = 0.0F;
  for (auto start : tl::range(0, n, BLOCK)) {
    auto c = start + tl::arange(0, BLOCK);
    auto target = widened(tl::load(teacher + row * n + c, c < n));
    auto weight = tl::exp(target);
    total += tl::sum(weight * (target - widened(tl::load(student + row * n + c, c < n))));
    tl::store(grad + row * n + c, -weight, c < n);
  }
  tl::store(losses + row, total);
}

template <class T>
void add_rms_norm(In<T> x, In<T> residual, In<T> weight, Out<T> sum, Out<T> out, Size n, Const BLOCK) {
  auto c = tl::arange(0, BLOCK);
  auto cells = tl::program_id(0) * n + c;
  auto both = widened(tl::load(x + cells, c < n)) + widened(tl::load(residual + cells, c < n));
  tl::store(sum + cells, both, c < n);
  tl::store(
      out + cells,
      both * tl::rsqrt(tl::sum(both * both) / widened(n) + kEpsilon) * widened(tl::load(weight + c, c < n)),
      c < n);
}

// A program has ROWS rows, and gives their share of the weight's gradient.
template <class T>
void rms_norm_backward(In<T> x, In<T> weight, In<T> grad, Out<T> weight_grads, Out<T> x_grad, Size n,
                       Const ROWS, Const BLOCK) {
  auto c = tl::arange(0, BLOCK);
  auto scale = widened(tl::load(weight + c, c < n));
  tl::Var sums = tl::zeros<float>(BLOCK);
  for (auto row : tl::range(tl::program_id(0) * ROWS, (tl::program_id(0) + 1) * ROWS)) {
    auto own = widened(tl::load(x + row * n + c, c < n));
    auto slope = widened(tl::load(grad + row * n + c, c < n));
    auto inverse = tl::rsqrt(tl::sum(own * own) / widened(n) + kEpsilon);
    auto normal = own * inverse;
    tl::store(x_grad + row * n + c,
              (slope * scale - normal * (tl::sum(slope * scale * normal) / widened(n))) * inverse, c < n);
    sums += slope * normal;
  }
  tl::store(weight_grads + tl::program_id(0) * n + c, sums, c < n);
}

template <class T>
void layer_norm_backward(In<T> x, In<T> weight, In<T> grad, Out<T> x_grad, Size n, Const ROWS, Const BLOCK) {
  auto c = tl::arange(0, BLOCK);
  auto cells = down(block(0, ROWS)) * n + c;
  const auto mean = [&](const auto& tile) { return tl::sum(tile, 1, tl::keep_dims) / widened(n); };
  auto own = widened(tl::load(x + cells, c < n));
  auto centred = tl::where(c < n, own - mean(own), 0);
  auto deviation = tl::sqrt(mean(centred * centred) + kEpsilon);
  auto normal = centred / deviation;
  auto slope = widened(tl::load(grad + cells, c < n)) * widened(tl::load(weight + c, c < n));
  tl::store(x_grad + cells, (slope - mean(slope) - normal * mean(slope * normal)) / deviation, c < n);
}

// h[t] = gate[t] * h[t - 1] + x[t], of [batch, length, width].
template <class T>
void linear_recurrence(In<T> gates, In<T> x, Out<T> out, Size length, Size width, Const BT, Const BD) {
  tl::Var carry = tl::zeros<float>(BD);
  for (auto start : tl::range(0, length, BT)) {
    auto cells = (tl::program_id(1) * length + down(start + tl::arange(0, BT))) * width + block(0, BD);
    auto [decay, sums] = tl::associative_scan(
        std::tuple(widened(tl::load(gates + cells)), widened(tl::load(x + cells))), 0,
        [](auto a1, auto x1, auto a2, auto x2) { return std::tuple(a1 * a2, a2 * x1 + x2); });
    auto states = sums + decay * carry;
    tl::store(out + cells, states);
    carry = tl::sum(tl::where(down(tl::arange(0, BT)) == BT - 1, states, 0), 0);
  }
}

// The running total of each row's softmax, from which a sampler draws.
template <class T>
void cumulative_softmax(In<T> logits, Out<T> out, Size n, Const ROWS, Const BLOCK) {
  auto c = tl::arange(0, BLOCK);
  auto cells = down(block(0, ROWS)) * n + c;
  auto x = widened(tl::load(logits + cells, c < n, -INFINITY));
  auto weights = tl::exp(x - tl::max(x, 1, tl::keep_dims));
  tl::store(out + cells, tl::cumsum(weights, 1) / tl::sum(weights, 1, tl::keep_dims), c < n);
}

// Rotates neighbouring pairs of [tokens, HEADS, D] by angles in [tokens, D / 2].
template <class T>
void rotary(In<T> x, In<float> cosines, In<float> sines, Out<T> out, Const HEADS, Const D) {
  auto cells = down(block(0, HEADS)) * D + tl::arange(0, D);
  auto [even, odd] = tl::split(tl::reshape(widened(tl::load(x + cells)), {HEADS, D / 2, 2}));
  auto cosine = tl::load(cosines + block(0, D / 2));
  auto sine = tl::load(sines + block(0, D / 2));
  tl::store(out + cells,
            tl::reshape(tl::join(even * cosine - odd * sine, even * sine + odd * cosine), {HEADS, D}));
}

}  // namespace

template <class T>
void add_rows(Registry& registry) {
  add<T>(registry, "cross_entropy", cross_entropy<T>);
  add<T>(registry, "kl_divergence", kl_divergence<T>);
  add<T>(registry, "add_rms_norm", add_rms_norm<T>);
  add<T>(registry, "rms_norm_backward", rms_norm_backward<T>);
  add<T>(registry, "layer_norm_backward", layer_norm_backward<T>);
  add<T>(registry, "linear_recurrence", linear_recurrence<T>);
  add<T>(registry, "cumulative_softmax", cumulative_softmax<T>);
  add<T>(registry, "rotary", rotary<T>);
}

template void add_rows<tw::bf16>(Registry&);
template void add_rows<float>(Registry&);

}  // namespace bench
