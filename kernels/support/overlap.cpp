#include "kernels/support/overlap.hpp"

#include <map>
#include <numeric>

namespace tilewright::detail {
namespace {

// Can a sum of stride * count, with each count in its own range, land in a window?
class BoundedSum {
 public:
  void add(int64_t stride, int64_t low, int64_t high) {
    if (stride < 0) return add(-stride, -high, -low);
    if (stride == 0) return;
    counts_[stride].first += low;
    counts_[stride].second += high;
  }

  bool reaches(int64_t low, int64_t high) { return search(counts_.begin(), low, high); }

 private:
  using Counts = std::map<int64_t, std::pair<int64_t, int64_t>, std::greater<>>;

  // Largest stride first: in a nested layout that leaves only a few counts to try at each level.
  bool search(Counts::const_iterator term, int64_t low, int64_t high) {
    if (term == counts_.end()) return low <= 0 && 0 <= high;
    int64_t rest_low = 0;
    int64_t rest_high = 0;
    int64_t divisor = term->first;  // of every sum
    for (auto rest = std::next(term); rest != counts_.end(); ++rest) {
      rest_low += rest->first * rest->second.first;
      rest_high += rest->first * rest->second.second;
      divisor = std::gcd(divisor, rest->first);
    }
    if (cdiv(low, divisor) * divisor > high) return false;
    const auto [stride, range] = *term;
    const int64_t last = std::min(range.second, -cdiv(rest_low - high, stride));
    for (int64_t count = std::max(range.first, cdiv(low - rest_high, stride)); count <= last; ++count) {
      if (--budget_ < 0 || search(std::next(term), low - count * stride, high - count * stride)) return true;
    }
    return false;
  }

  Counts counts_;  // by stride
  int budget_ = 1 << 16;
};

}  // namespace

bool overlap(const Tensor& a, const Tensor& b) {
  if (!byte_range(a).overlaps(byte_range(b))) return false;
  const int64_t width_a = size_of(a.dtype());
  const int64_t width_b = size_of(b.dtype());
  BoundedSum difference;
  for (int dim = 0; dim < a.rank(); ++dim) difference.add(a.stride(dim) * width_a, 0, a.size(dim) - 1);
  for (int dim = 0; dim < b.rank(); ++dim) difference.add(-b.stride(dim) * width_b, 0, b.size(dim) - 1);
  const auto gap =
      static_cast<int64_t>(reinterpret_cast<uintptr_t>(b.data()) - reinterpret_cast<uintptr_t>(a.data()));
  return difference.reaches(gap - width_a + 1, gap + width_b - 1);
}

bool overlaps_itself(const Tensor& tensor) {
  if (tensor.is_contiguous()) return false;
  // Two different indices first differ in some dimension.
  for (int first = 0; first < tensor.rank(); ++first) {
    if (tensor.size(first) == 1) continue;
    BoundedSum difference;
    difference.add(tensor.stride(first), 1, tensor.size(first) - 1);
    for (int dim = first + 1; dim < tensor.rank(); ++dim)
      difference.add(tensor.stride(dim), 1 - tensor.size(dim), tensor.size(dim) - 1);
    if (difference.reaches(0, 0)) return true;
  }
  return false;
}

}  // namespace tilewright::detail
