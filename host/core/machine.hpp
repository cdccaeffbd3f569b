// What this process may use of the machine.
#pragma once

#include <cstdint>

namespace opdock::host {

// The cores in its affinity mask, or its control group's CPU quota if that is less.
int usable_cores();

// The machine's memory, or its control group's limit if that is less.
int64_t usable_memory();

}  // namespace opdock::host
