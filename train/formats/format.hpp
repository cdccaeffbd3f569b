// A job's "data" section: how files are read, and what the training data has taught about that.
#pragma once

#include <functional>
#include <map>

#include "train/data/dataset.hpp"
#include "train/formats/encoder.hpp"

namespace opdock::train {

// One file, or for arrays one for each input and then the labels'.
using Paths = std::vector<std::string>;

inline constexpr const char* kLabelsKey = "labels";

// Arrays that a program holds, by name.
class ArrayFile;
using Arrays = std::map<std::string, std::shared_ptr<const ArrayFile>>;

class Format {
 public:
  // Checks every key of the section but those that name files.
  static std::shared_ptr<Format> from_section(const host::JsonPath& section);
  // From the text of features.json, ready to predict.
  static std::shared_ptr<Format> from_saved(std::string_view text);

  virtual ~Format() = default;

  // Reads "train" or "test".
  virtual Paths paths_in(const host::JsonPath& json) const { return {json.text()}; }
  // For the pass that it will first be read in. This format must outlive the source.
  virtual std::unique_ptr<Source> open(const Paths& paths, Pass pass) = 0;
  // Adds a feature that holds a column's text as it is.
  virtual void keep_column(const std::string& name);
  // The same as open, to predict from an array for each input.
  virtual std::unique_ptr<Source> open_arrays(const Arrays& arrays);

  // After the first passes. Returns warnings.
  std::vector<std::string> finish();
  Schema schema() const;
  // The text of features.json.
  std::string saved() const;
  // What has been learned, for the data's checksum.
  std::string fingerprint() const;

  struct Input {
    std::string name;
    std::unique_ptr<Encoder> encoder;
  };
  int64_t version = kFeaturesVersion;
  Task task = Task::classes;
  std::vector<Input> inputs;
  std::unique_ptr<Encoder> label;  // null for next_token
  Arrays given_arrays;             // stand for the files of these names

 protected:
  // Reads the keys that all formats have, and adds them to `keys`.
  Format(const host::JsonPath& section, Keys& keys);
  // Refuses a name that is taken.
  void add_input(const std::string& name, std::unique_ptr<Encoder> encoder,
                 const host::JsonPath& place);
  // What the format itself has learned.
  virtual host::Json own_state() const { return {}; }
  virtual void restore_own_state(const host::JsonPath& /*json*/) {}

 private:
  std::string learned_text(int64_t saved_version, const host::Json& section,
                           host::Json (Encoder::*learned)() const) const;

  host::Json section_;
};

std::shared_ptr<Format> csv_format(const host::JsonPath& section, Keys& keys);
std::shared_ptr<Format> labelled_text_format(const host::JsonPath& section, Keys& keys);
std::shared_ptr<Format> libsvm_format(const host::JsonPath& section, Keys& keys);
std::shared_ptr<Format> array_format(const host::JsonPath& section, Keys& keys);

using DataLoader = std::function<TrainingData()>;

// What a program adds to a job.
struct DataSupply {
  // By the keys of a section's "train". If there are any, they replace the job's files.
  Arrays train;
  Arrays test;
  const std::atomic<bool>* stop = nullptr;  // once it is true, reading fails with OPD_CANCELLED
};

// Makes a section name the arrays in place of its files.
void name_arrays(host::Json& section, const DataSupply& supply);

// Checks the section now. The files are read when the result is called.
DataLoader parse_data_section(const host::JsonPath& section, const std::string& job_folder,
                              const DataSupply& supply = {});

}  // namespace opdock::train
