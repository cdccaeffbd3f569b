// The files that a trained model is used from.
#pragma once

#include "host/model/contents.hpp"
#include "train/formats/format.hpp"
#include "train/run/replica.hpp"

namespace opdock::train {

inline constexpr const char* kBundleFile = "model.opdock";
// In a bundle's metadata, the checksum of the features.json that goes with it.
inline constexpr const char* kFeaturesKey = "features_checksum";
inline constexpr const char* kClassesFile = "classes.txt";

// What export_model may write, relative to its folder.
std::vector<std::string> export_files(const TrainingData& data, const Model& model);
std::string classes_text(const Schema& schema);

// Writes the model in both forms, how its data is read, its classes and a sample of inputs. Returns
// false if the two nets are left out. The replica's blobs move to the CPU.
bool export_model(Replica& replica, const TrainingData& data, const std::string& folder);

// A bundle, and the text of the features.json beside it. Both are of one export, even while a job
// replaces it.
host::ModelContents read_export(host::Host& host, const std::string& bundle,
                                std::string& saved_format);

// White space and line ends do not count.
std::string features_checksum(const std::string& saved_format);

}  // namespace opdock::train
