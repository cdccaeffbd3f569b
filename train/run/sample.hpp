// Inputs to try an exported model on. They are made up, as an export travels further than its data.
#pragma once

#include "train/run/replica.hpp"

namespace opdock::train {

inline constexpr const char* kSampleFolder = "sample";

// Relative to the output folder.
std::vector<std::string> sample_files(const Schema& schema);

// The labels are the answers of `predict`, which runs on the replica's weights.
void write_sample(Replica& replica, const host::Net& predict, const std::string& output_folder);

}  // namespace opdock::train
