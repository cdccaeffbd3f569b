// Storage rules that the table lookups share.
#pragma once

#include "opdock/storage.hpp"

namespace opdock::cpu {

// Input 0 may be a row_sparse table. The output is dense.
inline Dispatch table_may_be_sparse(const StorageContext& c) {
  constexpr int kTable[] = {0};
  return is_stored_as(c, kTable, {}) ? Dispatch::sparse : c.dense_or_densify();
}

// Input 0 is a table, of which only the shape counts. The output is its row_sparse gradient.
inline Dispatch gradient_is_row_sparse(const StorageContext& c) {
  constexpr int kTable[] = {0};
  if (!is_stored_as(c, {}, kTable)) return Dispatch::densify;
  c.output(0, Storage::row_sparse);
  return Dispatch::sparse;
}

}  // namespace opdock::cpu
