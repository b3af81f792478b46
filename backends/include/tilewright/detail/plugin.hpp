// A plugin is a user's C++ file that is compiled and loaded at run time. It needs no entry point: its
// kernels, autotuners and messages announce themselves as its globals are constructed.
#pragma once

#include <any>
#include <filesystem>
#include <string>
#include <vector>

namespace tilewright::detail {

// Each is a Kernel, an Autotuner or a MessageKernel. They are in the order of their construction.
using Definitions = std::vector<std::any>;

// Adds it to the plugin that this thread is loading, if there is one.
void announce(std::any definition);

// Compiles the file through the cache. Its `flags` must name this library and its headers. The same code is
// loaded only once, and stays for good.
const Definitions& load_plugin(const std::filesystem::path& file, const std::vector<std::string>& flags);

// The same for source text, which errors call source.cpp.
const Definitions& load_plugin_text(std::string_view text, const std::vector<std::string>& flags);

}  // namespace tilewright::detail
