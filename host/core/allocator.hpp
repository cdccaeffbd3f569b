// Tensor memory, on the CPU or on a device: aligned, pooled, and bounded by a limit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

namespace opdock::host {

class Allocator;
class Device;

struct Location {
  Device* device = nullptr;  // null is the CPU
  void* buffer = nullptr;    // an address there, and elsewhere a handle
  uint64_t offset = 0;

  std::byte* address() const { return static_cast<std::byte*>(buffer) + offset; }
  Location operator+(int64_t bytes) const { return {device, buffer, offset + bytes}; }
  bool operator==(const Location&) const = default;
};

// Owns a block of an allocator, which must outlive it.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer other) noexcept { return swap(other), *this; }
  ~Buffer();

  // On a device, its handle.
  std::byte* data() const { return data_; }
  int64_t capacity() const { return capacity_; }
  Location location() const;
  // Whether it is an anonymous mapping of its own.
  bool is_mapping() const;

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

// Where a value gets its memory: from an allocator at once, or in the order of a device's stream.
class Memory {
 public:
  explicit Memory(Device* device) : device_(device) {}
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  virtual ~Memory() = default;

  Device* device() const { return device_; }
  // Not cleared.
  virtual Buffer allocate(int64_t size) = 0;
  virtual void retire(Buffer buffer) = 0;
  virtual void copy(const Location& from, const Location& to, int64_t size) = 0;

 private:
  Device* device_;
};

// Thread-safe.
class Allocator final : public Memory {
 public:
  class Supply {
   public:
    virtual ~Supply() = default;
    // Throws OPD_OUT_OF_MEMORY if there is none.
    virtual std::byte* obtain(int64_t size) = 0;
    virtual void give_back(std::byte* data, int64_t size) noexcept = 0;
    // Whether it must see every request, at its exact size; nothing is cached then.
    virtual bool is_exact() const { return false; }
  };
  // Lets a test tool stand between an allocator and its memory.
  using Interposer = std::function<std::unique_ptr<Supply>(std::unique_ptr<Supply>, Device*)>;

  struct Statistics {
    int64_t in_use = 0;
    int64_t peak = 0;
    int64_t cached = 0;
    int64_t requests = 0;
  };

  // Of the system's memory.
  explicit Allocator(int64_t limit);
  Allocator(int64_t limit, std::unique_ptr<Supply> supply, Device* device = nullptr);
  ~Allocator() override;

  // Throws OPD_OUT_OF_MEMORY rather than pass the limit.
  Buffer allocate(int64_t size) override;
  void retire(Buffer) override {}
  // Frees a buffer without caching it, as suits one that a larger one replaces for good.
  void discard(Buffer buffer);
  void copy(const Location& from, const Location& to, int64_t size) override;
  // Throws as allocate would.
  void require_room(int64_t size) const;

  bool is_exact() const { return supply_->is_exact(); }
  int64_t limit() const { return limit_; }
  Statistics statistics() const;

 private:
  friend class Buffer;
  int64_t capacity_for(int64_t size) const;
  std::byte* obtain(int64_t capacity);
  void release(std::byte* data, int64_t capacity) noexcept;
  void give_back(std::byte* data, int64_t capacity) noexcept;
  void require_room_locked(int64_t size) const;
  void drop_cache(int64_t last_release = INT64_MAX) noexcept;
  void drop_older_half() noexcept;

  struct Cached {
    std::byte* data;
    int64_t release;  // its number among all
  };

  const int64_t limit_;
  const std::unique_ptr<Supply> supply_;
  mutable std::mutex mutex_;
  std::multimap<int64_t, Cached> cache_;  // by capacity
  int64_t releases_ = 0;
  Statistics statistics_;
};

inline Location Buffer::location() const {
  return {owner_ == nullptr ? nullptr : owner_->device(), data_};
}

}  // namespace opdock::host
