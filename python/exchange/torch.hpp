// PyTorch, reached through DLPack's table of functions and through Python, and so without linking it.
#pragma once

#include <map>
#include <mutex>

#include "dlpack.hpp"

namespace tilewright::python::detail {

// Found once, and never released.
struct Torch {
  // Null until something has imported it.
  static const Torch* find();

  bool is_tensor(nanobind::handle object) const {
    return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(tensor_type.ptr())) != 0;
  }

  nanobind::handle module;
  nanobind::handle tensor_type;
  const dlpack::DLPackExchangeAPI* api;  // null before PyTorch 2.10
  nanobind::handle is_neg;
  nanobind::handle is_inference;
  nanobind::handle is_inference_mode;
  nanobind::handle new_empty;
  nanobind::handle dtype_keyword;  // a tuple
  nanobind::handle thread_count;
  nanobind::handle is_deterministic;
  std::array<nanobind::handle, static_cast<size_t>(DType::F64) + 1> dtypes;
};

// Workspace comes straight from torch's allocator. A result is made through Python, since only such a tensor
// has a storage of torch's own, which record_stream and compiled CUDA graphs rely on.
class TorchMemory final : public Allocator {
 public:
  // Results are on the device of `model`, which must live until `end_call`.
  TorchMemory(const Torch& torch, nanobind::handle model) : torch_(torch), model_(model) {}

  void* allocate(size_t bytes, const Stream& stream) override;
  void deallocate(void* data, size_t bytes, const Stream& stream) noexcept override;
  Tensor allocate_result(DType dtype, const Shape& shape, const Stream& stream) override;

  // These need the GIL.
  nanobind::object give(const Tensor& tensor);
  void end_call();

 private:
  nanobind::object new_empty(DType dtype, const Shape& shape) const;

  const Torch& torch_;
  nanobind::handle model_;
  std::vector<std::pair<Tensor, nanobind::handle>> results_;  // the Tensor owns the object; under the GIL
  std::mutex mutex_;
  std::map<void*, dlpack::DLManagedTensorVersioned*> workspace_;
};

}  // namespace tilewright::python::detail
