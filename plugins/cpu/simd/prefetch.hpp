#pragma once

#include <cstdint>

namespace opdock::cpu {

// How many rows ahead of a random walk to fetch: enough to cover the latency of memory.
inline constexpr int64_t kRowsAhead = 20;
// The same for rows of a line or two, which are done with sooner.
inline constexpr int64_t kShortRowsAhead = 64;

// To the level 2 cache, which can have far more lines on their way than the first level.
[[gnu::always_inline]] inline void prefetch_line(const void* address) {
  __builtin_prefetch(address, 0, 2);
  asm volatile("");  // or GCC removes a loop of these as having no effect
}

// A row, or the beginning of a long one, which the hardware then follows.
[[gnu::always_inline]] inline void prefetch_row(const void* row, int64_t size) {
  constexpr int64_t kLine = 64;
  constexpr int64_t kMost = 1024;
  const int64_t end = size < kMost ? size : kMost;
  for (int64_t at = 0; at < end; at += kLine) prefetch_line(static_cast<const char*>(row) + at);
}

}  // namespace opdock::cpu
