// Fork safety. A child has only the thread that forked, so it would wait for ever for a lock that another
// thread held. Therefore fork() waits until no thread is in a short critical section. For long ones, see
// BuildLock.
#pragma once

#include <mutex>

namespace tilewright::detail {

// While one lives, fork() waits. They nest, and do not exclude each other. Its thread must not wait for the
// user's code or for Python's GIL, nor call pthread_atfork. A handler of fork() must not make one.
class DeferFork {
 public:
  DeferFork() { begin(); }
  DeferFork(const DeferFork&) = delete;
  DeferFork& operator=(const DeferFork&) = delete;
  ~DeferFork() { end(); }

  static void begin();
  static void end();
};

// A child inherits this mutex unlocked, and what it guards in a consistent state.
class ForkSafeMutex {
 public:
  void lock() {
    DeferFork::begin();
    mutex_.lock();
  }

  void unlock() {
    mutex_.unlock();
    DeferFork::end();
  }

 private:
  std::mutex mutex_;
};

}  // namespace tilewright::detail
