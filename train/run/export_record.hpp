// Which files of an output folder are an exported model's, and so not the user's.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace opdock::train {

inline constexpr const char* kRecordFile = ".opdock-export.json";

struct ExportRecord {
  std::map<std::string, uint64_t> checksums;  // by the name within the folder
  // A later run has started, and has set this model aside or been told to discard it.
  bool is_superseded = false;
  // The folder has no record, as after a copy of its visible files, so their contents have told.
  bool is_inferred = false;

  // The files that are still as they were exported.
  static ExportRecord read(const std::string& folder);
  static ExportRecord of_files(const std::string& folder, const std::vector<std::string>& names);
  void write(const std::string& folder) const;

  std::vector<std::string> names() const;
};

// Up to 4 KiB, from which a file's format can be told. Empty unless it is a regular file.
std::string start_of_file(const std::string& path);

}  // namespace opdock::train
