// Finds the memory of a Python array. Where kernels cannot work on that, a copy stands in for it.
#pragma once

#include "torch.hpp"

namespace tilewright::python::detail {

struct View {
  dlpack::DLTensor array;
  bool is_read_only;
  // These two are set if `array` describes a copy. Assigning to `original[...]` updates the caller's array.
  nanobind::object original = {};
  nanobind::object copy = {};
};

// Neither finds anything in an object that is no array of numbers. `kept` gets what holds on to the memory.
std::optional<View> view_of(nanobind::handle array, std::vector<nanobind::object>& kept);
std::optional<View> view_of(const Torch& torch, nanobind::handle tensor);

// A copy that the function may write. No signature says whether it does, so its contents tell.
class StandIn {
 public:
  StandIn(View view, Tensor tensor);

  void write_back() const;

 private:
  View view_;
  Tensor tensor_;
  std::optional<size_t> digest_;
};

}  // namespace tilewright::python::detail
