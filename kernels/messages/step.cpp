#include "kernels/messages/step.hpp"

#include <algorithm>

namespace tilewright::detail::message {
namespace {

bool is_contiguous(const Access& access, const Shape& shape) {
  const Shape dense = row_major_strides(shape);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && access.strides[axis] != dense[axis]) return false;
  }
  return true;
}

Exprs roots_of(const Step& step) {
  Exprs roots = step.stores();
  roots.insert(roots.end(), step.aggregates.begin(), step.aggregates.end());
  return roots;
}

// Those that have a tile with rows, and so not the matrices of products.
ExprSet tiled_nodes(const Step& step) {
  ExprSet nodes = cone(roots_of(step), [&](Expr x) { return access_of(x, step.reads).has_value(); });
  if (step.has_dots) std::erase_if(nodes, [](Expr x) { return x->place == Place::Shared; });
  return nodes;
}

// Passes the demand for a slice, or for the whole, from the stores down to the reads.
class Slicer {
 public:
  Slicer(const Step& step, int count, int64_t widest) : reads_(step.reads), count_(count), widest_(widest) {
    for (const Expr root : roots_of(step)) demand(root, divides(root));
  }

  std::optional<Slicing> result() const {
    Slicing slicing{count_};
    for (const auto& [x, is_cut] : is_cut_) {
      if (is_cut) slicing.cut.insert(x);
    }
    return is_possible_ ? std::optional(slicing) : std::nullopt;
  }

 private:
  bool divides(Expr x) const { return x->width() > 1 && x->shape[leading_axis(x->shape)] % count_ == 0; }

  void demand(Expr x, bool is_cut) {
    const auto [known, is_new] = is_cut_.emplace(x, is_cut);
    is_possible_ &= known->second == is_cut && (is_cut ? divides(x) : x->width() * count_ <= widest_);
    if (!is_new || !is_possible_ || reads_.contains(x)) return;
    if (x->kind == Kind::Reshape) return demand(x[0], is_cut);
    if (access_of(x, reads_)) return;
    const int axis = leading_axis(x->shape);
    const bool has_axis =
        x->kind == Kind::Slice || x->kind == Kind::Cat || x->kind == Kind::Reduce || x->kind == Kind::Share;
    if (is_cut &&
        ((has_axis && x->axis <= axis) || (x->kind == Kind::Transpose && axis >= x->shape.size() - 2)))
      is_possible_ = false;
    for (const Expr operand : x->operands) {
      const int aligned = axis - x->shape.size() + operand->shape.size();
      demand(operand, is_cut && aligned >= 0 && operand->shape[aligned] > 1);
    }
  }

  const ExprSet& reads_;
  int count_;
  int64_t widest_;
  bool is_possible_ = true;
  std::map<Expr, bool> is_cut_;
};

}  // namespace

Shape Slicing::shape_of(Expr x) const {
  Shape shape = x->shape;
  if (cut.contains(x)) shape[leading_axis(shape)] /= count;
  return shape;
}

Exprs Step::row_work() const {
  Exprs work = row_stores;
  for (const Exprs* sums : {&aggregates, &totals}) {
    for (const Expr sum : *sums) work.insert(work.end(), sum->operands.begin(), sum->operands.end());
  }
  return work;
}

Exprs Step::stores() const {
  Exprs all = row_stores;
  all.insert(all.end(), node_stores.begin(), node_stores.end());
  all.insert(all.end(), totals.begin(), totals.end());
  return all;
}

bool is_edge_product(Expr x) {
  return (x->kind == Kind::Linear && x->place == Place::Edge) ||
         (x->kind == Kind::Outer && x->over == Place::Edge);
}

int64_t bytes_of_matrices(const ExprSet& nodes) {
  ExprSet matrices;
  for (const Expr x : nodes) {
    if (is_edge_product(x) && x->kind == Kind::Linear) matrices.insert(x[1]);
  }
  int64_t bytes = 0;
  for (const Expr matrix : matrices) bytes += padded_width(matrix->shape) * size_of(matrix->type);
  return bytes;
}

std::optional<Access> access_of(Expr x, const ExprSet& reads) {
  if (reads.contains(x)) {
    if (x->kind == Kind::Scalar || x->kind == Kind::Degree) return std::nullopt;
    return Access{x, row_major_strides(x->shape)};
  }
  std::optional<Access> access = x->is_view() ? access_of(x[0], reads) : std::nullopt;
  if (!access) return std::nullopt;
  if (x->kind == Kind::Slice) access->offset += x->attribute * access->strides[x->axis];
  if (x->kind == Kind::Transpose) std::swap(access->strides[-1], access->strides[-2]);
  if (x->kind == Kind::Reshape) {
    if (!is_contiguous(*access, x[0]->shape)) return std::nullopt;
    access->strides = row_major_strides(x->shape);
  }
  return access;
}

int leading_axis(const Shape& shape) {
  return static_cast<int>(std::ranges::find_if(shape, [](int64_t extent) { return extent > 1; }) -
                          shape.begin());
}

Slicing slice_features(const Step& step, int narrowest) {
  constexpr int kVector = 4;  // floats in a wide access
  constexpr int kMostUnevenSlices = 16;
  if (step.has_dots) return {};
  const Expr widest = std::ranges::max(tiled_nodes(step), {}, [](Expr x) { return x->width(); });
  const int64_t most = widest->width() / narrowest;
  for (int64_t count = most; count > 1; --count) {
    const bool is_aligned = widest->width() / count % kVector == 0 || most > kMostUnevenSlices;
    if (widest->shape[leading_axis(widest->shape)] % count != 0 || !is_aligned) continue;
    if (const std::optional<Slicing> slicing =
            Slicer(step, static_cast<int>(count), widest->width()).result())
      return *slicing;
  }
  return {};
}

int64_t padded_width(const Shape& shape) {
  int64_t width = 1;
  for (const int64_t extent : shape) width *= next_power_of_two(extent);
  return width;
}

int64_t widest_row(const Step& step) {
  int64_t widest = 1;
  for (const Expr x : tiled_nodes(step)) widest = std::max(widest, padded_width(step.slicing.shape_of(x)));
  return widest;
}

Expr stored_form(Expr operand) {
  Expr base = operand;
  while (base->is_view() && access_of(operand, {base[0]})) base = base[0];
  return without_reshapes(base);
}

}  // namespace tilewright::detail::message
