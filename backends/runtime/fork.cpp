#include "tilewright/detail/fork.hpp"

#include <cxxabi.h>
#include <pthread.h>

namespace tilewright::detail {
namespace {

// Critical sections are its readers, and fork() is its writer. It prefers readers, so they can nest.
pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;

// The child's thread has another id, so it cannot unlock the gate, and starts with a new one.
[[maybe_unused]] const int registered =
    pthread_atfork([] { pthread_rwlock_wrlock(&gate); }, [] { pthread_rwlock_unlock(&gate); },
                   [] { pthread_rwlock_init(&gate, nullptr); });

}  // namespace

void DeferFork::begin() { pthread_rwlock_rdlock(&gate); }
void DeferFork::end() { pthread_rwlock_unlock(&gate); }

// These serve fork_safe_statics.hpp.
extern "C" int tilewright_guard_acquire(__cxxabiv1::__guard* guard) {
  DeferFork::begin();
  const int must_initialise = __cxxabiv1::__cxa_guard_acquire(guard);
  if (must_initialise == 0) DeferFork::end();
  return must_initialise;
}

extern "C" void tilewright_guard_release(__cxxabiv1::__guard* guard) {
  __cxxabiv1::__cxa_guard_release(guard);
  DeferFork::end();
}

extern "C" void tilewright_guard_abort(__cxxabiv1::__guard* guard) {
  __cxxabiv1::__cxa_guard_abort(guard);
  DeferFork::end();
}

}  // namespace tilewright::detail
