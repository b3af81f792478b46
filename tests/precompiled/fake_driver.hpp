// What a test sees of its stand-in for libcuda.so.1. That keeps memory on the host, and runs nothing. Its
// GPUs are an sm_90, an sm_86, and an sm_80 without memory pools.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

struct FakeDriver {
  // Calls the destructors of the user objects that captures have retained.
  void destroy_graphs();

  int version = 13000;
  std::string failing;             // the function that fails
  std::set<void*> held;            // memory, streams and events
  std::set<int> opened;            // the GPUs whose contexts have been retained
  std::vector<int> architectures;  // of the cubins that were loaded
  int launches = 0;
  // If set, the next launch reports that its first check has failed. Its kernel has so many parameters.
  std::optional<int> fails_check_after;

  void* capturing = nullptr;  // the stream that is being captured
  uint64_t capture_id = 1;
  std::vector<std::function<void()>> user_objects;
  void* busy = nullptr;  // a stream whose work does not end
};

FakeDriver& fake_driver();

// This thread's.
void* current_context();
