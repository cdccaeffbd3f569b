// All that values and allocators need of a device, which is otherwise opaque to them.
#pragma once

#include "host/core/allocator.hpp"

namespace opdock::host {

// Null is the CPU. "cuda", "cuda:1" and 1.
const char* kind_of(const Device* device);
const char* name_of(const Device* device);
int index_of(const Device* device);

int64_t largest_buffer_of(const Device& device);

// Between any two places. Returns when it is done.
void copy_now(const Location& from, const Location& to, int64_t size);

}  // namespace opdock::host
