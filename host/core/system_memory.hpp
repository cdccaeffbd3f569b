// The operating system's memory, with huge pages for large blocks.
#pragma once

#include "host/core/allocator.hpp"

namespace opdock::host {

inline constexpr int64_t kHugePage = int64_t{2} << 20;
// A block of this size or more is a mapping of its own.
inline constexpr int64_t kLeastMapped = kHugePage / 2;

// For one allocator, which calls it under its lock.
std::unique_ptr<Allocator::Supply> make_system_memory();

}  // namespace opdock::host
