#include "arrays.hpp"

#include <nanobind/stl/string.h>

namespace tilewright::python::detail {
namespace {

namespace nb = nanobind;

bool is_aligned(const dlpack::DLTensor& array) {
  const std::optional<DType> type = dlpack::type_of(array.dtype);
  return !type || (reinterpret_cast<uintptr_t>(array.data) + array.byte_offset) % size_of(*type) == 0;
}

// nanobind parses the buffer or the capsule. It fails if a stride is not a whole number of elements.
template <class... Access>
std::optional<View> parse(nb::handle object, std::vector<nb::object>& kept) {
  using Foreign = nb::ndarray<nb::device::cpu, Access...>;
  auto foreign = std::make_unique<Foreign>();
  if (!nb::try_cast(object, *foreign, false) || !foreign->is_valid()) return std::nullopt;
  const void* const data = foreign->data();
  const dlpack::DLTensor array{const_cast<void*>(data),
                               {dlpack::kDLCPU, 0},
                               static_cast<int32_t>(foreign->ndim()),
                               foreign->dtype(),
                               const_cast<int64_t*>(foreign->shape_ptr()),
                               const_cast<int64_t*>(foreign->stride_ptr())};
  kept.push_back(
      nb::capsule(foreign.release(), [](void* own) noexcept { delete static_cast<Foreign*>(own); }));
  return View{array, Foreign::ReadOnly};
}

bool holds_native_numbers(nb::handle ndarray) {
  const nb::object dtype = ndarray.attr("dtype");
  return dtype.attr("isnative").is(Py_True) &&
         nb::cast<std::string>(dtype.attr("kind")).find_first_of("biuf") == 0;
}

std::optional<dlpack::DLTensor> borrow(const Torch& torch, nb::handle tensor) {
  if (dlpack::DLTensor array; torch.api->dltensor_from_py_object_no_sync(tensor.ptr(), &array) == 0)
    return array;
  PyErr_Clear();
  return std::nullopt;
}

// A GPU's memory cannot be read without waiting for it.
std::optional<size_t> digest_of(const Tensor& dense) {
  if (dense.device().kind() == DeviceKind::Cuda) return std::nullopt;
  const std::string_view bytes(static_cast<const char*>(dense.data()),
                               dense.numel() * size_of(dense.dtype()));
  return std::hash<std::string_view>()(bytes);
}

}  // namespace

std::optional<View> view_of(nb::handle array, std::vector<nb::object>& kept) {
  std::optional<View> view = parse(array, kept);
  if (!view) view = parse<nb::ro>(array, kept);
  if (view && is_aligned(view->array)) return view;

  // NumPy copies an unaligned view, or a field of a record array.
  const bool is_buffer = PyObject_CheckBuffer(array.ptr()) != 0;
  if (!is_buffer && !view) return std::nullopt;
  const nb::object original =
      nb::module_::import_("numpy").attr(is_buffer ? "asarray" : "from_dlpack")(array);
  if (!holds_native_numbers(original)) return std::nullopt;
  const nb::object copy = original.attr("copy")("K");
  view = parse(copy, kept);
  if (!view) return std::nullopt;
  return View{view->array, !original.attr("flags").attr("writeable").is(Py_True), original, copy};
}

std::optional<View> view_of(const Torch& torch, nb::handle tensor) {
  std::optional<dlpack::DLTensor> array = borrow(torch, tensor);
  if (!array) return std::nullopt;
  const bool is_read_only = torch.is_inference(tensor).is(Py_True) && !torch.is_inference_mode().is(Py_True);
  // DLPack has no bit for a negation that torch has put off, as it does for the parts of complex numbers.
  if (is_aligned(*array) && !torch.is_neg(tensor).is(Py_True)) return View{*array, is_read_only};

  const nb::object original = tensor.attr("data");
  const nb::object copy = original.attr("clone")();
  bool is_expanded = false;  // so that nothing could be written back
  for (int dim = 0; dim < array->ndim; ++dim)
    is_expanded |= array->shape[dim] > 1 && array->strides[dim] == 0;
  array = borrow(torch, copy);
  if (!array) return std::nullopt;
  return View{*array, is_read_only || is_expanded, original, copy};
}

StandIn::StandIn(View view, Tensor tensor)
    : view_(std::move(view)), tensor_(std::move(tensor)), digest_(digest_of(tensor_)) {}

// An input is left alone, since its pages may be protected, or another thread may be updating it.
void StandIn::write_back() const {
  if (!digest_ || digest_ != digest_of(tensor_)) view_.original[nb::ellipsis()] = view_.copy;
}

}  // namespace tilewright::python::detail
