// What a thread of generated CUDA code sees of its block, when it runs on the host.
#pragma once

#include <stdint.h>

namespace tw {

struct HostBlock {
  int thread;  // the one that is running
  int block[3];
  char* shared;
  uint64_t exchanged[1024];  // by thread, for shuffles
  // Each returns once all threads of the block, or of the warp, have called it.
  void (*wait_for_block)(HostBlock*);
  void (*wait_for_warp)(HostBlock*);
  void (*yield)(HostBlock*);  // a whole warp lets the others run
  int64_t arrivals;           // at any mbarrier
};

}  // namespace tw
