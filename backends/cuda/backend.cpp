// An NVIDIA GPU as a device. All work goes to the caller's stream, in the primary context.
#include "backends/runtime/backend.hpp"

#include <map>
#include <mutex>

#include "backends/cuda/architecture.hpp"
#include "backends/cuda/driver.hpp"
#include "backends/cuda/failures.hpp"
#include "backends/cuda/generate.hpp"
#include "backends/cuda/memory.hpp"
#include "backends/cuda/nvrtc.hpp"
#include "backends/cuda/table_pool.hpp"
#include "backends/runtime/precompiled.hpp"
#include "backends/runtime/system.hpp"
#include "tilewright/precompile.hpp"

namespace tilewright::detail {
namespace cuda {
namespace {

int open_device(int index) {
  int device = 0;
  driver().check(driver().device(&device, index), "cannot open the GPU");
  return device;
}

int attribute(int index, int which) {
  int value = 0;
  driver().check(driver().device_attribute(&value, which, open_device(index)),
                 "cannot read the GPU's properties");
  return value;
}

// The best comes first. A cubin also runs on the later GPUs of its generation.
std::vector<int> precompiled_architectures(int architecture) {
  std::vector<int> found;
  for (int older = architecture; older / 10 == architecture / 10; --older) {
    if (has_precompiled_for(target_name(older))) found.push_back(older);
  }
  return found;
}

// Throws if the GPU cannot be used. It opens no context.
DeviceProperties examine(int index) {
  const int architecture =
      10 * attribute(index, kComputeCapabilityMajor) + attribute(index, kComputeCapabilityMinor);
  if (architecture < kOldestArchitecture) {
    fail(ErrorKind::System, "cuda:{} is sm_{}, but Tilewright needs sm_{} or later", index, architecture,
         kOldestArchitecture);
  }
  int version = 0;
  driver().check(driver().version(&version), "cannot read the driver's version");
  choose_nvrtc_for(version / 1000);
  if (precompiled_architectures(architecture).empty() && is_jit_enabled()) require_nvrtc();
  return {architecture, attribute(index, kMultiprocessorCount),
          attribute(index, kMaxSharedMemoryPerBlockOptIn)};
}

void encode(const TensorMapFields& fields, TensorMap& map) {
  // The driver numbers unsigned types of 1, 2 and 4 bytes from 0, and swizzles of 32, 64 and 128 bytes
  // from 1.
  const int type = std::countr_zero(static_cast<unsigned>(fields.element_bytes));
  const int swizzle = fields.swizzle == 0 ? 0 : std::countr_zero(static_cast<unsigned>(fields.swizzle / 16));
  constexpr std::array<uint32_t, 4> kEachElement{1, 1, 1, 1};
  driver().check(
      driver().encode_tensor_map(&map, type, 4, fields.address, fields.sizes.data(), fields.strides.data(),
                                 fields.box.data(), kEachElement.data(), 0, swizzle, kL2Promotion128, 0),
      "cannot describe a tensor to the GPU");
}

class CudaBackend final : public Backend {
 public:
  static CudaBackend* open(int index) {
    const DeviceProperties properties = examine(index);
    Handle context = nullptr;
    driver().check(driver().retain_primary_context(&context, open_device(index)), "cannot open the GPU");
    const ContextScope scope(context);
    const RelaxedCapture relaxed;
    return new CudaBackend(index, properties, context);
  }

  std::string description() const override {
    std::array<char, 256> name{};
    api_.check(api_.device_name(name.data(), name.size() - 1, open_device(index())),
               "cannot read the GPU's name");
    return name.data();
  }

  bool uses_host_memory() const override { return false; }
  bool uses_alignment() const override { return true; }

  void* allocate(size_t bytes, void* stream) override {
    const ContextScope scope(context_);
    lifetimes_.collect();
    return memory_.allocate(bytes, stream);
  }

  void deallocate(void* data, void* stream) noexcept override {
    release_in(context_, [&] { memory_.deallocate(data, stream); });
  }

  std::shared_ptr<UseTracker> track_uses(const Stream& home,
                                         const std::shared_ptr<const void>& memory) override {
    return lifetimes_.track_uses(home, memory);
  }

