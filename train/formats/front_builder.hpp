// What encoders build their part of a model's front with.
#pragma once

#include <map>

#include "host/model/front.hpp"
#include "train/formats/vocabulary.hpp"

namespace opdock::train {

class FrontBuilder {
 public:
  FrontBuilder(host::Workspace& weights, host::Allocator& allocator, int64_t version,
               std::string decimal)
      : weights_(weights), allocator_(allocator), version_(version), decimal_(std::move(decimal)) {}

  // Until the next call, all is about this feature.
  void begin(const Feature& feature, const std::vector<std::string>& columns) {
    feature_ = feature;
    columns_ = columns;
  }

  // The blobs of its columns, for an operator's inputs.
  std::vector<std::string> columns(bool is_standardized = false);
  // Those of its one column, and of the sizes of that one's lists.
  std::vector<std::string> lists();
  // These add weights, and return their blobs.
  std::string weight(const char* name, DType dtype, const Shape& shape, const void* elements);
  std::vector<std::string> vocabulary(const Vocabulary& names);

  // An operator of the plugin `features`, which writes the feature's blobs.
  void add(const char* type, const std::vector<std::vector<std::string>>& inputs,
           std::vector<host::Attribute> attributes);
  // The same for a dense feature of any dtype. `facts` has three numbers for each column.
  void add_numbers(const std::vector<double>& facts, bool standardizes);

  host::Front take();

 private:
  host::ColumnPort& port(const std::string& name);

  host::Workspace& weights_;
  host::Allocator& allocator_;
  int64_t version_;
  std::string decimal_;  // the job's mark, if it gives one
  Feature feature_;
  std::vector<std::string> columns_;
  std::map<std::string, size_t> positions_;  // of the front's columns
  host::Front front_;
};

}  // namespace opdock::train
