#include "backends/cuda/lifetimes.hpp"

#include <algorithm>
#include <utility>

namespace tilewright::detail::cuda {
namespace {

thread_local bool collecting = false;

}  // namespace

void Capture::keep(std::shared_ptr<const void> memory) {
  const std::lock_guard lock(mutex_);
  kept_.insert(std::move(memory));
}

std::shared_ptr<Capture> Lifetimes::capture_on(Handle stream) {
  int status = 0;
  uint64_t id = 0;
  Handle graph = nullptr;
  if (api_.capture_info(stream, &status, &id, &graph, nullptr, nullptr) != 0 || status != kCaptureActive)
    return nullptr;
  const std::lock_guard lock(captures_mutex_);
  if (std::shared_ptr<Capture> known = captures_[id].lock()) return known;
  std::erase_if(captures_, [](const auto& entry) { return entry.second.expired(); });

  // The graph owns the Capture through a user object, whose destructor must not call the driver.
  using Reference = std::pair<Lifetimes*, std::shared_ptr<Capture>>;
  const auto drop = [](void* payload) {
    auto* const own = static_cast<Reference*>(payload);
    own->first->defer([owned = std::shared_ptr<Reference>(own)] { return true; });
  };
  constexpr const char* kAction = "cannot tie memory to the CUDA graph";
  std::shared_ptr<Capture> capture = std::make_shared<Capture>();
  auto reference = std::make_unique<Reference>(this, capture);
  Handle object = nullptr;
  api_.check(api_.create_user_object(&object, reference.get(), drop, 1, kUserObjectNoDestructorSync),
             kAction);
  std::ignore = reference.release();
  const Status retained = api_.retain_user_object(graph, object, 1, kUserObjectMove);
  if (retained != 0) api_.release_user_object(object, 1);
  api_.check(retained, kAction);
  captures_[id] = capture;
  return capture;
}

std::shared_ptr<Capture> Lifetimes::latest_capture() {
  const std::lock_guard lock(captures_mutex_);
  return captures_.empty() ? nullptr : captures_.rbegin()->second.lock();
}

void Lifetimes::defer(std::function<bool()> release) {
  const std::lock_guard lock(deferred_mutex_);
  deferred_.push_back(std::move(release));
  has_deferred_ = true;
}

bool Lifetimes::is_collecting() { return collecting; }

void Lifetimes::try_deferred() {
  if (collecting) return;
  const ContextScope scope(context_);
  const RelaxedCapture relaxed;
  collecting = true;
  // One release may defer another.
  for (bool has_released = true; std::exchange(has_released, false);) {
    std::vector<std::function<bool()>> waiting;
    {
      const std::lock_guard lock(deferred_mutex_);
      waiting.swap(deferred_);
      has_deferred_ = false;
    }
    for (std::function<bool()>& release : waiting) {
      if (release()) {
        has_released = true;
      } else {
        defer(std::move(release));
      }
    }
  }
  collecting = false;
}

// Work on the home stream is ordered before a release there, so it needs an event only if the release is put
// off. Any other stream has an event, which is recorded again after each use.
class Lifetimes::Tracker final : public UseTracker {
 public:
  Tracker(Lifetimes& gpu, Stream home, const std::shared_ptr<const void>& memory)
      : gpu_(gpu), home_(std::move(home)), held_(new Held{{memory}, {}}, [&gpu](Held* own) {
          const std::shared_ptr<Held> last(own);
          if (!own->events.empty()) gpu.defer([last] { return last->has_finished(); });
        }) {}
  Tracker(const Tracker&) = delete;
  Tracker& operator=(const Tracker&) = delete;

  ~Tracker() override {
    release_in(gpu_.context_, [&] {
      const RelaxedCapture relaxed;
      if (held_.use_count() == 1 && held_->memory.size() == 1 && held_->has_finished()) {
        held_->events.clear();
      } else if (const std::shared_ptr<Capture> capture = gpu_.capture_on(home_.handle())) {
        capture->keep(held_);
      } else if (!api_.is_capturing(home_.handle())) {
        mark(home_.handle());
      }
    });
  }

  void record_use(const Stream& stream) noexcept override {
    release_in(gpu_.context_, [&] {
      if (const std::shared_ptr<Capture> capture = gpu_.capture_on(stream.handle())) {
        capture->keep(held_);
      } else if (stream.handle() != home_.handle()) {
        mark(stream.handle());
      }
    });
  }

  void add(std::shared_ptr<const void> memory) override {
    const std::lock_guard lock(mutex_);
    held_->memory.push_back(std::move(memory));
  }

 private:
  struct Held {
    // After a fault of the GPU, nothing runs any more either.
    bool has_finished() const {
      return std::ranges::none_of(
          events, [](const auto& entry) { return driver().query_event(entry.second.get()) == kNotReady; });
    }

    std::vector<std::shared_ptr<const void>> memory;
    std::map<Handle, Event> events;  // by stream
  };

  void mark(Handle stream) {
    const std::lock_guard lock(mutex_);
    const auto known = held_->events.find(stream);
    if (known == held_->events.end()) {
      Event event = api_.new_event(kEventWithoutTiming, "cannot create an event");
      api_.record_event(event.get(), stream);
      held_->events.emplace(stream, std::move(event));
      return;
    }
    // The handle may have stood for another stream, such as another thread's own default one.
    api_.wait_for_event(stream, known->second.get(), 0);
    api_.record_event(known->second.get(), stream);
  }

  const Driver& api_ = driver();
  Lifetimes& gpu_;
  Stream home_;
  std::mutex mutex_;
  std::shared_ptr<Held> held_;  // shared with the captures that read it
};

std::shared_ptr<UseTracker> Lifetimes::track_uses(const Stream& home,
                                                  const std::shared_ptr<const void>& memory) {
  return std::make_shared<Tracker>(*this, home, memory);
}

}  // namespace tilewright::detail::cuda
