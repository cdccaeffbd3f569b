// NumPy's .npy files.
#pragma once

#include <string>

#include "host/core/value.hpp"

namespace opdock::host {

// Takes format versions 1 to 3, either byte order, and C or Fortran order.
Value read_npy(Allocator& allocator, const std::string& path);

void write_npy(const Value& value, const std::string& path);

}  // namespace opdock::host
