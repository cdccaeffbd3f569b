#include "host/core/system_memory.hpp"

#include <sys/mman.h>

#include <cstdlib>

#include "host/core/text.hpp"
#include "opdock/shape.hpp"

namespace opdock::host {
namespace {

// Blocks that all start on a huge page would fight for the same cache sets when a loop walks
// several at once, so each starts a different number of steps into its mapping.
constexpr int64_t kStaggerStep = 4096 + 5 * OPD_ALIGNMENT;
constexpr int64_t kStaggerCount = 13;

int64_t mapped_size(int64_t capacity) {
  return round_up(capacity + kStaggerStep * kStaggerCount, kHugePage);
}

int64_t offset_in_huge_page(const std::byte* address) {
  return static_cast<int64_t>(reinterpret_cast<uintptr_t>(address) % kHugePage);
}

std::byte* try_obtain(int64_t capacity, int64_t serial) {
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

class SystemMemory final : public Allocator::Supply {
 public:
  std::byte* obtain(int64_t size) override {
    if (std::byte* data = try_obtain(size, serial_++)) return data;
    throw Error("the system refused " + byte_size_text(size) + " of memory", OPD_OUT_OF_MEMORY);
  }

  void give_back(std::byte* data, int64_t size) noexcept override {
    if (size < kLeastMapped) {
      std::free(data);
    } else {
      munmap(data - offset_in_huge_page(data), static_cast<size_t>(mapped_size(size)));
    }
  }

 private:
  int64_t serial_ = 0;
};

}  // namespace

std::unique_ptr<Allocator::Supply> make_system_memory() { return std::make_unique<SystemMemory>(); }

}  // namespace opdock::host
