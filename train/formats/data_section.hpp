// From a job's "data" section to its checked datasets.
#pragma once

#include "train/formats/format.hpp"

namespace opdock::train {

using DataLoader = std::function<TrainingData()>;

// What a program gives in place of a section's files: arrays by their keys, or a table.
struct GivenData {
  Arrays arrays;
  std::shared_ptr<const TableFile> table;
  // Of arrays that came from a table, by their keys.
  std::map<std::string, std::vector<std::string>> column_names;

  bool is_empty() const { return arrays.empty() && table == nullptr; }
};

// What a program adds to a job.
struct DataSupply {
  // With training data, the job reads none of its files.
  GivenData train;
  GivenData test;
  const std::atomic<bool>* stop = nullptr;  // once it is true, reading fails with OPD_CANCELLED
  GivenData validation;
  std::string start_from;  // in place of the job's
};

// Makes a section name the given data in place of its files.
void name_given_data(host::Json& section, const DataSupply& supply);

// Checks the section now. The files are read when the result is called. With `start_from`, the
// features go on from what that export has learned.
DataLoader parse_data_section(const host::JsonPath& section, const std::string& job_folder,
                              const DataSupply& supply = {}, const std::string& start_from = "");

}  // namespace opdock::train
