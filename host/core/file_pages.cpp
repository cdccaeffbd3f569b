#include "host/core/file_pages.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <span>

namespace opdock::host {
namespace {

std::span<char> whole_pages(const void* start, int64_t size) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const auto lead = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(start) % page);
  if (size - lead < page) return {};
  return {static_cast<char*>(const_cast<void*>(start)) + lead,
          static_cast<size_t>((size - lead) / page * page)};
}

bool is_on_disk(const std::filesystem::path& folder) {
  struct statfs system {};
  return ::statfs(folder.c_str(), &system) == 0 && system.f_type != TMPFS_MAGIC;
}

bool write_all(int file, std::span<const char> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file, bytes.data(), bytes.size());
    if (written <= 0) return false;
    bytes = bytes.subspan(static_cast<size_t>(written));
  }
  return true;
}

}  // namespace

int open_unnamed_file(const std::filesystem::path& folder, size_t size) {
  // Passing the limit on a file's size would raise a signal.
  rlimit limit{};
  std::error_code error;
  const bool has_room = ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && size <= limit.rlim_cur &&
                        size <= std::filesystem::space(folder, error).available / 2 && !error;
  return has_room ? ::open(folder.c_str(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600) : -1;
}

void release_whole_pages(const void* start, int64_t size) {
  const std::span<char> pages = whole_pages(start, size);
  if (!pages.empty()) madvise(pages.data(), pages.size(), MADV_DONTNEED);
}

bool move_whole_pages_to_disk(const void* start, int64_t size) {
  const std::span<char> pages = whole_pages(start, size);
  if (pages.empty()) return true;
  std::error_code ignored;
  std::filesystem::path folder = std::filesystem::temp_directory_path(ignored);
  if (!is_on_disk(folder)) folder = "/var/tmp";
  const int file = is_on_disk(folder) ? open_unnamed_file(folder, pages.size()) : -1;
  if (file < 0) return false;
  const bool is_moved =
      write_all(file, pages) && mmap(pages.data(), pages.size(), PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_FIXED, file, 0) != MAP_FAILED;
  ::close(file);
  return is_moved;
}

}  // namespace opdock::host
