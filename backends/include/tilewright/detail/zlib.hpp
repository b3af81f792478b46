// The part of zlib's ABI that the library uses. Any Linux with a compiler has libz.so.1, but few have its
// header.
#pragma once

#include <cstdint>
#include <string_view>

namespace tilewright::detail::zlib {

// This is z_stream.
struct Stream {
  const char* next_in;
  unsigned avail_in;
  unsigned long total_in;
  char* next_out;
  unsigned avail_out;
  unsigned long total_out;
  const char* msg;
  void* state;
  void* zalloc;
  void* zfree;
  void* opaque;
  int data_type;
  unsigned long adler;
  unsigned long reserved;
};

enum class Status : int { Ok, StreamEnd };  // The others are errors.

// `version` must start with the library's major version.
Status inflate_init(Stream* stream, int window_bits, const char* version = "1",
                    int size = sizeof(Stream)) asm("inflateInit2_");
Status inflate(Stream* stream, int flush = 0) asm("inflate");
Status inflate_reset(Stream* stream) asm("inflateReset");
Status inflate_end(Stream* stream) asm("inflateEnd");
const char* describe(Status status) asm("zError");
unsigned long update_crc32(unsigned long crc, const char* data, size_t size) asm("crc32_z");

inline uint64_t crc32(std::string_view data) { return update_crc32(0, data.data(), data.size()); }

}  // namespace tilewright::detail::zlib
