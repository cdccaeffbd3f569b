// Sparse tensors in files: the .npz archives of scipy.sparse.save_npz. A row_sparse tensor has the
// same layout, with the format "row_sparse" and without "indptr".
#pragma once

#include <string>

#include "host/core/value.hpp"

namespace opdock::host {

Value read_sparse_npz(Allocator& allocator, const std::string& path);
void write_sparse_npz(const Value& value, const std::string& path);

// A .npz file if the path ends so, and else a .npy file.
Value read_tensor_file(Allocator& allocator, const std::string& path);
// Adds the extension that suits the value's storage, and returns the path.
std::string write_tensor_file(const Value& value, const std::string& stem);

}  // namespace opdock::host
