// Labelled examples, held in memory.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "host/core/workspace.hpp"

namespace opdock::train {

// The blobs that a batch is fed into.
inline constexpr const char* kDataBlob = "data";
inline constexpr const char* kLabelBlob = "label";

struct Dataset {
  host::Value features;  // dense, with an example in each row
  std::vector<int32_t> labels;

  int64_t size() const { return std::ssize(labels); }
  // Puts the examples in `rows` into the workspace, reusing its memory.
  void feed(std::span<const int64_t> rows, host::Workspace& workspace,
            host::Allocator& allocator) const;
};

struct TrainingData {
  Dataset train;
  Dataset test;  // may be empty
  int64_t classes = 0;
};

}  // namespace opdock::train
