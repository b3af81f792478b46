// Counter-based random numbers: Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2,
// 3". The counter, the key and the mapping to floats are chosen as in Triton, so a ported kernel draws the
// same numbers.
#include <numbers>

#include "dsl/trace/nodes.hpp"

namespace tilewright::detail::trace {
namespace {

constexpr int kRounds = 10;
constexpr std::array kMultipliers{0xD2511F53U, 0xCD9E8D57U};
constexpr std::array kKeySteps{0x9E3779B9U, 0xBB67AE85U};
// The largest float that keeps (2^31 - 1) times it below 1.
constexpr float kUnitScale = 0x1.fffffep-32F;
// Keeps the logarithm finite.
constexpr float kLeastUniform = 1e-7F;

using Pair = std::array<Node*, 2>;
using Block = std::array<Node*, 4>;

Pair halves_of(Node* number) {
  Node* wide = converted(number, DType::U64);
  return {converted(number, DType::U32), converted(apply(Op::Shr, wide, 32), DType::U32)};
}

Block philox(Block counter, Pair key) {
  for (int round = 0; round < kRounds; ++round) {
    Block next;
    for (size_t n = 0; n < 2; ++n) {
      Node* factor = counter[2 - 2 * n];
      Node* high = apply(Op::MulHigh, factor, kMultipliers[1 - n]);
      next[2 * n] = apply(Op::Xor, apply(Op::Xor, high, counter[2 * n + 1]), key[n]);
      next[2 * n + 1] = apply(Op::Mul, factor, kMultipliers[1 - n]);
      key[n] = apply(Op::Add, key[n], kKeySteps[n]);
    }
    counter = next;
  }
  return counter;
}

// From 31 of the bits: those below the highest, inverted where that is set.
Node* uniform(Node* bits) {
  Node* inverted = apply(Op::Not, bits);
  Node* magnitude = converted(apply(Op::Minimum, bits, inverted), DType::I32);
  return apply(Op::Mul, converted(magnitude, DType::F32), kUnitScale);
}

// Box and Muller's transform.
Pair normal_pair(Node* first, Node* second) {
  Node* radius =
      apply(Op::Sqrt, apply(Op::Mul, apply(Op::Log, apply(Op::Maximum, first, kLeastUniform)), -2));
  Node* angle = apply(Op::Mul, second, 2 * std::numbers::pi);
  return {apply(Op::Mul, radius, apply(Op::Cos, angle)), apply(Op::Mul, radius, apply(Op::Sin, angle))};
}

}  // namespace

std::array<Value, 4> random(Distribution distribution, Value seed, Value offset, Location where) {
  Tracer& t = Tracer::current(where);
  const auto [low, high] = halves_of(t.node_of(offset));
  Node* zero = constant_node(DType::U32, 0);
  Block block = philox({low, high, zero, zero}, halves_of(t.node_of(seed)));
  for (size_t n = 0; n < 4 && distribution != Distribution::Bits; ++n) block[n] = uniform(block[n]);
  for (size_t n = 0; n < 4 && distribution == Distribution::Normal; n += 2)
    std::tie(block[n], block[n + 1]) = std::tuple_cat(normal_pair(block[n], block[n + 1]));
  return {t.value_of(block[0]), t.value_of(block[1]), t.value_of(block[2]), t.value_of(block[3])};
}

}  // namespace tilewright::detail::trace
