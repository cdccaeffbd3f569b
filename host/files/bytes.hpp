// The contents of a file, mapped where they can be, so that only what is used takes memory.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace opdock::host {

struct Bytes {
  std::string origin;  // for messages
  std::string_view view;
  // Keeps the view valid. Null where the caller lends it.
  std::shared_ptr<void> owner;
  // The view is a private and writable mapping of a file, and starts on a page.
  bool is_mapped = false;
};

// Maps a snapshot of the file, so nothing that happens to the file later reaches the view. Where no
// folder has room for one, the file is read instead; so is a pipe, up to the limit of a net file.
Bytes map_file(const std::string& path);

// Gives back the pages that lie within a part of a mapping. They are read again when they are used.
void drop_pages(std::string_view part);

}  // namespace opdock::host
