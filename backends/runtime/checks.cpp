#include "backends/runtime/checks.hpp"

#include <mutex>

#include "tilewright/format.hpp"

namespace tilewright::detail {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<std::pair<std::string, ir::Check>> checks;  // with the kernel's name
};

Registry& registry() {
  static auto* const instance = new Registry;  // usable from the destructors of other statics
  return *instance;
}

}  // namespace

int register_checks(const ir::Function& function) {
  const std::lock_guard lock(registry().mutex);
  const auto first = static_cast<int>(registry().checks.size());
  for (const ir::Check& check : function.checks) registry().checks.emplace_back(function.name, check);
  return first;
}

void throw_failed_check(int number, std::span<const uint64_t, kMaxCheckValues> values) {
  const std::lock_guard lock(registry().mutex);
  const auto& [kernel, check] = registry().checks.at(number);
  std::vector<std::string> shown;
  shown.reserve(check.types.size());
  for (const DType type : check.types)
    shown.push_back(word_text(type, read_word(type, &values[shown.size()])));
  fail(ErrorKind::Index, "{}: {} (checked at {})", kernel, fill_in(check.message, shown),
       ir::short_location(check.where));
}

}  // namespace tilewright::detail
