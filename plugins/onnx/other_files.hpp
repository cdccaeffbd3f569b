// Files that people take for ONNX models.
#pragma once

#include "opdock/plugin.hpp"

namespace opdock::onnx {

inline constexpr const char* kLfsAdvice =
    "is a Git LFS pointer, not the file that it stands for: run `git lfs pull`, or download the "
    "file itself";

inline bool is_lfs_pointer(std::string_view file) {
  return file.starts_with("version https://git-lfs");
}

// Readers that only say what such a file is, and what to do.
void add_other_files(Registry& r);

}  // namespace opdock::onnx
