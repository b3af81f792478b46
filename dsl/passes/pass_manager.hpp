// Runs passes. For a dump, it also verifies and prints the program after each.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail {

class PassManager {
 public:
  explicit PassManager(bool prints = false) : prints_(prints) {}

  // Calls `pass(ir, options...)`, on the tile IR or on the nest IR.
  template <class Ir, class Pass, class... Options>
  void run(std::string_view name, Ir& ir, const Pass& pass, const Options&... options) {
    pass(ir, options...);
    record(name, ir);
  }

  // These are for a step that makes its program, and changes none.
  void record(std::string_view name, const ir::Function& function);
  void record(std::string_view name, const nest::Program& program);

  // Without a dump, this is the one time that the nest IR is verified.
  void finish(const nest::Program& program) const { nest::verify(program, last_pass_); }

  // Forgets the passes so far, which are run again for this reason.
  void restart(const std::string& reason);

  std::string log() const { return reasons_ + log_; }

 private:
  void append(std::string_view name, std::string text);

  bool prints_;
  std::string_view last_pass_;
  std::string reasons_;
  std::string log_;
  std::string last_text_;
};

}  // namespace tilewright::detail
