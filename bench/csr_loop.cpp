// SpMM as an expert would write it for the CPU at hand, which is a fair peer on any make: an OpenMP loop over
// the rows of a CSR, with the sums in registers and the gathered rows prefetched. It checks nothing.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <utility>

namespace {

#ifdef __AVX512F__
constexpr int kLanes = 16;
#else
constexpr int kLanes = 8;
#endif
constexpr int kMostVectors = 8;
constexpr int kLead = 12;  // edges
constexpr int kRowsAtATime = 64;

struct Problem {
  const int32_t* row_ptr;
  const int32_t* col;
  const float* weights;  // may be null
  const float* x;
  float* out;
  int64_t rows;
  int64_t width;
};

// So many vectors of one row, from `column` on. The last may overlap the one before it.
template <int Lanes, int Vectors, bool Weighted>
void add_up(const Problem& p, int64_t row, int64_t column) {
  typedef float Vector __attribute__((vector_size(4 * Lanes)));  // NOLINT(modernize-use-using)
  const auto start = [&](int n) { return std::min(column + int64_t{n} * Lanes, p.width - Lanes); };
  const int32_t last = p.row_ptr[p.rows] - 1;
  Vector sums[Vectors] = {};
  for (int32_t edge = p.row_ptr[row]; edge < p.row_ptr[row + 1]; ++edge) {
    const float* ahead = p.x + p.col[std::min(edge + kLead, last)] * p.width + column;
    for (int n = 0; n < Lanes * Vectors && Lanes > 1; n += 16) __builtin_prefetch(ahead + n, 0, 2);
    const float* source = p.x + p.col[edge] * p.width;
    for (int n = 0; n < Vectors; ++n) {
      Vector term;
      std::memcpy(&term, source + (n + 1 < Vectors ? column + int64_t{n} * Lanes : start(n)), sizeof term);
      sums[n] += Weighted ? term * p.weights[edge] : term;
    }
  }
  for (int n = 0; n < Vectors; ++n) std::memcpy(p.out + row * p.width + start(n), &sums[n], sizeof(Vector));
}

template <int Lanes, int LastVectors, bool Weighted>
void multiply(const Problem& p) {
  constexpr int kBand = Lanes * kMostVectors;
#pragma omp parallel for schedule(dynamic, kRowsAtATime)
  for (int64_t row = 0; row < p.rows; ++row) {
    int64_t column = 0;
    for (; column + kBand < p.width; column += kBand) add_up<Lanes, kMostVectors, Weighted>(p, row, column);
    add_up<Lanes, LastVectors, Weighted>(p, row, column);
  }
}

template <int Lanes>
void multiply_in_lanes(const Problem& p) {
  [&]<int... N>(std::integer_sequence<int, N...>) {
    const std::array kernels{std::array{multiply<Lanes, N + 1, false>, multiply<Lanes, N + 1, true>}...};
    kernels[(p.width - 1) / Lanes % kMostVectors][p.weights != nullptr ? 1 : 0](p);
  }(std::make_integer_sequence<int, kMostVectors>());
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const char* tw_bench_csr_loop(const int32_t* row_ptr,
                                                                        const int32_t* col,
                                                                        const float* weights, const float* x,
                                                                        float* out, int64_t rows,
                                                                        int64_t width) {
  const Problem problem{row_ptr, col, weights, x, out, rows, width};
  (width >= kLanes ? multiply_in_lanes<kLanes>
   : width >= 4    ? multiply_in_lanes<4>
                   : multiply_in_lanes<1>)(problem);
  return nullptr;  // no error
}
