// Products of x [M, K] and weights [N, K]. N and K are multiples of their tiles.
#include "registry.hpp"

namespace bench {
namespace {

template <class T>
tl::Tile<T, 2> load_left(const In<T>& x, const Size& m, const Size& k, const Size& start, int height,
                         int depth) {
  return tl::load(x + down(block(0, height)) * k + start + tl::arange(0, depth), down(block(0, height)) < m);
}

template <class T>
tl::Tile<T, 2> load_right(const In<T>& w, const Size& k, const Size& start, int width, int depth) {
  return tl::load(w + block(1, width) * k + down(start + tl::arange(0, depth)));
}

template <class T>
void store_result(const Out<T>& out, const Size& m, const Size& n, const tl::Tile<float, 2>& sums) {
  auto rows = down(block(0, static_cast<int>(sums.shape()[0])));
  tl::store(out + rows * n + block(1, static_cast<int>(sums.shape()[1])), sums, rows < m);
}

template <class Operand, class T>
void linear(In<Operand> x, In<Operand> w, Out<T> out, Size m, Size n, Size k, Const BM, Const BN, Const BK) {
  tl::Var sums = tl::zeros<float>({BM, BN});
  for (auto start : tl::range(0, k, BK))
    sums = tl::dot(load_left<Operand>(x, m, k, start, BM, BK), load_right<Operand>(w, k, start, BN, BK), sums,
                   tl::tf32);
  store_result<T>(out, m, n, sums);
}

template <class T>
void swiglu(In<T> x, In<T> gate, In<T> up, Out<T> out, Size m, Size n, Size k, Const BM, Const BN, Const BK) {
  tl::Var gates = tl::zeros<float>({BM, BN});
  tl::Var ups = tl::zeros<float>({BM, BN});
  for (auto start : tl::range(0, k, BK)) {
    auto left = load_left<T>(x, m, k, start, BM, BK);
    gates += tl::dot(left, load_right<T>(gate, k, start, BN, BK));
    ups += tl::dot(left, load_right<T>(up, k, start, BN, BK));
  }
  store_result<T>(out, m, n, gates * tl::sigmoid(gates) * ups);
}

template <class T>
void int8_weights(In<T> x, In<int8_t> w, In<float> scales, Out<T> out, Size m, Size n, Size k, Const BM,
                  Const BN, Const BK) {
  tl::Var sums = tl::zeros<float>({BM, BN});
  for (auto start : tl::range(0, k, BK))
    sums +=
        tl::dot(load_left<T>(x, m, k, start, BM, BK), tl::cast<T>(load_right<int8_t>(w, k, start, BN, BK)));
  store_result<T>(out, m, n, sums * tl::load(scales + block(1, BN)));
}

// A byte has two neighbours along K, each plus 8. Scales are [K / 128, N].
template <class T>
void int4_weights(In<T> x, In<uint8_t> w, In<T> scales, Out<T> out, Size m, Size n, Size k, Const BM,
                  Const BN, Const BK) {
  auto columns = down(block(1, BN));
  tl::Var sums = tl::zeros<float>({BM, BN});
  for (auto start : tl::range(0, k, BK)) {
    auto bytes = tl::load(w + columns * (k / 2) + start / 2 + tl::arange(0, BK / 2));
    auto weights = tl::cast<T>(tl::cast<int32_t>(tl::interleave(bytes & 15, bytes >> 4)) - 8) *
                   tl::load(scales + start / 128 * n + columns);
    sums += tl::dot(load_left<T>(x, m, k, start, BM, BK), tl::trans(weights));
  }
  store_result<T>(out, m, n, sums);
}

template <class T>
void int8_gemm(In<int8_t> x, In<int8_t> w, In<float> row_scales, In<float> scales, Out<T> out, Size m, Size n,
               Size k, Const BM, Const BN, Const BK) {
  tl::Var<int32_t, 2> sums = tl::zeros<int32_t>({BM, BN});
  for (auto start : tl::range(0, k, BK))
    sums = tl::dot(load_left<int8_t>(x, m, k, start, BM, BK), load_right<int8_t>(w, k, start, BN, BK), sums);
  auto rows = down(block(0, BM));
  store_result<T>(out, m, n,
                  widened(sums) * tl::load(row_scales + rows, rows < m) * tl::load(scales + block(1, BN)));
}

// Each 128 elements of a row of x have a scale, in [K / 128, M], and so has each square of 128 weights, in [N
// / 128, K / 128].
template <class T>
void fp8_gemm(In<tl::f8e4m3> x, In<tl::f8e4m3> w, In<float> row_scales, In<float> scales, Out<T> out, Size m,
              Size n, Size k, Const BM, Const BN) {
  auto rows = down(block(0, BM));
  tl::Var sums = tl::zeros<float>({BM, BN});
  for (auto step : tl::range(k / 128)) {
    auto scale = tl::load(row_scales + step * m + rows, rows < m) *
                 tl::load(scales + tl::program_id(1) * BN / 128 * (k / 128) + step);
    sums += tl::dot(load_left<tl::f8e4m3>(x, m, k, step * 128, BM, 128),
                    load_right<tl::f8e4m3>(w, k, step * 128, BN, 128)) *
            scale;
  }
  store_result<T>(out, m, n, sums);
}

// Rows come sorted by group, and `tiles` has the group, the first row and the group's end for each tile.
// Weights are [groups, K, N].
template <class T>
void grouped_gemm(In<T> x, In<T> w, In<int32_t> tiles, Out<T> out, Size n, Size k, Const BM, Const BN,
                  Const BK) {
  auto tile = tiles + tl::program_id(1) * 3;
  auto rows = down(tl::load(tile + 1) + tl::arange(0, BM));
  auto exists = rows < tl::load(tile + 2);
  tl::Var left = x + rows * k + tl::arange(0, BK);
  tl::Var right = w + tl::load(tile) * k * n + down(tl::arange(0, BK)) * n + block(0, BN);
  tl::Var sums = tl::zeros<float>({BM, BN});
  for ([[maybe_unused]] auto start : tl::range(0, k, BK)) {
    sums += tl::dot(tl::load(left, exists), tl::load(right));
    left += BK;
    right += BK * n;
  }
  tl::store(out + rows * n + block(0, BN), sums, exists);
}

template <class T>
void gather_gemm(In<T> x, In<int32_t> index, In<T> w, Out<T> out, Size m, Size n, Size k, Const BM, Const BN,
                 Const BK) {
  auto rows = down(block(0, BM));
  auto sources = tl::load(index + rows, rows < m);
  tl::Var sums = tl::zeros<float>({BM, BN});
  for (auto start : tl::range(0, k, BK))
    sums += tl::dot(tl::load(x + sources * k + start + tl::arange(0, BK), rows < m),
                    load_right<T>(w, k, start, BN, BK));
  store_result<T>(out, m, n, sums);
}

// A sparse convolution: each of `taps` neighbours, where it is not -1, has its own weights in [taps, K, N].
template <class T>
void sparse_convolution(In<T> x, In<int32_t> neighbours, In<T> w, Out<T> out, Size m, Size taps, Const N,
                        Const K, Const BM) {
  auto rows = down(block(0, BM));
  tl::Var sums = tl::zeros<float>({BM, N});
  for (auto tap : tl::range(taps)) {
    auto sources = tl::load(neighbours + tap * m + rows, rows < m, -1);
    sums += tl::dot(tl::load(x + sources * K + tl::arange(0, K), sources >= 0),
                    tl::load(w + (tap * K + down(tl::arange(0, K))) * N + tl::arange(0, N)));
  }
  tl::store(out + rows * N + tl::arange(0, N), sums, rows < m);
}

}  // namespace

template <class T>
void add_gemms(Registry& registry) {
  add<T>(registry, "linear", linear<T, T>);
  add<T>(registry, "tf32_linear", linear<float, T>);
  add<T>(registry, "swiglu", swiglu<T>);
  add<T>(registry, "int8_weights", int8_weights<T>);
  add<T>(registry, "int4_weights", int4_weights<T>);
  add<T>(registry, "int8_gemm", int8_gemm<T>);
  add<T>(registry, "fp8_gemm", fp8_gemm<T>);
  add<T>(registry, "grouped_gemm", grouped_gemm<T>);
  add<T>(registry, "gather_gemm", gather_gemm<T>);
  add<T>(registry, "sparse_convolution", sparse_convolution<T>);
}

template void add_gemms<tw::bf16>(Registry&);
template void add_gemms<float>(Registry&);

}  // namespace bench
