#include "backends/cuda/failures.hpp"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace tilewright::detail::cuda {

Failures::Failures(Handle context) : context_(context), process_(getpid()) {
  void* mapped = nullptr;
  api_.check(api_.allocate_host(&mapped, sizeof(Reports), kPortableAndMapped),
             "cannot map host memory to the GPU");
  reports_ = new (mapped) Reports{};
  on_exit(report_at_exit, this);
}

void Failures::await() const {
  const ContextScope scope(context_);
  const Status status = api_.synchronize_context();
  deliver(*reports_);  // first, since it tells why a kernel has trapped
  api_.check(status, "work on the GPU failed");
}

// The kernel that reported may still be running, and would report again once the record is clear.
void Failures::poll(Handle stream) const {
  if (!has_news(*reports_)) return;
  const ContextScope scope(context_);
  if (!api_.is_capturing(stream)) await();
}

void Failures::report_at_exit(int status, void* self) {
  const Failures& gpu = *static_cast<const Failures*>(self);
  if (getpid() != gpu.process_) return;  // a forked child has no GPU
  if (status == 0) release_in(gpu.context_, [&] { gpu.api_.synchronize_context(); });
  try {
    deliver(*gpu.reports_);
  } catch (const Error& error) {
    std::fprintf(stderr, "tilewright: a call on the GPU failed, and nothing has raised its error: %s\n",
                 error.what());
    // The C library runs the remaining handlers, and ends with this status.
    if (status == 0) std::exit(EXIT_FAILURE);
  }
}

}  // namespace tilewright::detail::cuda
