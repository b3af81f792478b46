#include "tilewright/detail/dump.hpp"

#include "backends/runtime/cache.hpp"
#include "backends/runtime/system.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail {

namespace {

void write(std::string_view kernel, std::string_view hashed, std::string_view extension,
           std::string_view text) {
  const std::optional<std::string> folder = environment("TILEWRIGHT_DUMP");
  if (!folder) return;
  try {
    std::filesystem::create_directories(*folder);
    const std::string name =
        format("{}-{}.{}", safe_name(kernel), short_hash(hashed).substr(0, 8), extension);
    replace_file(std::filesystem::path(*folder) / name, text);
  } catch (const std::exception& error) {
    warn(format("TILEWRIGHT_DUMP: {}", error.what()));
  }
}

}  // namespace

bool dump_is_on() { return environment("TILEWRIGHT_DUMP").has_value(); }

void dump(std::string_view kernel, std::string_view extension, std::string_view text) {
  write(kernel, text, extension, text);
}

void dump(std::string_view kernel, std::string_view extension, std::string_view source,
          const Listing& listing) {
  write(kernel, source, extension, source);
  write(kernel, source, "passes", listing.passes);
  write(kernel, source, "plan", listing.plan);
}

}  // namespace tilewright::detail
