#include "train/data/data_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <utility>

#include "host/core/text.hpp"
#include "host/files/npz.hpp"
#include "train/data/gzip.hpp"
#include "train/stage_times.hpp"

namespace opdock::train {
namespace {

constexpr int64_t kBlockSize = 1 << 18;
constexpr std::string_view kArchiveMark = ".npz:";

std::string system_cause() { return std::generic_category().message(errno); }

[[noreturn]] void refuse_temporary(const std::string& cause) {
  std::error_code ignored;
  fail("cannot unpack it into the temporary folder ",
       std::filesystem::temp_directory_path(ignored).string(), ": ", cause,
       "; TMPDIR names another");
}

// `read_some(target, size, done)` is a system call such as read.
template <class Read>
int64_t read_fully(void* target, int64_t size, const Read& read_some) {
  int64_t done = 0;
  while (done < size) {
    const ssize_t got = read_some(static_cast<char*>(target) + done, size - done, done);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) fail("cannot read it: ", system_cause());
    done += std::max<int64_t>(got, 0);
  }
  return done;
}

// Takes the descriptor.
DataFile::Stream descriptor_stream(int descriptor) {
  const std::shared_ptr<void> closer(nullptr, [descriptor](void*) { ::close(descriptor); });
  return [descriptor, closer](void* target, int64_t size) {
    return read_fully(target, size, [&](char* at, int64_t left, int64_t) {
      return ::read(descriptor, at, left);
    });
  };
}

DataFile::Stream archive_stream(const std::string& path) {
  std::string name = array_name_in(path);
  const auto archive = std::make_shared<host::NpzArchive>(
      name.empty() ? path : path.substr(0, path.size() - name.size() - 1));
  const std::vector<std::string> names = archive->names();
  if (name.empty() && names.size() == 1) name = names.front();
  require(std::ranges::count(names, name) > 0, "the archive has the arrays ", host::joined(names),
          ": name one of them, as FILE.npz:NAME");
  archive->open(name);
  return [archive](void* target, int64_t size) { return archive->read(target, size); };
}

}  // namespace

std::string array_name_in(const std::string& path) {
  const size_t mark = path.rfind(kArchiveMark);
  return mark == std::string::npos ? "" : path.substr(mark + kArchiveMark.size());
}

bool is_archive(const std::string& path) {
  return path.ends_with(".npz") || !array_name_in(path).empty();
}

DataFile::DataFile(Stream stream, Access access) : stream_(std::move(stream)) {
  if (access == Access::random) unpack();
}

DataFile::DataFile(const std::string& path, Access access) {
  if (is_archive(path)) {
    stream_ = archive_stream(path);
  } else {
    const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) fail("cannot open it: ", system_cause());
    struct stat status {};
    char start[2] = {};
    if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
        ::pread(descriptor, start, 2, 0) >= 0 && std::string_view(start, 2) != kGzipMark) {
      descriptor_ = descriptor;
      may_change_ = access == Access::random;
      return;
    }
    stream_ = unpacked_if_gzip(descriptor_stream(descriptor));
  }
  if (access == Access::random) unpack();
}

DataFile::~DataFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

// The file has no name, so it is gone however the process ends.
int DataFile::open_temporary() {
  std::error_code error;
  std::string name = std::filesystem::temp_directory_path(error) / "opdock-XXXXXX";
  if (error) refuse_temporary(error.message());
  const int descriptor = ::mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) refuse_temporary(system_cause());
  ::unlink(name.c_str());
  return descriptor;
}

void DataFile::append(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) refuse_temporary(system_cause());
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void DataFile::unpack() {
  DataFile copy;
  std::vector<char> block(kBlockSize);
  for (int64_t size = kBlockSize; size == kBlockSize;) {
    size = stream_(block.data(), kBlockSize);
    copy.append({block.data(), static_cast<size_t>(size)});
  }
  std::swap(descriptor_, copy.descriptor_);
  stream_ = nullptr;
}

int64_t DataFile::read(int64_t offset, void* target, int64_t size) const {
  if (stream_) return stream_(target, size);
  if (descriptor_ < 0) {
    return static_cast<int64_t>(
        memory_.copy(static_cast<char*>(target), size, std::min(offset, std::ssize(memory_))));
  }
  return read_fully(target, size, [&](char* at, int64_t left, int64_t done) {
    return ::pread(descriptor_, at, left, offset + done);
  });
}

int64_t DataFile::change_time() const {
  struct stat status {};
  if (!may_change_ || descriptor_ < 0 || fstat(descriptor_, &status) != 0) return 0;
  return status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec;
}

Cursor::Cursor(const DataFile& file) : file_(&file) {
  if (!file.may_change()) return;
  hash_ = {XXH3_createState(), [](XXH3_state_t* state) { XXH3_freeState(state); }};
  if (hash_ == nullptr) throw std::bad_alloc();
  XXH3_64bits_reset(hash_.get());
}

void Cursor::seek(int64_t offset, int64_t end) {
  rest_ = {};
  unhashed_ = nullptr;
  if (hash_ != nullptr) XXH3_64bits_reset(hash_.get());
  loaded_ = offset;
  end_ = end;
}

void Cursor::hash_skipped() {
  if (hash_ != nullptr) XXH3_64bits_update(hash_.get(), unhashed_, rest_.data() - unhashed_);
  unhashed_ = rest_.data();
}

uint64_t Cursor::take_checksum() {
  if (hash_ == nullptr) return 0;
  hash_skipped();
  const uint64_t checksum = XXH3_64bits_digest(hash_.get());
  XXH3_64bits_reset(hash_.get());
  return checksum;
}

void Cursor::load_more() {
  Stopwatch watch;
  hash_skipped();
  const int64_t kept = std::ssize(rest_);
  // Growing with what is kept, so that a long record is not scanned again for every block.
  const int64_t wanted = std::min(std::max(kBlockSize, kept), end_ - loaded_);
  if (kept > 0) std::memmove(buffer_.data(), rest_.data(), kept);
  if (kept + wanted > std::ssize(buffer_)) buffer_.resize(kept + wanted);
  rest_ = {buffer_.data(), static_cast<size_t>(kept)};
  unhashed_ = rest_.data();
  const int64_t got = file_->read(loaded_, buffer_.data() + kept, wanted);
  rest_ = {buffer_.data(), static_cast<size_t>(kept + got)};
  loaded_ += got;
  if (got < wanted) end_ = loaded_;
  seconds_ += watch.lap();
}

double Cursor::take_seconds() { return std::exchange(seconds_, 0); }

}  // namespace opdock::train
