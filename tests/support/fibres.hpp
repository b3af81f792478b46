// Runs one block of CUDA threads as fibres.
//
// A warp runs as far as it can before the next one starts, and the order flips from block to block. So a
// missing barrier gives a wrong result instead of a lucky one.
#pragma once

#include <ucontext.h>

#include <functional>
#include <memory>
#include <vector>

#include "tests/support/host_cuda/thread_state.hpp"

namespace tilewright::testing {

class FibreBlock : public tw::HostBlock {
 public:
  // Threads that never wait need no fibres.
  FibreBlock(int threads, int shared_bytes, bool waits);

  void run(const std::function<void()>& thread_body);

 private:
  enum class State { Ready, AtShuffle, Polling, AtBarrier, Done };

  struct Fibre {
    ucontext_t context;
    State state;
  };

  static void enter();
  void pause(State state);
  int in_order(int position, int count) const { return reversed_ ? count - 1 - position : position; }
  // Runs the warp to the next barrier, or to its end.
  State run_warp(int warp);

  int threads_;
  std::vector<char> shared_storage_;
  std::vector<Fibre> fibres_;
  std::unique_ptr<char[]> stacks_;
  ucontext_t scheduler_{};
  const std::function<void()>* body_ = nullptr;
  bool reversed_ = false;
};

}  // namespace tilewright::testing
