// Arrays, errors and settings, as they cross between Python and C++.
#include <utility>

#include "arrays.hpp"
#include "interpreter.hpp"
#include "tilewright/detail/format.hpp"
#include "tilewright/python.hpp"

namespace tilewright::python::detail {
namespace {

using tilewright::detail::fail;

std::string describe(nb::handle object) {
  if (object.is_none()) return "None";
  const nb::object dtype = nb::getattr(object, "dtype", nb::none());
  return "of type " + std::string(nb::inst_name(object).c_str()) +
         (dtype.is_none() ? "" : " of " + std::string(nb::str(dtype).c_str()));
}

template <class... Access>
nb::object numpy_view(const Tensor& tensor) {
  const nb::capsule owner(new Tensor(tensor), [](void* own) noexcept { delete static_cast<Tensor*>(own); });
  const std::vector<size_t> sizes(tensor.shape().begin(), tensor.shape().end());
  static int64_t nothing = 0;  // NumPy takes no null address
  return nb::ndarray<nb::numpy, Access...>(tensor.numel() > 0 ? tensor.data() : &nothing, sizes.size(),
                                           sizes.data(), owner, tensor.strides().begin(),
                                           dlpack::element_of(tensor.dtype()))
      .cast();
}

PyObject* exception_for(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::Value: return PyExc_ValueError;
    case ErrorKind::Type: return PyExc_TypeError;
    case ErrorKind::Index: return PyExc_IndexError;
    case ErrorKind::File: return PyExc_OSError;
    default: return PyExc_RuntimeError;
  }
}

}  // namespace

Exchange::Exchange(const char* function) : function_(function) { follow_torch(); }

Exchange::~Exchange() {
  if (torch_) torch_->end_call();
}

Tensor Exchange::take(nb::handle array, const char* name) {
  const Torch* torch = Torch::find();
  const bool is_torch = torch != nullptr && torch->is_tensor(array);
  if (is_torch && torch->api == nullptr)
    fail(ErrorKind::System, "{}: Tilewright needs PyTorch 2.10 or later", function_);
  const std::optional<View> view = is_torch ? view_of(*torch, array) : view_of(array, kept_);
  if (!view)
    refuse(array, name,
           is_torch ? "a dense tensor with memory of its own"
                    : "a torch tensor or a NumPy array of bools, integers, or floats of 16 to 64 bits, in "
                      "the machine's byte order");
  const auto [data, place, rank, element, sizes, strides, byte_offset] = view->array;
  if (!dlpack::type_of(element)) refuse(array, name, "of bools, integers, or floats of 16 to 64 bits");
  if (rank > kMaxRank)
    fail(ErrorKind::Value, "{}: {} has rank {}, but the limit is {}", function_, name, rank, kMaxRank);
  const bool on_gpu = place.device_type == dlpack::kDLCUDA;
  if (!on_gpu && place.device_type != dlpack::kDLCPU && place.device_type != dlpack::kDLCUDAHost)
    fail(ErrorKind::Value, "{}: {} is neither on the CPU nor on a CUDA GPU", function_, name);
  const bool is_interpreted = stream_.device().kind() == DeviceKind::Interpreter;
  if (on_gpu && is_interpreted)
    fail(ErrorKind::Value, "{}: {} is on a GPU, but the interpreter takes arrays on the CPU", function_,
         name);
  const Device device = on_gpu           ? Device::cuda(place.device_id)
                        : is_interpreted ? stream_.device()
                                         : Device::cpu();

  if (first_name_ == nullptr) {
    first_name_ = name;
    void* handle = nullptr;
    if (on_gpu && torch->api->current_work_stream(place.device_type, place.device_id, &handle) != 0)
      throw nb::python_error();
    if (is_torch) {
      torch_ = std::make_shared<TorchMemory>(*torch, array);
      stream_ = (handle == nullptr ? Stream(device) : Stream::wrap(device, handle)).with_allocator(torch_);
    }
  } else if (is_torch != (torch_ != nullptr)) {
    fail(ErrorKind::Type, "{}: {} is {}a torch tensor, but {} is{}", function_, name, is_torch ? "" : "not ",
         first_name_, is_torch ? " not" : "");
  }
  const std::shared_ptr<void> owner = view->copy ? keep_alive(view->copy) : nullptr;
  Tensor tensor = from_dlpack(view->array, owner);
  if (is_interpreted)
    tensor = Tensor::wrap(tensor.data(), tensor.dtype(), tensor.shape(), tensor.strides(), device, owner);
  if (view->is_read_only) return tensor.as_read_only();
  if (view->copy) stand_ins_.emplace_back(*view, tensor);
  return tensor;
}

std::vector<Tensor> Exchange::take_list(nb::handle arrays, const char* name) {
  if (!nb::isinstance<nb::list>(arrays) && !nb::isinstance<nb::tuple>(arrays)) refuse(arrays, name, "a list");
  // Another thread may change a list while this call runs.
  const nb::object fixed = kept_.emplace_back(nb::tuple(arrays));
  std::vector<Tensor> tensors;
  tensors.reserve(nb::len(fixed));
  for (const nb::handle array : fixed) tensors.push_back(take(array, name));
  return tensors;
}

void Exchange::refuse(nb::handle argument, const char* name, const char* wanted) const {
  fail(ErrorKind::Type, "{}: {} is {}, but must be {}", function_, name, describe(argument), wanted);
}

void Exchange::refuse_to_narrow(nb::handle number, const char* name, DType type) const {
  fail(ErrorKind::Value, "{}: {} is {}, which does not fit in {}", function_, name, nb::str(number).c_str(),
       type);
}

void Exchange::write_back() const {
  for (const StandIn& stand_in : stand_ins_) stand_in.write_back();
}

nb::object Exchange::give(const Tensor& tensor) const {
  if (torch_) return torch_->give(tensor);
  return tensor.is_read_only() ? numpy_view<nb::ro>(tensor) : numpy_view(tensor);
}

void set_up_module() {
  static bool is_done = false;
  if (std::exchange(is_done, true)) return;
  stop_threads_at_exit();
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      // A message may quote a file, whose bytes need not be UTF-8.
      const std::string_view text = error.what();
      const nb::object message = nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
      PyErr_SetObject(exception_for(error.kind()), message.ptr());
    }
  });
}

void follow_torch() {
  constexpr int kMostThreads = 1024;
  static int threads = 0;
  static bool deterministic = false;
  const Torch* torch = Torch::find();
  if (torch == nullptr) return;
  if (const int now = nb::cast<int>(torch->thread_count()); std::exchange(threads, now) != now)
    set_num_threads(std::min(now, kMostThreads));
  if (const bool now = torch->is_deterministic().is(Py_True); std::exchange(deterministic, now) != now)
    set_deterministic(now);
}

}  // namespace tilewright::python::detail
