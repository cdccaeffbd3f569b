// Sparse tensors in files: the .npz archives of scipy.sparse.save_npz. A row_sparse tensor has the
// same layout, with the format "row_sparse" and without "indptr".
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "host/core/value.hpp"

struct zip;
struct zip_file;

namespace opdock::host {

// Reads the arrays of any .npz file, one at a time. Its errors do not name the path.
class NpzArchive {
 public:
  explicit NpzArchive(const std::string& path);

  std::vector<std::string> names();
  // Goes to the start of that array's .npy file, and returns its size.
  int64_t open(const std::string& name);
  // Returns less than `size` only at that file's end, where it checks the checksum.
  int64_t read(void* target, int64_t size);

 private:
  std::unique_ptr<zip, void (*)(zip*)> archive_;
  std::unique_ptr<zip_file, int (*)(zip_file*)> array_;  // null once it is read
  std::string name_;
};

Value read_sparse_npz(Allocator& allocator, const std::string& path);
void write_sparse_npz(const Value& value, const std::string& path);

// A .npz file if the path ends so, and else a .npy file.
Value read_tensor_file(Allocator& allocator, const std::string& path);
// Adds the extension that suits the value's storage, and returns the path.
std::string write_tensor_file(const Value& value, const std::string& stem);

}  // namespace opdock::host
