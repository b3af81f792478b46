#include "tests/support/fibres.hpp"

#include <algorithm>
#include <stdexcept>

namespace tilewright::testing {
namespace {

constexpr int kWarp = 32;
constexpr size_t kStackBytes = size_t{256} << 10;

thread_local FibreBlock* running = nullptr;

}  // namespace

FibreBlock::FibreBlock(int threads, int shared_bytes, bool waits)
    : HostBlock{},
      threads_(threads),
      shared_storage_(shared_bytes),
      fibres_(waits ? threads : 0),
      stacks_(new char[fibres_.size() * kStackBytes]) {
  shared = shared_storage_.data();
  wait_for_block = [](HostBlock* self) { static_cast<FibreBlock*>(self)->pause(State::AtBarrier); };
  wait_for_warp = [](HostBlock* self) { static_cast<FibreBlock*>(self)->pause(State::AtShuffle); };
  yield = [](HostBlock* self) { static_cast<FibreBlock*>(self)->pause(State::Polling); };
}

void FibreBlock::run(const std::function<void()>& thread_body) {
  reversed_ = !reversed_;
  std::ranges::fill(shared_storage_, '\x7b');
  if (fibres_.empty()) {
    for (int n = 0; n < threads_; ++n) {
      thread = in_order(n, threads_);
      thread_body();
    }
    return;
  }

  running = this;
  body_ = &thread_body;
  for (int n = 0; n < threads_; ++n) {
    ucontext_t& context = fibres_[n].context;
    getcontext(&context);
    context.uc_stack = {.ss_sp = &stacks_[n * kStackBytes], .ss_flags = 0, .ss_size = kStackBytes};
    makecontext(&context, enter, 0);
  }
  // Each warp runs as far ahead of the others as it can.
  std::vector<State> states(threads_ / kWarp, State::Ready);
  for (int idle_rounds = 0; states[0] != State::Done || std::ranges::count(states, State::Polling) > 0;) {
    if (std::ranges::count(states, State::Polling) == 0) std::ranges::fill(states, State::Polling);
    const int64_t before = arrivals;
    for (int n = 0; n < std::ssize(states); ++n) {
      const int warp = in_order(n, static_cast<int>(states.size()));
      if (states[warp] == State::Polling) states[warp] = run_warp(warp);
    }
    const bool polls = std::ranges::count(states, State::Polling) > 0;
    idle_rounds = polls && arrivals == before ? idle_rounds + 1 : 0;
    if (idle_rounds > 1) throw std::logic_error("warps wait for an mbarrier for ever");
    if (!polls && std::ranges::count(states, states[0]) != std::ssize(states))
      throw std::logic_error("some warps skipped a barrier");
  }
}

FibreBlock::State FibreBlock::run_warp(int warp) {
  State reached = State::AtShuffle;
  while (reached == State::AtShuffle) {
    for (int n = 0; n < kWarp; ++n) {
      thread = warp * kWarp + in_order(n, kWarp);
      swapcontext(&scheduler_, &fibres_[thread].context);
      if (n > 0 && fibres_[thread].state != reached)
        throw std::logic_error("a warp diverged at a barrier or a shuffle");
      reached = fibres_[thread].state;
    }
  }
  return reached;
}

void FibreBlock::enter() {
  (*running->body_)();
  running->pause(State::Done);
}

void FibreBlock::pause(State state) {
  fibres_[thread].state = state;
  swapcontext(&fibres_[thread].context, &scheduler_);
}

}  // namespace tilewright::testing
