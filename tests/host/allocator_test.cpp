#include "tests/support/support.hpp"

namespace opdock::test {

TEST_CASE("blocks are aligned, whole, and reused") {
  host::Allocator allocator(1 << 30);
  for (const int64_t size : {0, 1, 100, 5000, 1 << 20, 5'000'000}) {
    const std::byte* first = nullptr;
    {
      const host::Buffer buffer = allocator.allocate(size);
      first = buffer.data();
      CHECK(reinterpret_cast<uintptr_t>(first) % OPD_ALIGNMENT == 0);
      CHECK(buffer.capacity() >= size);
      std::fill_n(buffer.data(), buffer.capacity(), std::byte{1});
    }
    CHECK(allocator.allocate(size).data() == first);
  }
  CHECK(allocator.statistics().in_use == 0);
}

TEST_CASE("the block that was released last is the first to be used again") {
  host::Allocator allocator(1 << 30);
  host::Buffer earlier = allocator.allocate(1000);
  host::Buffer later = allocator.allocate(1000);
  const std::byte* warm = later.data();
  earlier = {};
  later = {};
  CHECK(allocator.allocate(1000).data() == warm);
}

TEST_CASE("blocks of sizes that are no longer asked for make room for those that are") {
  host::Allocator allocator(1 << 30);
  for (const int64_t megabytes : {60, 64}) allocator.allocate(megabytes << 20);
  allocator.allocate(20 << 20);
  const int64_t cached = allocator.statistics().cached;
  CHECK(cached <= 128 << 20);
  const host::Buffer again = allocator.allocate(20 << 20);
  CHECK(allocator.statistics().cached == cached - again.capacity());
}

TEST_CASE("the memory limit counts all that is in use") {
  host::Allocator allocator(10'000'000);
  host::Buffer held = allocator.allocate(6'000'000);
  CHECK_REFUSED(allocator.allocate(6'000'000),
                "needs 6.0 MB of tensor memory, but the limit is 10.0 MB");
  held = {};
  CHECK(allocator.allocate(7'000'000).data() != nullptr);
}

}  // namespace opdock::test
