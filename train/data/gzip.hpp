// Unpacking gzip data, all of whose members must be whole.
#pragma once

#include "train/data/data_file.hpp"

namespace opdock::train {

inline constexpr std::string_view kGzipMark = "\x1F\x8B";

// What does not start like gzip data is passed on as it is.
DataFile::Stream unpacked_if_gzip(DataFile::Stream packed);

}  // namespace opdock::train