  void zero(void* data, size_t bytes, void* stream) override {
    const ContextScope scope(context_);
    api_.check(api_.set_bytes(data, 0, bytes, stream), "cannot clear GPU memory");
  }

  void upload(void* to, const void* from, size_t bytes, void* stream) override {
    const ContextScope scope(context_);
    if (is_capturing(stream))
      fail(ErrorKind::Value, "host values cannot be copied to the GPU while the stream is being captured");
    api_.check(api_.upload(to, from, bytes, stream), "cannot copy to the GPU");
    api_.check(api_.synchronize_stream(stream), "cannot copy to the GPU");
  }

  void download(void* to, const void* from, size_t bytes, void* stream) override {
    const ContextScope scope(context_);
    api_.check(api_.download(to, from, bytes, stream), "cannot copy from the GPU");
    api_.check(api_.synchronize_stream(stream), "cannot copy from the GPU");
  }

  void copy(void* to, const void* from, size_t bytes, void* stream) override {
    const ContextScope scope(context_);
    api_.check(api_.copy(to, from, bytes, stream), "cannot copy on the GPU");
  }

  void with_table(std::span<const int64_t> words, void* stream,
                  const std::function<void(const int64_t*)>& use) override {
    const ContextScope scope(context_);
    tables_.carry(words, stream, lifetimes_.capture_on(stream).get(), use);
  }

  std::shared_ptr<void> create_stream() override {
    const ContextScope scope(context_);
    Handle stream = nullptr;
    api_.check(api_.create_stream(&stream, 0), "cannot create a stream");
    return {stream, [this](Handle own) { release_in(context_, [&] { api_.destroy_stream(own); }); }};
  }

  void synchronize_stream(void* stream) override {
    const ContextScope scope(context_);
    const Status status = api_.synchronize_stream(stream);
    poll(stream);
    api_.check(status, "work on the GPU failed");
  }

  void synchronize() override {
    failures_.await();
    lifetimes_.collect();
  }

  void poll(void* stream) override {
    lifetimes_.collect();
    failures_.poll(stream);
  }

  bool is_capturing(void* stream) const override {
    const ContextScope scope(context_);  // the default stream is the current context's
    return api_.is_capturing(stream);
  }

  double seconds_for(const std::function<void()>& work, void* stream) override {
    const ContextScope scope(context_);
    const auto record = [&] {
      Event event = api_.new_event(0, "cannot time a kernel");
      api_.check(api_.record_event(event.get(), stream), "cannot time a kernel");
      return event;
    };
    // The GPU is kept busy until all is queued, or it would also time the host.
    std::call_once(has_pause_, [&] {
      const Source source = pause_source();
      const void* cubin = find_cubin(source);
      pause_ = cubin != nullptr ? load("pause", source, cubin) : compile_and_load("pause", source);
    });
    api_.check(api_.launch(pause_, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr), "cannot time a kernel");
    const Event start = record();
    work();
    const Event stop = record();
    synchronize_stream(stream);
    float milliseconds = 0;
    api_.check(api_.elapsed_time(&milliseconds, start.get(), stop.get()), "cannot time a kernel");
    return milliseconds / 1e3;
  }

  std::unique_ptr<Executable> compile(const Specialization& kernel) override {
    const Source source = generate_and_dump(kernel, target_of(properties()));
    return std::make_unique<CudaKernel>(*this, kernel.function, source,
                                        compile_and_load(kernel.function.name, source));
  }

  std::vector<std::string> precompiled_targets() const override {
    std::vector<std::string> names;
    for (const int architecture : precompiled_architectures(properties().architecture))
      names.push_back(target_name(architecture));
    return names;
  }

  std::unique_ptr<Executable> find_precompiled(const Specialization& kernel) override {
    for (const int architecture : precompiled_architectures(properties().architecture)) {
      const Source source = generate(kernel, {architecture, properties().shared_memory});
      if (const void* cubin = find_precompiled_code(target_name(architecture), source.text))
        return std::make_unique<CudaKernel>(*this, kernel.function, source,
                                            load(kernel.function.name, source, cubin));
    }
    return nullptr;
  }

