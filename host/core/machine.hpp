// What this process may use of the machine.
#pragma once

#include <cstdint>
#include <string>

namespace opdock::host {

// These read /proc and the control groups, of version 1 or 2, under the folder `root`.

// The cores in its affinity mask, or its control groups' least CPU quota if that is less.
int usable_cores(const std::string& root = "");

// The machine's memory, or its control groups' least limit if that is less.
int64_t usable_memory(const std::string& root = "");

}  // namespace opdock::host
