#include "train/data/compressed_file.hpp"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "opdock/error.hpp"

namespace opdock::train {

CompressedFile::CompressedFile(const std::string& path) : file_(gzopen(path.c_str(), "rbe")) {
  if (file_ == nullptr) fail("cannot open it: ", std::generic_category().message(errno));
  gzbuffer(file_, 1U << 18U);
}

CompressedFile::~CompressedFile() { gzclose(file_); }

int64_t CompressedFile::read(void* target, int64_t size) {
  int64_t done = 0;
  while (done < size) {
    const int got = gzread(file_, static_cast<char*>(target) + done,
                           static_cast<unsigned>(std::min<int64_t>(size - done, 1 << 30)));
    int code = Z_OK;
    gzerror(file_, &code);
    if (code == Z_ERRNO) fail("cannot read it: ", std::generic_category().message(errno));
    require(code == Z_OK, "the gzip data is ", code == Z_BUF_ERROR ? "truncated" : "damaged");
    if (got <= 0) break;
    done += got;
  }
  return done;
}

}  // namespace opdock::train
