// The bytes of a data file, be it plain, gzip, a pipe, an array in a .npz archive, or memory.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct XXH3_state_s;

namespace opdock::train {

enum class Access {
  once,    // from start to end, by one thread
  random,  // by any threads. What cannot be read in place is unpacked into a temporary file
};

// Its errors do not name the path.
class DataFile {
 public:
  // Fills a buffer, and returns less than its size only at the end.
  using Stream = std::function<int64_t(void* target, int64_t size)>;

  // "FILE.npz:NAME" is an array of an archive. The name may be left out if there is only one.
  DataFile(const std::string& path, Access access);
  DataFile(Stream stream, Access access);
  // The bytes must outlive it.
  explicit DataFile(std::string_view bytes) : memory_(bytes), may_change_(true) {}
  // Empty, in the temporary folder, to be appended to.
  DataFile() : descriptor_(open_temporary()) {}
  DataFile(const DataFile&) = delete;
  DataFile& operator=(const DataFile&) = delete;
  ~DataFile();

  // Returns less than `size` only at the end.
  int64_t read(int64_t offset, void* target, int64_t size) const;
  void append(std::string_view bytes) const;

  // Whether others can write to what is read more than once. They cannot to a temporary file.
  bool may_change() const { return may_change_; }
  // When such a file was last changed in any way, in nanoseconds; otherwise 0.
  int64_t change_time() const;

 private:
  static int open_temporary();
  void unpack();

  // One of the three.
  int descriptor_ = -1;
  Stream stream_;
  std::string_view memory_;

  bool may_change_ = false;
};

// The NAME of "FILE.npz:NAME", or nothing.
std::string array_name_in(const std::string& path);
bool is_archive(const std::string& path);

// A buffer that moves through a part of a file, which must outlive it.
class Cursor {
 public:
  explicit Cursor(const DataFile& file);

  void seek(int64_t offset, int64_t end);
  int64_t offset() const { return loaded_ - std::ssize(rest_); }
  // Valid until the next load or seek.
  std::string_view rest() const { return rest_; }
  void skip(size_t bytes) { rest_.remove_prefix(bytes); }
  // Whether rest() is all that is left.
  bool is_complete() const { return loaded_ >= end_; }
  void load_more();
  // Whether that many bytes are left. They are then in rest().
  bool load(int64_t bytes) {
    while (std::ssize(rest_) < bytes && !is_complete()) load_more();
    return std::ssize(rest_) >= bytes;
  }
  // The time spent in loading since the last call.
  double take_seconds();
  // Of the bytes skipped since the last call or seek; 0 for a file that cannot change.
  uint64_t take_checksum();

 private:
  void hash_skipped();

  const DataFile* file_;
  std::vector<char> buffer_;
  std::string_view rest_;
  int64_t loaded_ = 0;
  int64_t end_ = INT64_MAX;
  double seconds_ = 0;
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> hash_{nullptr, nullptr};
  const char* unhashed_ = nullptr;  // the skipped bytes from here up to rest_
};

}  // namespace opdock::train
