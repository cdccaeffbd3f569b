#include "host/core/allocator.hpp"

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <bit>
#include <iterator>

#include "host/core/device.hpp"
#include "host/core/system_memory.hpp"
#include "host/core/text.hpp"
#include "opdock/shape.hpp"

namespace opdock::host {
namespace {

// Of the CPU's memory. A device's is slow to come by, so all of that is kept until it runs out.
constexpr int64_t kMostCached = int64_t{128} << 20;

// Eight sizes to each doubling, so that freed blocks fit later requests.
int64_t size_class(int64_t size) {
  const auto octave = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)));
  return round_up(std::max<int64_t>(size, 1),
                  std::clamp<int64_t>(octave / 8, OPD_ALIGNMENT, kHugePage));
}

}  // namespace

Buffer::~Buffer() {
  if (owner_ != nullptr) owner_->release(data_, capacity_);
}

bool Buffer::is_mapping() const {
  return capacity_ >= kLeastMapped && owner_->device() == nullptr && !owner_->is_exact();
}

Allocator::Allocator(int64_t limit) : Allocator(limit, make_system_memory()) {}

Allocator::Allocator(int64_t limit, std::unique_ptr<Supply> supply, Device* device)
    : Memory(device), limit_(limit), supply_(std::move(supply)) {}

Allocator::~Allocator() { drop_cache(); }

void Allocator::copy(const Location& from, const Location& to, int64_t size) {
  copy_now(from, to, size);
}

void Allocator::require_room(int64_t size) const {
  const std::lock_guard lock(mutex_);
  require_room_locked(size);
}

void Allocator::require_room_locked(int64_t size) const {
  if (size >= 0 && size <= limit_ - statistics_.in_use) return;
  throw Error(
      concat("needs ", byte_size_text(size), " of tensor memory",
             device() != nullptr ? concat(" on ", name_of(device())) : "", ", but the limit is ",
             byte_size_text(limit_), " and ", byte_size_text(statistics_.in_use), " are in use"),
      OPD_OUT_OF_MEMORY);
}

int64_t Allocator::capacity_for(int64_t size) const {
  if (device() == nullptr)
    return supply_->is_exact() ? std::max<int64_t>(size, 1) : size_class(size);
  const int64_t largest = largest_buffer_of(*device());
  if (size > largest) {
    throw Error(concat("needs a buffer of ", byte_size_text(size), ", but the largest on ",
                       name_of(device()), " is ", byte_size_text(largest)),
                OPD_OUT_OF_MEMORY);
  }
  return supply_->is_exact() ? std::max<int64_t>(size, 1) : std::min(size_class(size), largest);
}

Buffer Allocator::allocate(int64_t size) {
  const std::lock_guard lock(mutex_);
  require_room_locked(size);
  Buffer buffer;
  buffer.capacity_ = capacity_for(size);
  // The block that was released last is the likeliest to be in the processor's caches.
  if (const auto [first, end] = cache_.equal_range(buffer.capacity_); first != end) {
    const auto found = std::prev(end);
    buffer.data_ = found->second.data;
    statistics_.cached -= buffer.capacity_;
    cache_.erase(found);
  } else {
    buffer.data_ = obtain(buffer.capacity_);
  }
  if (device() == nullptr)
    ASAN_UNPOISON_MEMORY_REGION(buffer.data_, static_cast<size_t>(buffer.capacity_));
  buffer.owner_ = this;
  ++statistics_.requests;
  statistics_.in_use += buffer.capacity_;
  statistics_.peak = std::max(statistics_.peak, statistics_.in_use);
  return buffer;
}

std::byte* Allocator::obtain(int64_t capacity) {
  if (capacity > limit_ - statistics_.in_use - statistics_.cached) drop_cache();
  try {
    return supply_->obtain(capacity);
  } catch (const Error& error) {
    if (error.status() != OPD_OUT_OF_MEMORY || cache_.empty()) throw;
  }
  drop_cache();
  return supply_->obtain(capacity);
}

void Allocator::discard(Buffer buffer) {
  if (buffer.owner_ != this) return;
  buffer.owner_ = nullptr;
  const std::lock_guard lock(mutex_);
  statistics_.in_use -= buffer.capacity_;
  give_back(buffer.data_, buffer.capacity_);
}

void Allocator::release(std::byte* data, int64_t capacity) noexcept {
  const std::lock_guard lock(mutex_);
  statistics_.in_use -= capacity;
  if (supply_->is_exact() || (device() == nullptr && capacity > kMostCached))
    return give_back(data, capacity);
  // Or blocks of sizes that are no longer asked for would keep out those that are.
  while (device() == nullptr && statistics_.cached + capacity > kMostCached) drop_older_half();
  try {
    cache_.emplace(capacity, Cached{data, ++releases_});
  } catch (const std::bad_alloc&) {
    return give_back(data, capacity);
  }
  statistics_.cached += capacity;
  if (device() == nullptr) ASAN_POISON_MEMORY_REGION(data, static_cast<size_t>(capacity));
}

void Allocator::give_back(std::byte* data, int64_t capacity) noexcept {
  if (device() == nullptr) ASAN_UNPOISON_MEMORY_REGION(data, static_cast<size_t>(capacity));
  supply_->give_back(data, capacity);
}

void Allocator::drop_older_half() noexcept {
  int64_t oldest = releases_;
  for (const auto& entry : cache_) oldest = std::min(oldest, entry.second.release);
  drop_cache(oldest + (releases_ - oldest) / 2);
}

void Allocator::drop_cache(int64_t last_release) noexcept {
  std::erase_if(cache_, [&](const auto& entry) {
    if (entry.second.release > last_release) return false;
    give_back(entry.second.data, entry.first);
    statistics_.cached -= entry.first;
    return true;
  });
}

Allocator::Statistics Allocator::statistics() const {
  const std::lock_guard lock(mutex_);
  return statistics_;
}

}  // namespace opdock::host
