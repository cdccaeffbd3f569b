// Files, with errors that name the path and the cause.
#pragma once

#include <cstdint>
#include <ctime>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "host/core/function_ref.hpp"

namespace opdock::host {

// A file or a pipe, read from start to end.
class InputFile {
 public:
  explicit InputFile(std::string path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  // Returns less than `size` only at the end.
  int64_t read(void* target, int64_t size);
  std::string read_all(int64_t size_limit);
  // Throws if somebody has written to the file since it was opened.
  void require_unchanged() const;
  // Unknown for a pipe.
  std::optional<int64_t> size() const { return size_; }
  int descriptor() const { return descriptor_; }

 private:
  std::string path_;
  int descriptor_;
  std::optional<int64_t> size_;
  std::timespec modified_{};
};

std::string read_file(const std::string& path, int64_t size_limit);

// Replaces the file atomically: a failure leaves the old one as it was. The new one has the old
// one's permissions, and is on the disk when this returns.
void write_file(const std::string& path, std::initializer_list<std::string_view> parts);
void write_file(const std::string& path, std::span<const std::string_view> parts);

// The same for a writer that opens the temporary file itself, which exists and is empty. On failure
// it throws, or returns false with errno set.
void replace_file(const std::string& path, FunctionRef<bool(const std::string& temporary)> write);

void create_folder(const std::string& path);

}  // namespace opdock::host
