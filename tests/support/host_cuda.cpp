#include "tests/support/host_cuda.hpp"

#include <map>
#include <mutex>

#include "backends/cpu/compiler.hpp"
#include "backends/cuda/architecture.hpp"
#include "backends/cuda/generate.hpp"
#include "backends/cuda/launch.hpp"
#include "backends/cuda/nvrtc.hpp"
#include "backends/runtime/backend.hpp"
#include "backends/runtime/embedded.hpp"
#include "backends/runtime/process.hpp"
#include "backends/runtime/system.hpp"
#include "tests/support/fibres.hpp"
#include "tilewright/detail/dump.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::testing {
namespace {

using namespace detail;

using ThreadEntry = void (*)(tw::HostBlock*, void**);

ThreadEntry compile_for_host(const std::string& name, const cuda::Source& source) {
  const std::filesystem::path root = TILEWRIGHT_SOURCE_DIR;
  const std::filesystem::path stand_ins = root / "tests/support/host_cuda";
  const std::string text = source.text + format(
                                             "extern \"C\" [[gnu::visibility(\"default\")]] void "
                                             "entry(tw::HostBlock* block, void** parameters) {\n"
                                             "  tw::run_thread(tw::{}, block, parameters);\n}\n",
                                             source.function);
  const std::string key = format(
      "host CUDA {}\n{}{}{}{}", embedded_digest(), read_file(stand_ins / "thread_state.hpp").value_or(""),
      read_file(stand_ins / "backends/cuda/prelude/ptx.hpp").value_or(""),
      read_file(stand_ins / "backends/cuda/prelude/ptx_dot.hpp").value_or(""), text);
  const CacheEntry library = find_or_compile(name, key, [&] {
    const RemoveOnExit input(temporary_beside(cache_folder() / "host.cpp"));
    const RemoveOnExit output(temporary_beside(cache_folder() / "host.so"));
    replace_file(input.path(), text);
    const ProcessResult result = run_process({cpu::find_compiler(),
                                              "-std=c++17",
                                              "-Og",
                                              "-pipe",
                                              "-shared",
                                              "-nostdlib",
                                              "-fPIC",
                                              "-fvisibility=hidden",
                                              "-fwrapv",
                                              "-fno-strict-aliasing",
                                              "-w",
                                              "-I",
                                              stand_ins,
                                              "-I",
                                              root,
                                              input.path(),
                                              "-o",
                                              output.path(),
                                              "-lm",
                                              "-lc",
                                              "-lgcc"});
    if (result.failed)
      fail(ErrorKind::Internal, "the CUDA source does not compile for the host:\n{}\n{}", result.output,
           text);
    return read_file(output.path()).value_or("");
  });
  return reinterpret_cast<ThreadEntry>(const_cast<void*>(cpu::load_symbol(library, "entry")));
}

class HostCudaBackend final : public Backend {
 public:
  explicit HostCudaBackend(int architecture)
      : Backend(DeviceKind::Cuda, 100 + architecture, cuda::properties_of(architecture)) {}

  std::string description() const override { return "CUDA source on the host"; }
  bool uses_alignment() const override { return true; }
  void* allocate(size_t bytes, void* stream) override { return Backend::allocate(bytes + bytes % 2, stream); }
  void synchronize() override { cuda::deliver(reports_); }
  void synchronize_stream(void* /*stream*/) override { synchronize(); }
  void poll(void* /*stream*/) override { synchronize(); }

  std::unique_ptr<Executable> compile(const Specialization& kernel) override {
    cuda::Source source = cuda::generate_and_dump(kernel, cuda::target_of(properties()));
    constexpr std::array kOthers{80, 86, 100, 120};
    const int other = kOthers[std::hash<std::string>()(source.text) % kOthers.size()];
    if (has_nvrtc()) {
      cuda::compile(kernel.function.name, source.text, properties().architecture);
      cuda::compile(kernel.function.name, cuda::generate(kernel, {other, properties().shared_memory}).text,
                    other);
    }
    return std::make_unique<HostKernel>(*this, kernel.function, std::move(source));
  }

 private:
  class HostKernel final : public Executable {
   public:
    HostKernel(HostCudaBackend& device, const ir::Function& function, cuda::Source source)
        : device_(device),
          name_(function.name),
          source_(std::move(source)),
          entry_(compile_for_host(function.name, source_)),
          first_message_(register_messages(function)) {}

    void launch(const Launch& launch) const override {
      const std::lock_guard lock(device_.mutex_);  // as on one stream
      if (launch.on_failure == OnFailure::Raise) blame_earlier_call(name_, [&] { device_.synchronize(); });
      const bool waits = source_.text.find("barrier") != std::string::npos ||
                         source_.text.find("across_threads") != std::string::npos;
      FibreBlock block(source_.threads, source_.shared_bytes, waits);
      std::vector<cuda::TensorMap> maps(source_.tensor_maps.size());
      for (size_t n = 0; n < maps.size(); ++n)
        new (&maps[n]) cuda::TensorMapFields(source_.tensor_maps[n](launch.parameters));
      cuda::launch_in_pieces(launch, &device_.reports_, first_message_, maps,
                             [&](int64_t x, int64_t y, int64_t z, void** parameters) {
                               if (y > 65535 || z > 65535)
                                 fail(ErrorKind::Internal, "a GPU refuses this grid");
                               for (int64_t n = 0; n < x * y * z; ++n) {
                                 block.block[0] = static_cast<int>(n % x);
                                 block.block[1] = static_cast<int>(n / x % y);
                                 block.block[2] = static_cast<int>(n / x / y);
                                 block.run([&] { entry_(&block, parameters); });
                               }
                             });
    }

   private:
    HostCudaBackend& device_;
    std::string name_;
    cuda::Source source_;
    ThreadEntry entry_;
    int first_message_;
  };

  std::mutex mutex_;
  cuda::Reports reports_{};
};

}  // namespace

Device host_cuda_device(int architecture) {
  static auto* const backends = new std::map<int, HostCudaBackend>;
  return Device(backends->try_emplace(architecture, architecture).first->second);
}

bool has_nvrtc() {
  static const bool found = [] {
    try {
      cuda::require_nvrtc();
      return true;
    } catch (const Error&) {
      return false;
    }
  }();
  return found;
}

}  // namespace tilewright::testing
