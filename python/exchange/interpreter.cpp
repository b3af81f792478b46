// Python does not wait for daemon threads. It ends one that asks for the GIL with pthread_exit, which aborts
// in C++ frames, and the process then destroys its statics under those that still run. So just before that,
// calls are interrupted, and their threads put to sleep where they hold nothing.
#include "interpreter.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "tilewright/python.hpp"

namespace tilewright::python::detail {
namespace {

using namespace std::chrono_literals;

// A call that is blocked, as on a pipe, reaches no safepoint. It goes to sleep if it ever returns.
constexpr auto kLongestWaitAtExit = 2s;

struct Exiting {};

std::atomic<std::thread::id> exiting_thread;
std::atomic<int> calls = 0;
thread_local int own_calls = 0;

bool must_stop() {
  const std::thread::id exiting = exiting_thread;
  return exiting != std::thread::id() && exiting != std::this_thread::get_id();
}

// The GIL must have been released.
[[noreturn]] void sleep_for_ever() {
  calls -= own_calls;
  while (true) pause();
}

void stop_if_exiting() {
  if (!must_stop()) return;
  PyEval_SaveThread();
  sleep_for_ever();
}

void stop_other_threads() {
  exiting_thread = std::this_thread::get_id();
  const nb::gil_scoped_release released;
  const auto deadline = std::chrono::steady_clock::now() + kLongestWaitAtExit;
  // The first pause also lets a thread that is between two calls reach the next.
  do {
    std::this_thread::sleep_for(10ms);
  } while (calls > own_calls && std::chrono::steady_clock::now() < deadline);
}

void check_signals(bool is_deferred) {
  throw_if_exiting();
  // Handlers only run in the main thread.
  if (is_deferred || gettid() != getpid()) return;
  const nb::gil_scoped_acquire held;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace

CallInProgress::CallInProgress() {
  stop_if_exiting();
  ++own_calls;
  ++calls;
}

CallInProgress::~CallInProgress() {
  stop_if_exiting();
  --own_calls;
  --calls;
}

NativeSection::NativeSection() : interrupts_(check_signals), thread_(PyEval_SaveThread()) {}

NativeSection::~NativeSection() {
  if (must_stop()) sleep_for_ever();
  PyEval_RestoreThread(thread_);
}

// Any exit handler may still need another thread's calls. So the work is done when `atexit` drops its
// handlers' arguments, which is after the last has run.
void stop_threads_at_exit() {
  static bool is_exit = false;  // multiprocessing also drops them, unrun, in a new child
  const nb::capsule argument(&is_exit, [](void* /*flag*/) noexcept {
    if (is_exit) stop_other_threads();
  });
  nb::module_::import_("atexit").attr("register")(
      nb::cpp_function([](nb::handle /*argument*/) { is_exit = true; }), argument);
  pthread_atfork(nullptr, nullptr, [] { calls = own_calls; });
}

void throw_if_exiting() {
  if (must_stop()) throw Exiting();
}

std::shared_ptr<PyObject> keep_alive(nb::object object) {
  return {object.release().ptr(), [](PyObject* own) {
            if (!nb::is_alive() || must_stop()) return;
            const nb::gil_scoped_acquire held;
            Py_DECREF(own);
          }};
}

}  // namespace tilewright::python::detail
