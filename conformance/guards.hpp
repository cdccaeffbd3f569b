// Tensor memory for testing kernels: poisoned, fenced by guard regions, and able to run out.
#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include "host/core/allocator.hpp"

namespace opdock::conformance {

// Thread-safe. It must outlive the hosts that use it.
class Guards {
 public:
  // As floats these are NaN and 0.747, and as integers -1 and very large.
  static constexpr std::byte kPoison{0xFF};
  static constexpr std::byte kOtherPoison{0x3F};

  host::Allocator::Interposer interposer();

  // What new buffers and their guards are filled with. Change it only while none is in use.
  void set_poison(std::byte poison) { poison_ = poison; }
  // Refuses the allocation after the next `count`; none if that is negative.
  void fail_after(int64_t count) { countdown_ = count; }
  // Refuses larger buffers, as inputs that the suite makes up may ask for any size.
  void set_limit(int64_t bytes) { limit_ = bytes; }
  bool is_armed() const { return countdown_ >= 0; }

  // The first damage that was found in a released buffer's guards since the last call, or nothing.
  std::string take_damage();

 private:
  class Supply;

  std::atomic<std::byte> poison_{kPoison};
  std::atomic<int64_t> countdown_{-1};
  std::atomic<int64_t> limit_{INT64_MAX};
  std::mutex mutex_;
  std::string damage_;
};

}  // namespace opdock::conformance
