#pragma once

#include <cstdint>
#include <string>

struct gzFile_s;

namespace opdock::train {

// A file that may be compressed with gzip. Its errors do not name the path.
class CompressedFile {
 public:
  explicit CompressedFile(const std::string& path);
  CompressedFile(const CompressedFile&) = delete;
  CompressedFile& operator=(const CompressedFile&) = delete;
  ~CompressedFile();

  // Returns less than `size` only at the end.
  int64_t read(void* target, int64_t size);

 private:
  gzFile_s* file_;
};

}  // namespace opdock::train
