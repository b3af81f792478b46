// The steps that need no kernel of their own: GEMMs and copies.
#include "kernels/matmul/dense.hpp"
#include "kernels/messages/evaluator.hpp"
#include "kernels/messages/pass.hpp"
#include "kernels/support/copy.hpp"

namespace tilewright::detail::message {
namespace {

// As [rows, features].
Tensor view_of(Expr operand, const Tensor& stored) {
  Access access = access_of(operand, {stored_form(operand)}).value();
  for (int axis = 0; axis < access.strides.size(); ++axis) access.strides[axis] *= stored.stride(1);
  return Tensor::wrap(stored.slice(1, access.offset, stored.size(1)).data(), stored.dtype(),
                      with_rows(stored.size(0), operand->shape), with_rows(stored.stride(0), access.strides),
                      stored.device());
}

}  // namespace

Tensor matrix_of(const Call& call, Expr operand, const Tensor& stored) {
  Tensor view = view_of(operand, stored);
  if (view.rank() == 2) return view;
  if (view.rank() == 3 && view.size(0) == 1) return view.select(0, 0);
  if (!view.is_contiguous()) {
    const Tensor strided = std::exchange(view, call.empty_like(view));
    copy(call.stream(), view, strided);
  }
  return view.reshape({view.numel() / view.size(-1), view.size(-1)});
}

Runner library_call(const Step& step, bool allows_tf32) {
  return [x = step.stores()[0], allows_tf32](Execution& run) {
    const Tensor& out = run.allocate(x);
    const auto matrix = [&](size_t n) {
      return matrix_of(run.call, x[n], run.tensors.at(stored_form(x[n])));
    };
    if (x->kind == Kind::Outer) return contract_rows(run.call, matrix(0), matrix(1), out, allows_tf32);
    if (x->kind == Kind::Linear) {
      return multiply_matrices(run.call, matrix(0), matrix(1),
                               out.reshape({out.numel() / x->shape[-1], x->shape[-1]}), allows_tf32);
    }
    for (int64_t start = 0; const Expr piece : x->operands) {
      const int64_t stop = start + piece->shape[x->axis];
      copy(run.call.stream(), out.reshape(with_rows(1, x->shape)).slice(x->axis + 1, start, stop),
           view_of(piece, run.tensors.at(stored_form(piece))));
      start = stop;
    }
  };
}

}  // namespace tilewright::detail::message
