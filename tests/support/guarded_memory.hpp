// Tensors that lie against unmapped pages, so that touching one byte too many faults.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "backends/runtime/backend.hpp"
#include "tilewright/tilewright.hpp"

namespace tilewright::testing {

// Pages that cost nothing until they are touched.
inline std::shared_ptr<void> map_pages(size_t bytes, int protection) {
  void* start = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  return {start, [bytes](void* own) { munmap(own, bytes); }};
}

enum class Guard { Before, After };

// On a real GPU this is an ordinary tensor, and compute-sanitizer is the guard.
template <class T>
Tensor guarded(const std::vector<T>& values, Guard side, Device device) {
  if (!device.backend().uses_host_memory()) return Tensor::from(values, {values.size()}, device);
  const auto page = static_cast<size_t>(getpagesize());
  const size_t bytes = values.size() * sizeof(T);
  const size_t usable = cdiv(bytes, page) * page;
  std::shared_ptr<void> pages = map_pages(usable + 2 * page, PROT_NONE);
  char* first = static_cast<char*>(pages.get()) + page;
  mprotect(first, usable, PROT_READ | PROT_WRITE);
  if (side == Guard::After) first += usable - bytes;
  std::memcpy(first, values.data(), bytes);
  return Tensor::wrap(first, dtype_of<T>, {values.size()}, {1}, device, std::move(pages));
}

}  // namespace tilewright::testing
