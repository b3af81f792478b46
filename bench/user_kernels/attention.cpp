// Attention: forward, backward, decoding, and linear. Tensors are [heads, length, D].
#include <numbers>

#include "registry.hpp"

namespace bench {
namespace {

float score_scale(int width) { return static_cast<float>(std::numbers::log2e / std::sqrt(width)); }

template <class T>
tl::Tile<T, 2> load_rows(const In<T>& start, const Positions& rows, const Size& length, int width) {
  return tl::load(start + down(rows) * width + tl::arange(0, width), down(rows) < length);
}

template <class T>
void store_rows(const Out<T>& start, const Positions& rows, const Size& length,
                const tl::Tile<float, 2>& values) {
  const int64_t width = values.shape()[1];
  tl::store(start + down(rows) * width + tl::arange(0, width), values, down(rows) < length);
}

template <class T>
struct OnlineSoftmax {
  OnlineSoftmax(int rows, int width)
      : peak(tl::full<float>(rows, -INFINITY)),
        total(tl::zeros<float>(rows)),
        sums(tl::zeros<float>({rows, width})) {}

  void take(const tl::Tile<float, 2>& scores, const tl::Tile<T, 2>& values) {
    auto new_peak = tl::maximum(peak, tl::max(scores, 1));
    auto weights = tl::exp2(scores - tl::expand_dims(new_peak, 1));
    auto shrink = tl::exp2(peak - new_peak);
    total = total * shrink + tl::sum(weights, 1);
    sums = tl::dot(tl::cast<T>(weights), values, sums * tl::expand_dims(shrink, 1));
    peak = new_peak;
  }

  tl::Tile<float, 2> result() const { return sums / tl::expand_dims(total, 1); }

