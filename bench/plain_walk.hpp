// Random walks as one would write them by hand: an OpenMP loop over the seeds, with rejection sampling for p
// and q. It checks nothing, and needs sorted rows.
#pragma once

#include <algorithm>
#include <tilewright/tilewright.hpp>

namespace bench {

// SplitMix64.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) { state_ = next(); }

  int64_t below(int64_t count) {
    return static_cast<int64_t>(static_cast<__uint128_t>(next()) * count >> 64);
  }
  double fraction() { return static_cast<double>(next() >> 11) * 0x1p-53; }

 private:
  uint64_t next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }

  uint64_t state_;
};

inline tilewright::Tensor plain_walk(const int64_t* rowptr, const int64_t* col,
                                     const tilewright::Tensor& seeds, int64_t length, double p, double q) {
  const int64_t count = seeds.size(0);
  const int64_t* starts = seeds.data<int64_t>();
  tilewright::Tensor walks = tilewright::Tensor::empty<int64_t>({count, length + 1});
  int64_t* const out = walks.data<int64_t>();
  const double top = std::max({1 / p, 1.0, 1 / q});
#pragma omp parallel for schedule(dynamic, 256)
  for (int64_t n = 0; n < count; ++n) {
    Random random(n);
    int64_t* const walk = out + n * (length + 1);
    const auto accepts = [&](int64_t previous, int64_t next) {
      const double height = random.fraction() * top;
      if (next == previous) return height < 1 / p;
      if ((height < 1) == (height < 1 / q)) return height < 1;
      return std::binary_search(col + rowptr[previous], col + rowptr[previous + 1], next) == (height < 1);
    };
    walk[0] = starts[n];
    for (int64_t step = 1; step <= length; ++step) {
      const int64_t node = walk[step - 1];
      const int64_t degree = rowptr[node + 1] - rowptr[node];
      const bool is_biased = (p != 1 || q != 1) && step > 1 && degree > 1;
      do {
        walk[step] = degree == 0 ? node : col[rowptr[node] + random.below(degree)];
      } while (is_biased && !accepts(walk[step - 2], walk[step]));
    }
  }
  return walks;
}

}  // namespace bench
