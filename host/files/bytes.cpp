#include "host/files/bytes.hpp"

#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "host/core/file_pages.hpp"
#include "host/core/limits.hpp"
#include "host/files/descriptor.hpp"
#include "host/files/file.hpp"
#include "opdock/error.hpp"

namespace opdock::host {
namespace {

// The first call shares the blocks where the file system can; the second crosses file systems.
bool copy_contents(int source, int target, size_t size) {
  for (off_t done = 0; static_cast<size_t>(done) < size;) {
    if (::copy_file_range(source, &done, target, nullptr, size - done, 0) <= 0 &&
        ::sendfile(target, source, &done, size - done) <= 0) {
      return false;
    }
  }
  return true;
}

// A mapping follows every write to its file, and raises SIGBUS once that is cut short.
void* map_snapshot(const InputFile& file, const std::string& path, size_t size) {
  std::error_code ignored;
  for (const std::filesystem::path& folder :
       {std::filesystem::canonical(path, ignored).parent_path(),
        std::filesystem::temp_directory_path(ignored)}) {
    const Descriptor copy(open_unnamed_file(folder, size));
    if (copy && copy_contents(file.descriptor(), copy.get(), size)) {
      return mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, copy.get(),
                  0);
    }
  }
  return MAP_FAILED;
}

std::shared_ptr<void> own_mapping(void* start, size_t size) {
  return {start, [size](void* mapping) { munmap(mapping, size); }};
}

Bytes read_into_mapping(InputFile& file, const std::string& path, size_t size) {
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw Error(concat(path, " does not fit the memory"), OPD_OUT_OF_MEMORY);
  Bytes bytes{.origin = path, .owner = own_mapping(start, size), .is_anonymous = true};
  madvise(start, size, MADV_HUGEPAGE);
  bytes.view = {static_cast<const char*>(start),
                static_cast<size_t>(file.read(start, static_cast<int64_t>(size)))};
  return bytes;
}

Bytes contents_of(InputFile& file, const std::string& path, HeadTest is_aligned) {
  const auto size = static_cast<size_t>(file.size().value_or(0));
  if (is_aligned != nullptr && size > 0 && size <= kMaxNetFileSize) {
    std::array<char, 64> head{};
    const ssize_t count = ::pread(file.descriptor(), head.data(), head.size(), 0);
    if (count > 0 && !is_aligned({head.data(), static_cast<size_t>(count)}))
      return read_into_mapping(file, path, size);
  }
  void* start = size == 0 ? MAP_FAILED : map_snapshot(file, path, size);
  if (start == MAP_FAILED) {
    const auto text = std::make_shared<std::string>(
        file.read_all(std::max(file.size().value_or(0), kMaxNetFileSize)));
    return {path, *text, text};
  }
  return {path, {static_cast<const char*>(start), size}, own_mapping(start, size), true};
}

bool stays_below(const std::filesystem::path& relative) {
  return relative.empty() || *relative.begin() != "..";
}

}  // namespace

Bytes map_file(const std::string& path, HeadTest is_aligned) {
  InputFile file(path);
  Bytes bytes = contents_of(file, path, is_aligned);
  file.require_unchanged();
  bytes.is_file = file.size().has_value();
  return bytes;
}

std::string path_beside(const Bytes& file, const std::string& relative) {
  namespace fs = std::filesystem;
  const auto require_that = [&](bool condition, std::string_view cause) {
    require(condition, "cannot open '", relative, "', which it names: ", cause);
  };
  require_that(file.is_file,
               "a model in memory or in a pipe has no folder, so open it by its path");
  require_that(fs::path(relative).is_relative(), "the path is absolute");
  const fs::path normal = fs::path(relative).lexically_normal();
  require_that(stays_below(normal), "the path leads out of the model's folder");

  const auto real = [&](const fs::path& path) {
    std::error_code error;
    fs::path found = fs::canonical(path, error);
    require_that(!error, error.message());
    return found;
  };
  const fs::path folder = real((fs::path(".") / file.origin).parent_path());
  const fs::path target = real(folder / normal);
  require_that(stays_below(target.lexically_relative(folder)) ||
                   target.parent_path() == real(file.origin).parent_path(),
               "a link leads out of the model's folder");
  std::error_code ignored;
  require_that(fs::is_regular_file(target, ignored), "it is no regular file");
  return target;
}

void drop_pages(std::string_view part) { release_whole_pages(part.data(), std::ssize(part)); }

}  // namespace opdock::host
