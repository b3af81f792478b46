#include "backends/precompile/library_writer.hpp"

#include <future>

#include "backends/cpu/compiler.hpp"
#include "backends/cpu/emit.hpp"
#include "backends/cuda/architecture.hpp"
#include "backends/cuda/nvrtc.hpp"
#include "backends/runtime/embedded.hpp"
#include "backends/runtime/system.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail {
namespace {

// A compiler reads this far faster than a list of numbers.
std::string string_literal(std::string_view bytes) {
  constexpr size_t kInALine = 256;
  std::string text = "\"";
  for (size_t n = 0; n < bytes.size(); ++n) {
    if (n % kInALine == 0) text += "\"\n    \"";
    text += '\\';
    for (const int shift : {6, 3, 0})
      text += static_cast<char>('0' + (static_cast<uint8_t>(bytes[n]) >> shift & 7));
  }
  return text + '"';
}

std::vector<std::string> compile_all(const Recorder::Sources& kernels, int architecture) {
  std::vector<const Recorder::Kept*> jobs;
  jobs.reserve(kernels.size());
  for (const auto& [print, kept] : kernels) jobs.push_back(&kept);
  std::vector<std::string> cubins(jobs.size());
  std::atomic<size_t> next = 0;
  std::vector<std::future<void>> workers(get_num_threads());
  for (std::future<void>& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      for (size_t n = next++; n < jobs.size(); n = next++) {
        cubins[n] = cuda::compile(jobs[n]->kernel, jobs[n]->source, architecture);
        if (!cubins[n].starts_with("\177ELF"))
          fail(ErrorKind::System, "this NVRTC makes no cubins for sm_{}", architecture);
      }
    });
  }
  for (std::future<void>& worker : workers) worker.get();
  return cubins;
}

}  // namespace

std::string LibraryWriter::add_row(const std::string& target, const std::string& print) {
  std::string code = format("tilewright_{}_{}_{}", name_, target, rows_.size());
  rows_.push_back(format(R"({"{}", "{}", {}})", target, print, code));
  return code;
}

void LibraryWriter::add_cpu_target(const cpu::Target& target, const Recorder::Sources& kernels, int shards) {
  std::vector<std::vector<std::pair<std::string, std::string>>> exports(shards);
  for (const auto& [print, kept] : kernels) {
    const std::string code = add_row(target.name, print);
    declarations_ += format("extern \"C\" const char {}[];\n", code);
    exports[rows_.size() % shards].emplace_back(code, kept.source);
  }
  // These follow the flags of the user's build.
  const std::string flags =
      join(cpu::compiler_flags(target), " ") + " -fno-fast-math -fno-math-errno -fno-lto";
  constexpr std::string_view kHead =
      R"(// Naming the headers and the flags has this file rebuilt when they change: {0} {1}
// The linker keeps one copy of an inline function, which must not be another target's.
#define tw tw_{2}_{3}
#define hwy hwy_{2}_{3}
)";
  const std::string head = format(kHead, embedded_digest(), flags, name_, target.name);
  for (int shard = 0; shard < shards; ++shard)
    update_file(folder_ / format("{}_{}.cpp", target.name, shard),
                head + cpu::library_source(exports[shard]));
  update_file(folder_ / (target.name + ".flags"), flags + "\n");
  for (const auto [file, content] : embedded_files()) update_file(folder_ / "include" / file, content);
}

void LibraryWriter::add_architecture(int architecture, const Recorder::Sources& kernels) {
  const std::vector<std::string> cubins = compile_all(kernels, architecture);
  auto cubin = cubins.begin();
  for (const auto& [print, kept] : kernels) {
    declarations_ += format("alignas(16) const char {}[] = {};\n",
                            add_row(cuda::target_name(architecture), print), string_literal(*cubin++));
  }
}

void LibraryWriter::finish(Coverage coverage) const {
  constexpr std::string_view kTable = R"(#include <tilewright/precompile.hpp>

{}
constexpr tilewright::detail::PrecompiledKernel kKernels[] = {
    {}};

// Before the program's own constructors, which may launch kernels.
extern "C" [[gnu::constructor(101)]] void tilewright_add_{}() {
  tilewright::detail::add_precompiled(kKernels, tilewright::detail::Coverage({}));
}
)";
  update_file(folder_ / "table.cpp",
              format(kTable, declarations_, join(rows_, ",\n    "), name_, static_cast<int>(coverage)));
}

}  // namespace tilewright::detail