  tl::Var<float, 1> peak;
  tl::Var<float, 1> total;
  tl::Var<float, 2> sums;
};

template <class T>
void attention(In<T> q, In<T> k, In<T> v, Out<T> out, Size length, Const D, Const CAUSAL, Const BM,
               Const BN) {
  auto head = tl::program_id(1) * length * D;
  auto rows = block(0, BM);
  auto queries = load_rows<T>(q + head, rows, length, D);
  OnlineSoftmax<T> softmax(BM, D);
  for (auto start : tl::range(0, CAUSAL ? Size((tl::program_id(0) + 1) * BM) : length, BN)) {
    auto columns = start + tl::arange(0, BN);
    auto scores = tl::dot(queries, tl::trans(load_rows<T>(k + head, columns, length, D))) * score_scale(D);
    auto values = load_rows<T>(v + head, columns, length, D);
    CAUSAL ? softmax.take(tl::where(columns <= down(rows), scores, -INFINITY), values)
           : softmax.take(scores, values);
  }
  store_rows<T>(out + head, rows, length, softmax.result());
}

// These two are causal. `sums` has each query's log-sum-exp in base 2, and `delta` its result times its
// gradient.
template <class T>
void attention_dkdv(In<T> q, In<T> k, In<T> v, In<T> grad, In<float> sums, In<float> delta, Out<T> dk,
                    Out<T> dv, Size length, Const D, Const BN, Const BM) {
  auto first = tl::program_id(1) * length;
  auto own = block(0, BN);
  auto keys = load_rows<T>(k + first * D, own, length, D);
  auto values = load_rows<T>(v + first * D, own, length, D);
  tl::Var key_sums = tl::zeros<float>({BN, D});
  tl::Var value_sums = tl::zeros<float>({BN, D});
  for (auto start : tl::range(tl::program_id(0) * BN, length, BM)) {
    auto rows = start + tl::arange(0, BM);
    auto queries = load_rows<T>(q + first * D, rows, length, D);
    auto grads = load_rows<T>(grad + first * D, rows, length, D);
    auto scores =
        tl::dot(keys, tl::trans(queries)) * score_scale(D) - tl::load(sums + first + rows, rows < length);
    auto weights = tl::where(down(own) <= rows, tl::exp2(scores), 0);
    value_sums += tl::dot(tl::cast<T>(weights), grads);
    auto slopes =
        weights * (tl::dot(values, tl::trans(grads)) - tl::load(delta + first + rows, rows < length));
    key_sums += tl::dot(tl::cast<T>(slopes), queries);
  }
  store_rows<T>(dk + first * D, own, length, key_sums * (1 / std::sqrt(int{D})));
  store_rows<T>(dv + first * D, own, length, value_sums);
}

template <class T>
void attention_dq(In<T> q, In<T> k, In<T> v, In<T> grad, In<float> sums, In<float> delta, Out<T> dq,
                  Size length, Const D, Const BM, Const BN) {
  auto first = tl::program_id(1) * length;
  auto rows = block(0, BM);
  auto queries = load_rows<T>(q + first * D, rows, length, D);
  auto grads = load_rows<T>(grad + first * D, rows, length, D);
  auto own_sums = tl::load(sums + first + down(rows), down(rows) < length);
  auto own_delta = tl::load(delta + first + down(rows), down(rows) < length);
  tl::Var query_sums = tl::zeros<float>({BM, D});
  for (auto start : tl::range(0, (tl::program_id(0) + 1) * BM, BN)) {
    auto columns = start + tl::arange(0, BN);
    auto keys = load_rows<T>(k + first * D, columns, length, D);
    auto values = load_rows<T>(v + first * D, columns, length, D);
    auto weights = tl::where(columns <= down(rows),
                             tl::exp2(tl::dot(queries, tl::trans(keys)) * score_scale(D) - own_sums), 0);
    query_sums += tl::dot(tl::cast<T>(weights * (tl::dot(grads, tl::trans(values)) - own_delta)), keys);
  }
  store_rows<T>(dq + first * D, rows, length, query_sums * (1 / std::sqrt(int{D})));
}

// A program has the GROUP queries that share one head's cache, whose rows a table lists in pages of PAGE.
template <class T>
void paged_decode(In<T> q, In<T> k, In<T> v, In<int32_t> table, In<int32_t> lengths, Out<T> out, Size pages,
                  Const D, Const GROUP, Const PAGE, Const BN) {
  auto head = tl::program_id(0);
  auto rows = tl::arange(0, 16);
  auto queries = load_rows<T>(q + head * GROUP * D, rows, int{GROUP}, D);
  auto length = tl::load(lengths + head);
  OnlineSoftmax<T> softmax(16, D);
  for (auto start : tl::range(0, length, BN)) {
    auto columns = start + tl::arange(0, BN);
    auto slots = tl::load(table + head * pages + columns / PAGE, columns < length) * PAGE + columns % PAGE;
    auto cells = down(slots) * D + tl::arange(0, D);
    auto scores = tl::dot(queries, tl::trans(tl::load(k + cells, down(columns) < length))) * score_scale(D);
    softmax.take(tl::where(columns < length, scores, -INFINITY), tl::load(v + cells, down(columns) < length));
  }
  store_rows<T>(out + head * GROUP * D, rows, int{GROUP}, softmax.result());
}

// Retention: each step multiplies the state by 2^decay. A program has BV columns of one head's values.
template <class T>
void retention(In<T> q, In<T> k, In<T> v, In<float> decays, Out<T> out, Size length, Const D, Const BT,
               Const BV) {
  auto head = tl::program_id(1) * length * D;
  auto decay = tl::load(decays + tl::program_id(1));
  auto t = tl::arange(0, BT);
  auto within = tl::where(t <= down(t), tl::exp2(widened(down(t) - t) * decay), 0);
  tl::Var state = tl::zeros<float>({D, BV});
  for (auto start : tl::range(0, length, BT)) {
    auto queries = load_rows<T>(q + head, start + t, length, D);
    auto keys = load_rows<T>(k + head, start + t, length, D);
    auto cells = head + down(start + t) * D + block(0, BV);
    auto values = tl::load(v + cells, down(start + t) < length);
    auto earlier = tl::dot(queries, tl::cast<T>(state)) * tl::exp2(widened(down(t) + 1) * decay);
    tl::store(out + cells, tl::dot(tl::cast<T>(tl::dot(queries, tl::trans(keys)) * within), values, earlier),
              down(start + t) < length);
    auto faded = tl::cast<T>(values * tl::exp2(widened(BT - 1 - down(t)) * decay));
    state = tl::dot(tl::trans(keys), faded, state * tl::exp2(decay * BT));
  }
}

}  // namespace

template <class T>
void add_attention(Registry& registry) {
  add<T>(registry, "attention", attention<T>);
  add<T>(registry, "attention_dkdv", attention_dkdv<T>);
  add<T>(registry, "attention_dq", attention_dq<T>);
  add<T>(registry, "paged_decode", paged_decode<T>);
  add<T>(registry, "retention", retention<T>);
}

template void add_attention<tw::bf16>(Registry&);
template void add_attention<float>(Registry&);

}  // namespace bench
