#include "tilewright/detail/plugin.hpp"

#include <cstring>
#include <map>
#include <sstream>
#include <utility>

#include "backends/cpu/compiler.hpp"
#include "backends/runtime/process.hpp"
#include "backends/runtime/system.hpp"
#include "tilewright/detail/fork.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kPluginPrelude = R"(#include <tilewright/tilewright.hpp>
namespace tw = tilewright;
namespace tl = tilewright::lang;
namespace mp = tilewright::messages;
)";

// An exception from a global's constructor would leave dlopen with the loader's lock held. So this script
// hides the constructors from the loader, in an array that ends in null.
constexpr std::string_view kLinkerScript = R"(SECTIONS {
  .constructors : ALIGN(8) {
    tilewright_constructors = .;
    KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*)))
    KEEP(*(.init_array))
    QUAD(0)
  }
} INSERT AFTER .data;
)";

thread_local Definitions* announced = nullptr;

// A failed static assertion is reported in a header, so this finds the first line of `file` that a log names.
std::string blame(const std::string& file, const std::string& log) {
  std::istringstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(file + ':')) continue;
    if (const int number = std::atoi(&line[file.size() + 1]); number > 0)
      return format("{}:{}", file, number);
  }
  return file;
}

class PluginBuild {
 public:
  explicit PluginBuild(const std::vector<std::string>& flags) : flags_(flags) {
    make_private_folder(work_.path());
  }

  fs::path write(std::string_view name, std::string_view content) const {
    replace_file(work_.path() / name, content);
    return work_.path() / name;
  }

  // As in ccache, the key is the preprocessed source, so it covers every header. That same text is compiled,
  // so an edit in between cannot be stored under the old key.
  std::string compile(const fs::path& file) const {
    const fs::path preprocessed = work_.path() / "plugin.ii";
    const std::string source =
        run(file, {"-E", "-include", write("prelude.hpp", kPluginPrelude), "-x", "c++", file}, preprocessed);
    const std::string key = format("{}\n{}\n{}{}", cpu::identity_of(compiler_), join(command({}), "\n"),
                                   kLinkerScript, without_folder(source));
    const auto build = [&] {
      return run(file,
                 {"-shared", format("-fmacro-prefix-map={}=", folder_), "-T",
                  write("plugin.ld", kLinkerScript), preprocessed},
                 work_.path() / "plugin.so");
    };
    return find_or_compile(file.filename().string(), key, build).code;
  }

 private:
  // A kernel's C++ only runs to be traced, so it is not optimised.
  std::vector<std::string> command(std::initializer_list<std::string> step) const {
    std::vector<std::string> words{compiler_, "-std=c++20",    "-fPIC", "-fvisibility=hidden",
                                   "-w",      "-fmax-errors=3"};
    words.insert(words.end(), step);
    words.insert(words.end(), {"-x", "none"});
    words.insert(words.end(), flags_.begin(), flags_.end());
    return words;
  }

  // Returns the content of `output`.
  std::string run(const fs::path& file, std::initializer_list<std::string> step,
                  const fs::path& output) const {
    std::vector<std::string> words = command(step);
    words.insert(words.end(), {"-o", output});
    const ProcessResult result = run_process(words);
    std::optional<std::string> made = read_file(output);
    if (!result.failed && made) return std::move(*made);
    const std::string log =
        without_folder(result.output) + (result.signal != 0 ? strsignal(result.signal) : "");
    fail(ErrorKind::Kernel, "{}: {} could not compile it:\n{}", blame(without_folder(file), log),
         compiler_.string(), log);
  }

  // The folder is another in each build.
  std::string without_folder(std::string text) const {
    for (size_t at = text.find(folder_); at != std::string::npos; at = text.find(folder_, at))
      text.erase(at, folder_.size());
    return text;
  }

  const std::vector<std::string>& flags_;
  fs::path compiler_ = cpu::find_compiler();
  RemoveOnExit work_{temporary_beside(cache_folder() / "plugin")};
  std::string folder_ = work_.path() / "";
};

// The library is loaded from memory, so that a second try after an exception starts with fresh globals.
Definitions construct_globals(const std::string& library) {
  using Constructor = void (*)();
  const auto* next =
      static_cast<const Constructor*>(cpu::load_symbol({library, {}}, "tilewright_constructors"));
  Definitions definitions;
  Definitions* const outer = std::exchange(announced, &definitions);
  try {
    for (; *next != nullptr; ++next) (*next)();
  } catch (...) {
    announced = outer;
    throw;
  }
  announced = outer;
  return definitions;
}

const Definitions& definitions_in(const std::string& library) {
  static ForkSafeMutex mutex;
  static auto* const loaded = new std::map<std::string, Definitions>;
  {
    const std::lock_guard lock(mutex);
    if (loaded->contains(library)) return loaded->at(library);
  }
  Definitions definitions = construct_globals(library);
  const std::lock_guard lock(mutex);
  return loaded->try_emplace(library, std::move(definitions)).first->second;
}

}  // namespace

void announce(std::any definition) {
  if (announced != nullptr) announced->push_back(std::move(definition));
}

const Definitions& load_plugin(const fs::path& file, const std::vector<std::string>& flags) {
  // An absolute path cannot be taken for an option.
  return definitions_in(PluginBuild(flags).compile(fs::absolute(file)));
}

const Definitions& load_plugin_text(std::string_view text, const std::vector<std::string>& flags) {
  const PluginBuild build(flags);
  return definitions_in(build.compile(build.write("source.cpp", text)));
}

}  // namespace tilewright::detail
