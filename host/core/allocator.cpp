#include "host/core/allocator.hpp"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "host/core/text.hpp"
#include "opdock/shape.hpp"

namespace opdock::host {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;
constexpr int64_t kLeastMapped = kHugePage / 2;
constexpr int64_t kMostCached = int64_t{128} << 20;

// Blocks that all start on a huge page would fight for the same cache sets when a loop walks
// several at once, so each starts a different number of steps into its mapping.
constexpr int64_t kStaggerStep = 4096 + 5 * OPD_ALIGNMENT;
constexpr int64_t kStaggerCount = 13;

// Eight sizes to each doubling, so that freed blocks fit later requests.
int64_t size_class(int64_t size) {
  const auto octave = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)));
  return round_up(std::max<int64_t>(size, 1),
                  std::clamp<int64_t>(octave / 8, OPD_ALIGNMENT, kHugePage));
}

int64_t mapped_size(int64_t capacity) {
  return round_up(capacity + kStaggerStep * kStaggerCount, kHugePage);
}

int64_t offset_in_huge_page(const std::byte* address) {
  return static_cast<int64_t>(reinterpret_cast<uintptr_t>(address) % kHugePage);
}

std::byte* obtain(int64_t capacity, int64_t serial) {
  if (capacity < kLeastMapped) {
    return static_cast<std::byte*>(
        std::aligned_alloc(OPD_ALIGNMENT, static_cast<size_t>(capacity)));
  }
  const int64_t size = mapped_size(capacity);
  void* mapping = mmap(nullptr, static_cast<size_t>(size + kHugePage), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  auto* start = static_cast<std::byte*>(mapping);
  const int64_t lead = (kHugePage - offset_in_huge_page(start)) % kHugePage;
  if (lead > 0) munmap(start, static_cast<size_t>(lead));
  munmap(start + lead + size, static_cast<size_t>(kHugePage - lead));
  // A last huge page that would be mostly empty stays in small pages.
  const int64_t well_used = (capacity + kHugePage / 2) / kHugePage * kHugePage;
  madvise(start + lead, static_cast<size_t>(well_used), MADV_HUGEPAGE);
  return start + lead + serial % kStaggerCount * kStaggerStep;
}

void give_back(std::byte* data, int64_t capacity) {
  ASAN_UNPOISON_MEMORY_REGION(data, static_cast<size_t>(capacity));
  if (capacity < kLeastMapped) {
    std::free(data);
  } else {
    munmap(data - offset_in_huge_page(data), static_cast<size_t>(mapped_size(capacity)));
  }
}

}  // namespace

Buffer::~Buffer() {
  if (owner_ != nullptr) owner_->release(data_, capacity_);
}

Allocator::~Allocator() { drop_cache(); }

void Allocator::require_room(int64_t size) const {
  const std::lock_guard lock(mutex_);
  require_room_locked(size);
}

void Allocator::require_room_locked(int64_t size) const {
  if (size >= 0 && size <= limit_ - statistics_.in_use) return;
  throw Error(
      concat("needs ", byte_size_text(size), " of tensor memory, but the limit is ",
             byte_size_text(limit_), " and ", byte_size_text(statistics_.in_use), " are in use"),
      OPD_OUT_OF_MEMORY);
}

Buffer Allocator::allocate(int64_t size) {
  const std::lock_guard lock(mutex_);
  require_room_locked(size);
  Buffer buffer;
  buffer.capacity_ = size_class(size);
  if (const auto found = cache_.find(buffer.capacity_); found != cache_.end()) {
    buffer.data_ = found->second;
    statistics_.cached -= buffer.capacity_;
    cache_.erase(found);
  } else {
    if (statistics_.cached + size > limit_ - statistics_.in_use) drop_cache();
    buffer.data_ = obtain(buffer.capacity_, statistics_.requests);
    if (buffer.data_ == nullptr) {
      throw Error("the system refused " + byte_size_text(size) + " of memory", OPD_OUT_OF_MEMORY);
    }
  }
  ASAN_UNPOISON_MEMORY_REGION(buffer.data_, static_cast<size_t>(buffer.capacity_));
  buffer.owner_ = this;
  ++statistics_.requests;
  statistics_.in_use += buffer.capacity_;
  statistics_.peak = std::max(statistics_.peak, statistics_.in_use);
  return buffer;
}

void Allocator::release(std::byte* data, int64_t capacity) noexcept {
  const std::lock_guard lock(mutex_);
  statistics_.in_use -= capacity;
  if (statistics_.cached + capacity > kMostCached) return give_back(data, capacity);
  try {
    cache_.emplace(capacity, data);
  } catch (const std::bad_alloc&) {
    return give_back(data, capacity);
  }
  statistics_.cached += capacity;
  ASAN_POISON_MEMORY_REGION(data, static_cast<size_t>(capacity));
}

void Allocator::drop_cache() noexcept {
  for (const auto& [capacity, data] : cache_) give_back(data, capacity);
  cache_.clear();
  statistics_.cached = 0;
}

Allocator::Statistics Allocator::statistics() const {
  const std::lock_guard lock(mutex_);
  return statistics_;
}

}  // namespace opdock::host
