// Memory that a file stands behind, so that the system can take its pages back.
#pragma once

#include <cstdint>
#include <filesystem>

namespace opdock::host {

// A file without a name, which nobody else can write, and which goes when its last mapping does.
// Negative unless the folder has ample room for `size` bytes.
int open_unnamed_file(const std::filesystem::path& folder, size_t size);

// For a private mapping: drops the pages that lie wholly in this range. Those of a file are read
// again when they are used, and others become zeros.
void release_whole_pages(const void* start, int64_t size);

// For an anonymous mapping: puts an unnamed file with the same contents behind those pages, which
// other threads may read meanwhile. False if no disk has room.
bool move_whole_pages_to_disk(const void* start, int64_t size);

}  // namespace opdock::host
