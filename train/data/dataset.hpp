// Labelled examples, held in memory.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "host/core/workspace.hpp"

namespace opdock::train {

// The blobs that a batch is fed into.
inline constexpr const char* kDataBlob = "data";
inline constexpr const char* kLengthsBlob = "lengths";  // for id lists
inline constexpr const char* kLabelBlob = "label";

struct Dataset {
  // Dense or csr, with an example in each row; or all examples' ids, one list after another.
  host::Value features;
  std::vector<int32_t> labels;
  std::vector<int64_t> offsets;  // where each id list starts, and the last one ends

  int64_t size() const { return std::ssize(labels); }
  bool has_id_lists() const { return !offsets.empty(); }
  // Puts the examples in `rows` into the workspace, reusing its memory.
  void feed(std::span<const int64_t> rows, host::Workspace& workspace,
            host::Allocator& allocator) const;
};

// What a batch does not tell.
struct DataSizes {
  int64_t classes = 0;
  int64_t ids = 0;  // 0 unless the examples are id lists
};

struct TrainingData {
  Dataset train;
  Dataset test;  // may be empty
  DataSizes sizes;
  std::vector<std::string> class_names;  // empty if the labels are the classes' numbers
};

}  // namespace opdock::train
