// The steps by which a new file takes the place of an old one.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace opdock::host {

// The end of a temporary name whose file has no use once its writer is gone.
inline constexpr std::string_view kUnfinished = ".part";

// A hidden path in the folder. It is random, as containers that share a volume share process ids.
std::string temporary_path(const std::string& folder, std::string_view end = kUnfinished);
std::vector<std::string> temporary_paths(const std::string& folder, std::string_view end);
// Removes what killed writers have left. A living one holds a lock on its file.
void remove_unfinished_files(const std::string& folder);

// These return false, with errno set, on failure.
// Gives `path` the mode, access list and owners of `original`, if that exists.
bool copy_permissions(const std::string& original, const std::string& path);
// A file's contents, or a folder's names.
bool flush_to_disk(const std::string& path);

// Gives a file a second name that costs no space, where the file system can.
void link_or_copy(const std::string& from, const std::string& to);

}  // namespace opdock::host
