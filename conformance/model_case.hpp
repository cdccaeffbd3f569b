// Cases in the layout of ONNX's tests: a folder with a model, and test_data_set_N/input_K.pb and
// output_K.pb beside it.
#pragma once

#include "conformance/rig.hpp"

namespace opdock::conformance {

// Those among these folders and below them, sorted.
std::vector<std::string> find_model_cases(const std::vector<std::string>& paths);

// It is skipped if it needs an operator that nobody defines, or a value that is no tensor.
Result examine_model(Rig& rig, const SuiteOptions& options, const Target& target,
                     const std::string& folder);

}  // namespace opdock::conformance
