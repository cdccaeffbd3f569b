#pragma once

#include <cstdint>

namespace opdock::cpu {

// Borrowed int32 or int64 values. Loops that wait for rows in memory do not notice the branch.
struct IndexList {
  const void* data = nullptr;
  bool is_wide = true;
  int64_t count = 0;

  int64_t operator[](int64_t position) const {
    return is_wide ? static_cast<const int64_t*>(data)[position]
                   : static_cast<const int32_t*>(data)[position];
  }
  // For loops that would: calls body(values) with a pointer of their type.
  template <class Body>
  [[gnu::always_inline]] void visit(const Body& body) const {
    is_wide ? body(static_cast<const int64_t*>(data)) : body(static_cast<const int32_t*>(data));
  }
};

}  // namespace opdock::cpu
