#include "backends/runtime/messages.hpp"

#include <cstdio>

#include "tilewright/detail/fork.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail {
namespace {

struct Registry {
  ForkSafeMutex mutex;
  std::vector<ir::Message> messages;
};

Registry& registry() {
  static auto* const instance = new Registry;  // usable from the destructors of other statics
  return *instance;
}

std::string filled(const ir::Message& message, const ShownValues& values) {
  std::vector<std::string> shown;
  shown.reserve(message.types.size());
  for (const DType type : message.types)
    shown.push_back(word_text(type, read_word(type, &values[shown.size()])));
  const std::span<const std::string> place = std::span(shown).first(message.place_values);
  std::string text = fill_in(message.pattern, std::span(shown).subspan(place.size()));
  if (place.empty()) return text;
  const std::string lane = place.size() > 3 ? format(", lane [{}]", join(place.subspan(3))) : "";
  return format("program ({}){}: {}", join(place.first(3)), lane, text);
}

}  // namespace

int register_messages(const ir::Function& function) {
  const std::lock_guard lock(registry().mutex);
  const auto first = static_cast<int>(registry().messages.size());
  registry().messages.insert(registry().messages.end(), function.messages.begin(), function.messages.end());
  return first;
}

void throw_failed_check(int number, const ShownValues& values) {
  const std::lock_guard lock(registry().mutex);
  const ir::Message& message = registry().messages.at(number);
  fail(ErrorKind::Index, "{}: {} (checked at {})", message.subject, filled(message, values),
       ir::short_location(message.where));
}

void print_message(int number, const ShownValues& values) {
  const std::lock_guard lock(registry().mutex);
  std::puts(filled(registry().messages.at(number), values).c_str());
  std::fflush(stdout);  // the kernel that is being debugged may crash next
}

}  // namespace tilewright::detail
