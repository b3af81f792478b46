// Records of updates that wait in a bin: bins.hpp.
#pragma once

#include "tilewright/tensor.hpp"

namespace tilewright::detail::cpu {

// Its records follow it.
struct alignas(64) Box {
  char* begin() { return reinterpret_cast<char*>(this + 1); }

  char* end;
  Box* next;  // in a bin, or among the empty ones
};

// The addresses of one bin.
struct BinSpan {
  int bits;         // it has 2 to the power of this many bytes of the buffer
  ByteRange cells;  // the locks of these cover all its records
};

}  // namespace tilewright::detail::cpu
