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
  // The origin is the path of a regular file, so others may lie beside it.
  bool is_file = false;
  // The view is an anonymous mapping, into which the file has been read.
  bool is_anonymous = false;
};

using HeadTest = bool (*)(std::string_view first_bytes);

// Maps a snapshot of the file, so nothing that happens to the file later reaches the view. Where no
// folder has room for one, the file is read instead; so is a pipe, up to the limit of a net file.
// A file that fails `is_aligned` is read too, which is quicker where its weights must be moved.
Bytes map_file(const std::string& path, HeadTest is_aligned = nullptr);

// The real path of a file that another one names, as a model does its weights. Throws unless it is
// a regular file within the other's folder. Where that other is a link, as in a cache of downloads,
// it may also be a link into the same folder as that.
std::string path_beside(const Bytes& file, const std::string& relative);

// Gives back the pages that lie within a part of a mapping. They are read again when they are used.
void drop_pages(std::string_view part);

}  // namespace opdock::host
