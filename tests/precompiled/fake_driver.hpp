// What a test sees of its stand-in for libcuda.so.1. That keeps memory on the host, and runs nothing. Its
// GPUs are an sm_90, an sm_86, and an sm_80 without memory pools.
#pragma once

#include <functional>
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
  std::function<void(void** parameters)> on_launch;

  void* capturing = nullptr;  // the stream that is being captured
  uint64_t capture_id = 1;
  std::vector<std::function<void()>> user_objects;
  void* busy = nullptr;  // a stream whose work does not end
};

FakeDriver& fake_driver();

// This thread's.
void* current_context();
