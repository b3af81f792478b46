#include "dsl/passes/pass_manager.hpp"

#include "dsl/nest/print.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail {

void PassManager::record(std::string_view name, const ir::Function& function) {
  if (!prints_) return;
  ir::verify(function);
  append(name, ir::print(function));
}

void PassManager::record(std::string_view name, const nest::Program& program) {
  last_pass_ = name;
  if (!prints_) return;
  nest::verify(program, name);
  append(name, nest::print(program));
}

void PassManager::restart(const std::string& reason) {
  reasons_ += format("// Compiled again: {}.\n", reason);
  log_.clear();
  last_text_.clear();
}

void PassManager::append(std::string_view name, std::string text) {
  log_ += text == last_text_ ? format("// After {}: no change\n", name)
                             : format("// After {}:\n{}\n", name, text);
  last_text_ = std::move(text);
}

}  // namespace tilewright::detail
