// The "data" section of a job file.
#pragma once

#include <functional>
#include <string>

#include "host/files/json.hpp"
#include "train/data/dataset.hpp"

namespace opdock::train {

using DataLoader = std::function<TrainingData(host::Allocator&)>;

// Checks the section now; the files are read when the result is called.
DataLoader parse_data_section(const host::JsonPath& json, const std::string& job_folder);

}  // namespace opdock::train
