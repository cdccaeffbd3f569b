#include "train/data/gzip.hpp"

#include <zlib.h>

#include <algorithm>

#include "opdock/error.hpp"

namespace opdock::train {
namespace {

// zlib's own gzread takes a later member whose start is damaged for the end of the file.
class GzipReader {
 public:
  explicit GzipReader(DataFile::Stream packed) : packed_(std::move(packed)) {
    is_gzip_ = has_input() && input_.starts_with(kGzipMark);
    constexpr int kWithGzipHeader = 16;
    if (inflateInit2(&state_, MAX_WBITS + kWithGzipHeader) != Z_OK) throw std::bad_alloc();
  }
  GzipReader(const GzipReader&) = delete;
  GzipReader& operator=(const GzipReader&) = delete;
  ~GzipReader() { inflateEnd(&state_); }

  int64_t read(char* target, int64_t size) {
    int64_t done = 0;
    while (done < size && (is_in_member_ || has_input())) {
      done += is_gzip_ ? unpack(target + done, size - done) : copy(target + done, size - done);
    }
    return done;
  }

 private:
  bool has_input() {
    if (input_.empty() && !has_ended_) {
      const auto size = static_cast<size_t>(packed_(buffer_.data(), std::ssize(buffer_)));
      input_ = {buffer_.data(), size};
      has_ended_ = size < buffer_.size();
    }
    return !input_.empty();
  }

  int64_t copy(char* target, int64_t size) {
    const size_t copied = input_.copy(target, size);
    input_.remove_prefix(copied);
    return static_cast<int64_t>(copied);
  }

  int64_t unpack(char* target, int64_t size) {
    if (!is_in_member_ && input_.front() == 0) {
      skip_padding();
      return 0;
    }
    is_in_member_ = true;
    has_input();
    const auto room = static_cast<uInt>(std::min<int64_t>(size, INT32_MAX));
    state_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(input_.data()));
    state_.avail_in = static_cast<uInt>(input_.size());
    state_.next_out = reinterpret_cast<Bytef*>(target);
    state_.avail_out = room;
    const int code = inflate(&state_, Z_NO_FLUSH);
    if (code == Z_MEM_ERROR) throw std::bad_alloc();
    if (code != Z_OK && code != Z_STREAM_END) refuse(code == Z_BUF_ERROR ? "truncated" : "damaged");
    input_.remove_prefix(input_.size() - state_.avail_in);
    if (code == Z_STREAM_END) {
      inflateReset(&state_);
      is_in_member_ = false;
      ++whole_members_;
    }
    return room - state_.avail_out;
  }

  // Tapes and block devices fill a file up with zeros.
  void skip_padding() {
    for (; has_input(); input_ = {}) {
      if (input_.find_first_not_of('\0') != std::string_view::npos) refuse("damaged");
    }
  }

  [[noreturn]] void refuse(const char* how) const {
    fail("the gzip data is ", how,
         whole_members_ > 0 ? concat(" in its member ", whole_members_ + 1) : "");
  }

  DataFile::Stream packed_;
  std::vector<char> buffer_ = std::vector<char>(1 << 18);
  std::string_view input_;
  bool has_ended_ = false;
  bool is_gzip_ = false;
  bool is_in_member_ = false;
  int64_t whole_members_ = 0;
  z_stream state_{};
};

}  // namespace

DataFile::Stream unpacked_if_gzip(DataFile::Stream packed) {
  return [reader = std::make_shared<GzipReader>(std::move(packed))](void* target, int64_t size) {
    return reader->read(static_cast<char*>(target), size);
  };
}

}  // namespace opdock::train
