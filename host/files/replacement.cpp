#include "host/files/replacement.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <cstdint>
#include <filesystem>

#include "host/files/descriptor.hpp"
#include "opdock/error.hpp"

namespace opdock::host {
namespace {

constexpr std::string_view kTemporaryStart = ".opdock-";

// With an access list, the mode's bits for the group are only an upper bound.
bool copy_access_list(const char* original, const char* path) {
  constexpr const char* kName = "system.posix_acl_access";
  std::string list(1 << 16, '\0');
  const ssize_t size = ::getxattr(original, kName, list.data(), list.size());
  if (size >= 0) return ::setxattr(path, kName, list.data(), size, 0) == 0;
  ::removexattr(path, kName);  // one that the folder has handed down
  return true;
}

}  // namespace

std::string temporary_path(const std::string& folder, std::string_view end) {
  uint64_t number = 0;
  if (::getentropy(&number, sizeof number) != 0) fail("cannot draw a file name: ", errno_text());
  return std::filesystem::path(folder) / concat(kTemporaryStart, number, end);
}

std::vector<std::string> temporary_paths(const std::string& folder, std::string_view end) {
  std::vector<std::string> paths;
  std::error_code no_folder;
  for (const auto& entry : std::filesystem::directory_iterator(folder, no_folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(kTemporaryStart) && name.ends_with(end)) paths.push_back(entry.path());
  }
  return paths;
}

void remove_unfinished_files(const std::string& folder) {
  for (const std::string& path : temporary_paths(folder, kUnfinished)) {
    const Descriptor file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    if (!file || (::flock(file.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK)) continue;
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }
}

bool copy_permissions(const std::string& original, const std::string& path) {
  struct stat old {};
  if (::stat(original.c_str(), &old) != 0) return true;
  mode_t mode = old.st_mode & (S_ISDIR(old.st_mode) ? 07777 : 0777);
  // Only root can keep the owner. Another group gets no more than everybody had.
  const bool keeps_group = ::chown(path.c_str(), old.st_uid, old.st_gid) == 0 ||
                           ::chown(path.c_str(), -1, old.st_gid) == 0;
  if (!copy_access_list(original.c_str(), path.c_str()) || !keeps_group) {
    mode &= ~mode_t{S_IRWXG} | mode << 3;
  }
  // Some file systems have one mode for all their files.
  return ::chmod(path.c_str(), mode) == 0 || errno == EPERM || errno == ENOTSUP || errno == ENOSYS;
}

bool flush_to_disk(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  // A folder may be writable and not readable, and some file systems cannot flush one.
  return file ? ::fsync(file.get()) == 0 || errno == EINVAL : errno == EACCES;
}

void link_or_copy(const std::string& from, const std::string& to) {
  if (::linkat(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), AT_SYMLINK_FOLLOW) == 0) return;
  std::error_code error;
  std::filesystem::copy_file(from, to, error);
  if (error) fail("cannot copy ", from, ": ", error.message());
  if (!copy_permissions(from, to) || !flush_to_disk(to))
    fail("cannot copy ", from, ": ", errno_text());
}

}  // namespace opdock::host
