#include "host/files/file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "host/core/text.hpp"
#include "host/files/descriptor.hpp"
#include "host/files/replacement.hpp"

namespace opdock::host {
namespace {

std::string folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(static_cast<size_t>(written));
  }
  return true;
}

}  // namespace

InputFile::InputFile(std::string path)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) fail("cannot open ", path_, ": ", errno_text());
  struct stat status {};
  if (fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode)) size_ = status.st_size;
  modified_ = status.st_mtim;
}

InputFile::~InputFile() { ::close(descriptor_); }

int64_t InputFile::read(void* target, int64_t size) {
  int64_t done = 0;
  while (done < size) {
    const ssize_t got =
        ::read(descriptor_, static_cast<char*>(target) + done, static_cast<size_t>(size - done));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) fail("cannot read ", path_, ": ", errno_text());
    if (got > 0) done += got;
  }
  return done;
}

std::string InputFile::read_all(int64_t size_limit) {
  const auto check = [&](int64_t size) {
    if (size > size_limit) fail(path_, " is larger than the limit of ", byte_size_text(size_limit));
  };
  check(size_.value_or(0));
  std::string bytes;
  int64_t size = 0;
  for (int64_t room = size_.value_or(1 << 16) + 1; size == std::ssize(bytes); room *= 2) {
    bytes.resize(static_cast<size_t>(std::min(room - 1, size_limit)) + 1);
    size += read(bytes.data() + size, std::ssize(bytes) - size);
    check(size);
  }
  bytes.resize(static_cast<size_t>(size));
  return bytes;
}

void InputFile::require_unchanged() const {
  struct stat now {};
  if (size_.value_or(0) == 0 || fstat(descriptor_, &now) != 0) return;
  require(now.st_size == size_ && now.st_mtim.tv_sec == modified_.tv_sec &&
              now.st_mtim.tv_nsec == modified_.tv_nsec,
          path_, " was written to while it was being read");
}

std::string read_file(const std::string& path, int64_t size_limit) {
  return InputFile(path).read_all(size_limit);
}

void replace_file(const std::string& path, FunctionRef<bool(const std::string&)> write) {
  namespace fs = std::filesystem;
  std::error_code error;
  // A pipe or a device is written to, not replaced, and so is the file behind a link.
  if (fs::is_other(path, error)) {
    if (!write(path)) fail("cannot write ", path, ": ", errno_text());
    return;
  }
  fs::path target = fs::is_symlink(path, error) ? fs::canonical(path, error) : fs::path();
  if (target.empty()) target = path;
  const std::string temporary = temporary_path(folder_of(target));
  // Private until it has the permissions of the file that it replaces.
  const Descriptor file(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                               fs::exists(target, error) ? 0600 : 0666));
  if (!file) fail("cannot write ", path, ": ", errno_text());
  ::flock(file.get(), LOCK_EX);  // see remove_unfinished_files
  try {
    if (!write(temporary) || !flush_to_disk(temporary) || !copy_permissions(target, temporary) ||
        ::rename(temporary.c_str(), target.c_str()) != 0 || !flush_to_disk(folder_of(target))) {
      fail("cannot write ", path, ": ", errno_text());
    }
  } catch (...) {
    ::unlink(temporary.c_str());
    throw;
  }
}

void write_file(const std::string& path, std::initializer_list<std::string_view> parts) {
  write_file(path, std::span(parts.begin(), parts.size()));
}

void write_file(const std::string& path, std::span<const std::string_view> parts) {
  replace_file(path, [&](const std::string& temporary) {
    const int descriptor =
        ::open(temporary.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (descriptor < 0) return false;
    const bool is_written = std::ranges::all_of(
        parts, [&](std::string_view part) { return write_all(descriptor, part); });
    return ::close(descriptor) == 0 && is_written;
  });
}

void create_folder(const std::string& path) {
  std::error_code error;
  // A new folder's name is on the disk once its parent is.
  std::vector<std::string> parents;
  for (std::string at = path; at != "." && !std::filesystem::exists(at, error) && !error;) {
    parents.push_back(at = folder_of(at));
  }
  std::filesystem::create_directories(path, error);
  if (error) fail("cannot create the folder ", path, ": ", error.message());
  if (!std::ranges::all_of(parents, flush_to_disk))
    fail("cannot create the folder ", path, ": ", errno_text());
}

}  // namespace opdock::host
