// A mutex for work that takes seconds, such as a compile, and that neither Ctrl-C nor fork() can wait for.
#pragma once

#include <atomic>
#include <cstdint>

namespace tilewright::detail {

// A forked child finds it free, so the holder must publish its result with a single store. It is recursive,
// since the handler of an interrupt may call the library on the holder's thread.
class BuildLock {
 public:
  // An interrupt ends the wait.
  void lock();
  void unlock();

 private:
  std::atomic<uint64_t> owner_ = 0;  // the process id above the thread id, or 0
  int depth_ = 0;
};

// Sleeps before the next try at a lock, and throws if the call has been interrupted.
void back_off();

}  // namespace tilewright::detail
