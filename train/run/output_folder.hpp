// A job's output folder: its checkpoints, its model, and the runs that were there before.
#pragma once

#include <optional>

#include "host/files/descriptor.hpp"
#include "train/run/checkpoint.hpp"
#include "train/run/export_record.hpp"

namespace opdock::train {

// The paths of a folder's checkpoints: those of its best models and then the others, newest first.
std::vector<std::string> checkpoints_in(const std::string& folder);

// Only one job at a time can hold a folder. It never changes a file that no job has written.
class OutputFolder {
 public:
  using Writer = host::FunctionRef<void(const std::string& path)>;

  // Creates it, and removes what a killed writer has left. Throws if the metrics or the export,
  // whose files are named, would replace a file of the user's.
  OutputFolder(host::Host& host, std::string path, std::vector<std::string> export_files);

  const std::string& path() const { return path_; }

  // Sets an earlier run aside, or discards it. Its model also stays until the next replaces it.
  void start_anew(bool discards);

  // Has a checkpoint written, and then removes all but the newest `keep`. Returns its path.
  std::string save(int64_t step, int64_t keep, Writer write);
  // The same for the best model so far. An earlier one stays while a checkpoint counts on it.
  void save_best(int64_t step, Writer write);
  std::string best_path(int64_t step) const;
  // Removes those that a resumed job has not reached.
  void drop_best_after(int64_t step);
  // The newest that is sound, with its path. Any newer one is reported and renamed.
  std::optional<std::pair<std::string, Checkpoint>> load();

  // `write` fills a draft folder, which then replaces the model as a whole.
  void replace_export(Writer write);

 private:
  std::string path_of(const std::string& name) const { return path_ + "/" + name; }
  std::vector<std::string> checkpoints() const;  // the newest last
  std::string write_checkpoint(const std::string& name, Writer write);
  void drop_unneeded_best();
  std::vector<std::string> own_metrics() const;
  // Those of the names that something of the user's stands in the way of.
  std::vector<std::string> taken(const std::vector<std::string>& names,
                                 const std::vector<std::string>& own) const;
  // Copies these files, and the model unless it is superseded, to a new folder, which it returns.
  std::string set_aside(std::vector<std::string> names) const;

  host::Host& host_;
  std::string path_;
  std::vector<std::string> export_files_;
  host::Descriptor lock_;
  ExportRecord model_;
  std::string last_checkpoint_;  // the next one gets its permissions
};

}  // namespace opdock::train
