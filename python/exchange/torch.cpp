#include "torch.hpp"

#include <nanobind/stl/string_view.h>

#include <algorithm>

#include "interpreter.hpp"

namespace tilewright::python::detail {
namespace {

namespace nb = nanobind;

const dlpack::DLPackExchangeAPI* find_api(nb::handle tensor_type) {
  constexpr const char* kName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(tensor_type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
  const auto* header =
      static_cast<const dlpack::DLPackExchangeAPIHeader*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  while (header != nullptr && header->version.major != dlpack::DLPackVersion().major)
    header = header->prev_api;
  return reinterpret_cast<const dlpack::DLPackExchangeAPI*>(header);
}

nb::object tuple_of(const Shape& shape) {
  nb::object tuple = nb::steal(PyTuple_New(shape.size()));
  if (!tuple) throw nb::python_error();
  for (int dim = 0; dim < shape.size(); ++dim)
    PyTuple_SetItem(tuple.ptr(), dim, nb::int_(shape[dim]).release().ptr());
  return tuple;
}

// A torch tensor that keeps `tensor` alive.
nb::object lend(const Torch& torch, const Tensor& tensor) {
  using Loan = std::pair<Tensor, dlpack::DLManagedTensorVersioned>;
  auto* const loan = new Loan(tensor, {});
  auto& [kept, managed] = *loan;
  managed.manager_ctx = loan;
  managed.deleter = [](dlpack::DLManagedTensorVersioned* self) {
    delete static_cast<Loan*>(self->manager_ctx);
  };
  managed.dl_tensor = {kept.data(),
                       dlpack::place_of(kept.device()),
                       kept.rank(),
                       dlpack::element_of(kept.dtype()),
                       const_cast<int64_t*>(kept.shape().begin()),
                       const_cast<int64_t*>(kept.strides().begin())};
  PyObject* object = nullptr;
  if (torch.api->managed_tensor_to_py_object_no_sync(&managed, &object) != 0) throw nb::python_error();
  return nb::steal(object);
}

}  // namespace

const Torch* Torch::find() {
  static const Torch* found = nullptr;
  if (found != nullptr) return found;
  const nb::handle module = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
  if (!module || !nb::hasattr(module, "Tensor")) return nullptr;

  const auto member = [](nb::handle owner, const char* name) { return nb::getattr(owner, name).release(); };
  const nb::handle type = member(module, "Tensor");
  Torch torch{module.inc_ref(),
              type,
              find_api(type),
              member(type, "is_neg"),
              member(type, "is_inference"),
              member(module, "is_inference_mode_enabled"),
              member(type, "new_empty"),
              nb::make_tuple(nb::steal(PyUnicode_InternFromString("dtype"))).release(),
              member(module, "get_num_threads"),
              member(module, "are_deterministic_algorithms_enabled"),
              {}};
  for (size_t n = 0;
       const char* name : {"bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
                           "float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64"})
    torch.dtypes[n++] = member(module, name);
  return found = new Torch(torch);
}

void* TorchMemory::allocate(size_t bytes, const Stream& stream) {
  auto size = static_cast<int64_t>(bytes);
  dlpack::DLTensor model{nullptr, dlpack::place_of(stream.device()), 1, dlpack::element_of(DType::U8), &size};
  dlpack::DLManagedTensorVersioned* memory = nullptr;
  std::string cause;
  const auto note = [](void* to, const char* /*kind*/, const char* message) {
    *static_cast<std::string*>(to) = message;
  };
  if (torch_.api->managed_tensor_allocator(&model, &memory, &cause, note) != 0) {
    throw_if_exiting();
    // Callers catch this type, to try again with a smaller batch.
    const nb::gil_scoped_acquire held;
    const bool is_full = cause.find("out of memory") != std::string::npos;
    PyErr_SetString(is_full ? torch_.module.attr("OutOfMemoryError").ptr() : PyExc_RuntimeError,
                    cause.c_str());
    throw nb::python_error();
  }
  void* const data = static_cast<std::byte*>(memory->dl_tensor.data) + memory->dl_tensor.byte_offset;
  const std::lock_guard lock(mutex_);
  workspace_[data] = memory;
  return data;
}

void TorchMemory::deallocate(void* data, size_t /*bytes*/, const Stream& /*stream*/) noexcept {
  const std::lock_guard lock(mutex_);
  dlpack::DLManagedTensorVersioned* const memory = workspace_.extract(data).mapped();
  memory->deleter(memory);
}

Tensor TorchMemory::allocate_result(DType dtype, const Shape& shape, const Stream& stream) {
  throw_if_exiting();
  const nb::gil_scoped_acquire held;
  if (!model_) return Tensor::empty(dtype, shape, stream);
  nb::object object = new_empty(dtype, shape);
  dlpack::DLTensor array;
  if (torch_.api->dltensor_from_py_object_no_sync(object.ptr(), &array) != 0) throw nb::python_error();
  const std::shared_ptr<PyObject> owner = keep_alive(std::move(object));
  void* const data = static_cast<std::byte*>(array.data) + array.byte_offset;
  const Shape strides = tilewright::detail::row_major_strides(shape);
  return results_.emplace_back(Tensor::wrap(data, dtype, shape, strides, stream.device(), owner), owner.get())
      .first;
}

nb::object TorchMemory::give(const Tensor& tensor) {
  if (tensor.numel() == 0) return new_empty(tensor.dtype(), tensor.shape());
  const auto own = std::ranges::find_if(results_, [&](const auto& result) {
    return result.first.data() == tensor.data() && result.first.dtype() == tensor.dtype();
  });
  if (own == results_.end()) return lend(torch_, tensor);
  nb::object object = nb::borrow(own->second);
  if (own->first.shape() != tensor.shape() || own->first.strides() != tensor.strides())
    object.attr("as_strided_")(tuple_of(tensor.shape()), tuple_of(tensor.strides()));
  results_.erase(own);  // another view of it needs an object of its own
  return object;
}

void TorchMemory::end_call() {
  results_.clear();
  model_ = {};
}

nb::object TorchMemory::new_empty(DType dtype, const Shape& shape) const {
  const nb::object sizes = tuple_of(shape);
  const std::array arguments{model_.ptr(), sizes.ptr(), torch_.dtypes[static_cast<size_t>(dtype)].ptr()};
  nb::object object =
      nb::steal(PyObject_Vectorcall(torch_.new_empty.ptr(), arguments.data(), 2, torch_.dtype_keyword.ptr()));
  if (!object) throw nb::python_error();
  return object;
}

}  // namespace tilewright::python::detail