 private:
  class CudaKernel final : public Executable {
   public:
    CudaKernel(CudaBackend& gpu, const ir::Function& traced, const Source& source, Handle function)
        : gpu_(gpu),
          name_(traced.name),
          function_(function),
          threads_(source.threads),
          shared_bytes_(source.shared_bytes),
          first_message_(register_messages(traced)),
          tensor_maps_(source.tensor_maps) {}

    void launch(const Launch& launch) const override {
      const Driver& api = gpu_.api_;
      const ContextScope scope(gpu_.context_);
      if (launch.on_failure == OnFailure::Raise) blame_earlier_call(name_, [&] { gpu_.poll(launch.stream); });
      std::array<TensorMap, kMaxTensorMaps> maps;
      for (size_t n = 0; n < tensor_maps_.size(); ++n) encode(tensor_maps_[n](launch.parameters), maps[n]);
      launch_in_pieces(launch, gpu_.failures_.reports(), first_message_,
                       std::span(maps).first(tensor_maps_.size()),
                       [&](unsigned x, unsigned y, unsigned z, void** parameters) {
                         const Status status = api.launch(function_, x, y, z, threads_, 1, 1, shared_bytes_,
                                                          launch.stream, parameters, nullptr);
                         if (status != 0)
                           fail(ErrorKind::System, "{}: the launch failed: {}", name_, api.explain(status));
                       });
    }

   private:
    CudaBackend& gpu_;
    const std::string& name_;
    Handle function_;
    int threads_;
    int shared_bytes_;
    int first_message_;
    std::vector<TensorMapRecipe> tensor_maps_;
  };

  CudaBackend(int index, const DeviceProperties& properties, Handle context)
      : Backend(DeviceKind::Cuda, index, properties),
        context_(context),
        lifetimes_(context),
        memory_(index, open_device(index), attribute(index, kMemoryPoolsSupported) != 0, lifetimes_),
        failures_(context) {}

  const void* find_cubin(const Source& source) const {
    for (const std::string& target : precompiled_targets()) {
      if (const void* cubin = find_precompiled_code(target, source.text)) return cubin;
    }
    return nullptr;
  }

  Handle compile_and_load(const std::string& name, const Source& source) {
    return load(name, source, cuda::compile(name, source.text, properties().architecture).c_str());
  }

  // Modules are never unloaded, since a captured graph may hold one, so equal sources share theirs.
  Handle load(const std::string& name, const Source& source, const void* code) {
    const std::lock_guard lock(mutex_);
    if (const auto found = functions_.find(source.text); found != functions_.end()) return found->second;
    const ContextScope scope(context_);
    const RelaxedCapture relaxed;
    const std::string action = format("kernel {} cannot be loaded", name);
    Handle module = nullptr;
    Handle function = nullptr;
    api_.check(api_.load_module(&module, code), action);
    api_.check(api_.module_function(&function, module, source.function.c_str()), action);
    api_.check(api_.set_function_attribute(function, kMaxDynamicSharedBytes, source.shared_bytes), action);
    return functions_[source.text] = function;
  }

  const Driver& api_ = driver();
  Handle context_;
  Lifetimes lifetimes_;
  Memory memory_;
  Failures failures_;
  TablePool tables_;
  std::once_flag has_pause_;
  Handle pause_ = nullptr;
  std::mutex mutex_;
  std::map<std::string, Handle> functions_;  // by source
};

int gpu_count() {
  int count = 0;
  driver().check(driver().device_count(&count), "cannot count the GPUs");
  return count;
}

}  // namespace
}  // namespace cuda

Backend& cuda_backend(int index) {
  static std::mutex mutex;
  static auto* const backends = new std::map<int, Backend*>;
  const std::lock_guard lock(mutex);
  if (const auto found = backends->find(index); found != backends->end()) return *found->second;
  if (const int count = cuda::gpu_count(); index < 0 || index >= count) {
    fail(ErrorKind::Value, "there is no cuda:{}: this machine has {} GPU{}", index, count,
         count == 1 ? "" : "s");
  }
  return *backends->emplace(index, cuda::CudaBackend::open(index)).first->second;
}

int cuda_device_count() {
  int count = 0;
  try {
    count = cuda::gpu_count();
    if (count > 0) cuda::examine(0);
    return count;
  } catch (const Error& error) {
    if (count > 0) warn(format("the GPU is not used: {}", error.what()));
    return 0;
  }
}

}  // namespace tilewright::detail
