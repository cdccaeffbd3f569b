// Tensor memory: aligned, pooled, and bounded by a limit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

namespace opdock::host {

class Allocator;

// Owns a block of an allocator, which must outlive it.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer other) noexcept { return swap(other), *this; }
  ~Buffer();

  std::byte* data() const { return data_; }
  int64_t capacity() const { return capacity_; }

 private:
  friend class Allocator;
  void swap(Buffer& other) noexcept {
    std::swap(owner_, other.owner_);
    std::swap(data_, other.data_);
    std::swap(capacity_, other.capacity_);
  }

  Allocator* owner_ = nullptr;
  std::byte* data_ = nullptr;
  int64_t capacity_ = 0;
};

// Thread-safe.
class Allocator {
 public:
  struct Statistics {
    int64_t in_use = 0;
    int64_t peak = 0;
    int64_t cached = 0;
    int64_t requests = 0;
  };

  explicit Allocator(int64_t limit) : limit_(limit) {}
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  ~Allocator();

  // Not cleared. Throws OPD_OUT_OF_MEMORY rather than pass the limit.
  Buffer allocate(int64_t size);
  // Throws as allocate would.
  void require_room(int64_t size) const;

  int64_t limit() const { return limit_; }
  Statistics statistics() const;

 private:
  friend class Buffer;
  void release(std::byte* data, int64_t capacity) noexcept;
  void require_room_locked(int64_t size) const;
  void drop_cache() noexcept;

  const int64_t limit_;
  mutable std::mutex mutex_;
  std::multimap<int64_t, std::byte*> cache_;  // by capacity
  Statistics statistics_;
};

}  // namespace opdock::host
