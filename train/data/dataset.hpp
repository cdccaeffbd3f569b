// A source that has been checked and indexed, so that its parts can be read in any order.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "host/model/front.hpp"
#include "train/data/source.hpp"

namespace opdock::train {

class Dataset {
 public:
  // Parts are cut by their parsed size, so how a file is spelled has no effect on training.
  static constexpr int64_t kPartBytes = 32 << 10;

  struct Part {
    Place first;
    Place end;
    int64_t examples = 0;
    int64_t bytes = 0;
    uint64_t stored_checksum = 0;
  };

  // Reads all of it once. Fails with OPD_CANCELLED if `stop` becomes true.
  Dataset(std::unique_ptr<Source> source, Pass pass, const std::atomic<bool>* stop = nullptr);

  int64_t size() const { return size_; }
  // Of the parsed examples.
  int64_t byte_size() const { return byte_size_; }
  uint64_t checksum() const { return checksum_; }
  // For what gives the examples their meaning, such as a vocabulary.
  void add_to_checksum(std::string_view bytes);
  const std::vector<Part>& parts() const { return parts_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

  std::unique_ptr<Reader> reader() const { return source_->reader(Pass::apply); }
  // Appends the part's examples. Throws if they are not those of the first pass.
  void load(const Part& part, Reader& reader, Examples& examples) const;
  // The same check of all parts, which costs nothing while no one has written to the files.
  void require_unchanged();

 private:
  std::unique_ptr<Source> source_;
  std::atomic<int64_t> change_time_;
  std::vector<Part> parts_;
  std::vector<std::string> warnings_;
  int64_t size_ = 0;
  int64_t byte_size_ = 0;
  uint64_t checksum_ = 0;
};

struct TrainingData {
  Schema schema;
  std::unique_ptr<Dataset> train;
  // These two may be null.
  std::unique_ptr<Dataset> test;
  std::unique_ptr<Dataset> validation;
  // The text of features.json, with which `opdock predict` reads files alike. It may be empty.
  std::string saved_format;
  std::vector<std::string> warnings;
  // Gives the operators that do the same within a model, and adds their weights. It may be null.
  std::function<host::Front(host::Workspace& weights, host::Allocator&)> make_front;
  // Reads it again, by the rules of that version of features.json. Null if it cannot.
  std::function<TrainingData(int64_t version)> reread;
};

}  // namespace opdock::train
