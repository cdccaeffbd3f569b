// A job's "data" section: how files are read, and what the training data has taught about that.
#pragma once

#include <functional>
#include <map>

#include "train/data/dataset.hpp"
#include "train/formats/encoder.hpp"

namespace opdock::train {

// Files that follow each other, or for arrays one for each input and then the labels'.
using Paths = std::vector<std::string>;
using ColumnNames = std::vector<std::string>;

inline constexpr const char* kFeaturesFile = "features.json";
// That of the one beside a bundle.
std::string features_path(const std::string& bundle);
std::string read_features_file(const std::string& path);
inline constexpr const char* kLabelsKey = "labels";

// Arrays that a program holds, by name.
class ArrayFile;
class TableFile;
using Arrays = std::map<std::string, std::shared_ptr<const ArrayFile>>;

class Format {
 public:
  // Checks every key of the section but those that name files.
  static std::shared_ptr<Format> from_section(const host::JsonPath& section);
  // From the text of features.json, ready to predict.
  static std::shared_ptr<Format> from_saved(std::string_view text);

  virtual ~Format() = default;

  // Before the first passes: they add to what the features.json of an earlier model holds.
  void inherit(std::string_view text);

  // Reads "train", "validation" or "test".
  virtual Paths paths_in(const host::JsonPath& json) const;
  virtual bool joins_files() const { return true; }
  // For the pass that it will first be read in. This format must outlive the source.
  virtual std::unique_ptr<Source> open(const Paths& paths, Pass pass) = 0;
  // Adds a feature that holds a column's text as it is.
  virtual void keep_column(const std::string& name);
  // The same as open, to predict from an array for each input.
  virtual std::unique_ptr<Source> open_arrays(const Arrays& arrays);
  virtual std::unique_ptr<Source> open_table(const std::string& name,
                                             const std::shared_ptr<const TableFile>& table,
                                             Pass pass);
  // The raw columns that an input is made from; none if they have no names.
  virtual ColumnNames columns_of(size_t input) const = 0;

  // After the first passes. Returns warnings.
  std::vector<std::string> finish();
  Schema schema() const;
  // It has no operators unless all inputs have columns.
  host::Front front(host::Workspace& weights, host::Allocator& allocator) const;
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
  bool has_weights = false;        // one for each example
  // These stand for the files of their names.
  Arrays given_arrays;
  std::map<std::string, std::shared_ptr<const TableFile>> given_tables;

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

  // Takes in a parsed features.json.
  void take_learned(const host::JsonPath& json, void (Encoder::*take)(const host::JsonPath&));
  void weigh_classes(const host::JsonPath& json);

  host::Json section_;
  std::vector<float> class_weights_;
};

std::shared_ptr<Format> csv_format(const host::JsonPath& section, Keys& keys);
std::shared_ptr<Format> labelled_text_format(const host::JsonPath& section, Keys& keys);
std::shared_ptr<Format> libsvm_format(const host::JsonPath& section, Keys& keys);
std::shared_ptr<Format> array_format(const host::JsonPath& section, Keys& keys);

}  // namespace opdock::train
