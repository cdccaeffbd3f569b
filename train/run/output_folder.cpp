#include "train/run/output_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <filesystem>

#include "host/core/text.hpp"
#include "host/files/file.hpp"
#include "host/files/file_set.hpp"
#include "host/files/replacement.hpp"
#include "train/run/metrics_log.hpp"
#include "train/run/sample.hpp"

namespace opdock::train {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCheckpointFolder = "checkpoints";
constexpr const char* kPreviousFolder = "previous";
constexpr size_t kStepDigits = 12;

// Names that have a number between two fixed parts.
struct NumberedName {
  std::string_view start;
  std::string_view end;
  size_t least_digits = 1;

  // By number. A folder that is not there has none.
  std::map<int64_t, std::string> in(const std::string& folder) const {
    std::map<int64_t, std::string> names;
    std::error_code error;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
      const std::string name = entry.path().filename();
      int64_t number = -1;
      if (name.starts_with(start))
        std::from_chars(name.data() + start.size(), name.data() + name.size(), number);
      if (number >= 0 && name == with(number)) names[number] = name;
    }
    require(!error || error == std::errc::no_such_file_or_directory, "cannot list ", folder, ": ",
            error.message());
    return names;
  }

  std::string with(int64_t number) const {
    const std::string digits = std::to_string(number);
    return concat(start, std::string(least_digits - std::min(least_digits, digits.size()), '0'),
                  digits, end);
  }

  std::string next_path_in(const std::string& folder) const {
    const std::map<int64_t, std::string> names = in(folder);
    return concat(folder, "/", with(names.empty() ? 1 : dim_sum(names.rbegin()->first, 1)));
  }
};

constexpr NumberedName kStepCheckpoint{"step-", ".checkpoint", kStepDigits};
constexpr NumberedName kBestCheckpoint{"best-", ".checkpoint", kStepDigits};
// A run's, with those of the parameter servers that it has started.
constexpr NumberedName kAllCheckpoints[] = {{"step-", ".checkpoint.damaged", kStepDigits},
                                            kStepCheckpoint,
                                            kBestCheckpoint,
                                            {"server-", ".checkpoint"}};

void move_path(const std::string& from, const std::string& to) {
  if (::rename(from.c_str(), to.c_str()) != 0)
    fail("cannot move ", from, " to ", to, ": ", host::errno_text());
}

}  // namespace

std::vector<std::string> checkpoints_in(const std::string& folder) {
  const std::string inner = concat(folder, "/", kCheckpointFolder);
  std::vector<std::string> paths;
  for (const NumberedName& kind : {kStepCheckpoint, kBestCheckpoint}) {
    for (const auto& entry : kind.in(inner)) paths.push_back(concat(inner, "/", entry.second));
  }
  return {paths.rbegin(), paths.rend()};
}

OutputFolder::OutputFolder(host::Host& host, std::string path,
                           std::vector<std::string> export_files)
    : host_(host), path_(std::move(path)), export_files_(std::move(export_files)) {
  host::create_folder(path_);
  lock_ = host::Descriptor(::open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  if (!lock_) fail("cannot open ", path_, ": ", host::errno_text());
  // A file system without locks has to do without.
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0)
    require(errno != EWOULDBLOCK, "another job is writing to ", path_);
  host::finish_replacing_files(path_);
  for (const char* folder : {".", kCheckpointFolder, kSampleFolder, kPreviousFolder})
    host::remove_unfinished_files(path_of(folder));

  model_ = ExportRecord::read(path_);
  std::vector<std::string> foreign = taken(export_files_, model_.names());
  std::ranges::copy(taken({kLogFile, kPageFile}, own_metrics()), std::back_inserter(foreign));
  require(foreign.empty(), "training would replace ", host::joined(foreign),
          ", which no job has written, or which somebody has changed since; move ",
          foreign.size() == 1 ? "it" : "them", " away, or choose another output folder");
  if (const std::vector<std::string> all = checkpoints(); !all.empty())
    last_checkpoint_ = all.back();
}

std::vector<std::string> OutputFolder::checkpoints() const {
  std::vector<std::string> paths;
  const std::string folder = path_of(kCheckpointFolder);
  for (const auto& entry : kStepCheckpoint.in(folder)) paths.push_back(folder + "/" + entry.second);
  return paths;
}

std::vector<std::string> OutputFolder::own_metrics() const {
  std::vector<std::string> names;
  for (const auto& [name, is_own] :
       {std::pair(kLogFile, &is_metrics_log), {kPageFile, &is_curves_page}}) {
    std::error_code missing;
    if (fs::file_size(path_of(name), missing) == 0 || is_own(start_of_file(path_of(name))))
      names.emplace_back(name);
  }
  return names;
}

std::vector<std::string> OutputFolder::taken(const std::vector<std::string>& names,
                                             const std::vector<std::string>& own) const {
  std::set<std::string> paths;
  std::error_code missing;
  for (const std::string& name : names) {
    const fs::path path = path_of(name);
    if (fs::exists(path, missing) && std::ranges::count(own, name) == 0) paths.insert(path);
    if (const fs::path folder = path.parent_path();
        fs::exists(fs::symlink_status(folder, missing)) && !fs::is_directory(folder, missing)) {
      paths.insert(folder);
    }
  }
  return {paths.begin(), paths.end()};
}

void OutputFolder::start_anew(bool discards) {
  std::vector<std::string> saved;
  for (const NumberedName& kind : kAllCheckpoints) {
    for (const auto& entry : kind.in(path_of(kCheckpointFolder)))
      saved.push_back(concat(kCheckpointFolder, "/", entry.second));
  }
  std::vector<std::string> metrics = own_metrics();
  std::erase_if(metrics, [&](const auto& name) { return start_of_file(path_of(name)).empty(); });
  std::vector<std::string> all = saved;
  all.insert(all.end(), metrics.begin(), metrics.end());

  // Nothing goes before the copy is whole and on the disk.
  if (const std::string aside = discards ? "" : set_aside(all); !aside.empty()) {
    host_.log(OPD_LOG_WARNING, "starting anew; the earlier run is set aside in " + aside);
    if (!last_checkpoint_.empty()) last_checkpoint_.replace(0, path_.size(), aside);
  }
  if (!model_.checksums.empty() && !std::exchange(model_.is_superseded, true)) model_.write(path_);
  for (const std::string& name : saved) {
    if (::unlink(path_of(name).c_str()) != 0)
      fail("cannot remove ", path_of(name), ": ", host::errno_text());
  }
  // Replaced and not cut, as the copy may be the same file.
  for (const std::string& name : metrics) host::write_file(path_of(name), {""});
}

std::string OutputFolder::set_aside(std::vector<std::string> names) const {
  const bool has_model = !model_.is_superseded && !model_.checksums.empty();
  if (has_model) std::ranges::copy(model_.names(), std::back_inserter(names));
  if (names.empty()) return "";
  const std::string previous = path_of(kPreviousFolder);
  const std::string draft = host::temporary_path(previous);
  std::set<std::string> folders{draft};
  for (const std::string& name : names) {
    const fs::path copy = fs::path(draft) / name;
    host::create_folder(copy.parent_path());
    // A subfolder hides as much as the one that it stands for.
    if (folders.insert(copy.parent_path()).second)
      host::copy_permissions(fs::path(path_of(name)).parent_path(), copy.parent_path());
    host::link_or_copy(path_of(name), copy);
  }
  if (has_model) model_.write(draft);
  std::string aside = NumberedName().next_path_in(previous);
  if (!std::ranges::all_of(folders, host::flush_to_disk) ||
      ::rename(draft.c_str(), aside.c_str()) != 0 || !host::flush_to_disk(previous)) {
    fail("cannot set the earlier run aside in ", aside, ": ", host::errno_text());
  }
  return aside;
}

std::string OutputFolder::write_checkpoint(const std::string& name, Writer write) {
  std::string file = concat(path_of(kCheckpointFolder), "/", name);
  host::create_folder(path_of(kCheckpointFolder));
  write(file);
  if (!host::copy_permissions(std::exchange(last_checkpoint_, file), file))
    fail("cannot write ", file, ": ", host::errno_text());
  return file;
}

std::string OutputFolder::save(int64_t step, int64_t keep, Writer write) {
  std::string file = write_checkpoint(kStepCheckpoint.with(step), write);
  const std::vector<std::string> all = checkpoints();
  for (int64_t i = 0; i < std::ssize(all) - keep; ++i) ::unlink(all[i].c_str());
  drop_unneeded_best();
  return file;
}

void OutputFolder::save_best(int64_t step, Writer write) {
  write_checkpoint(kBestCheckpoint.with(step), write);
  drop_unneeded_best();
}

std::string OutputFolder::best_path(int64_t step) const {
  return concat(path_of(kCheckpointFolder), "/", kBestCheckpoint.with(step));
}

void OutputFolder::drop_best_after(int64_t step) {
  for (const auto& entry : kBestCheckpoint.in(path_of(kCheckpointFolder))) {
    if (entry.first > step) ::unlink(best_path(entry.first).c_str());
  }
}

void OutputFolder::drop_unneeded_best() {
  const auto steps = kStepCheckpoint.in(path_of(kCheckpointFolder));
  int64_t earlier = -1;
  for (const auto& entry : kBestCheckpoint.in(path_of(kCheckpointFolder))) {
    if (earlier >= 0 && steps.lower_bound(earlier) == steps.lower_bound(entry.first))
      ::unlink(best_path(earlier).c_str());
    earlier = entry.first;
  }
}

std::optional<std::pair<std::string, Checkpoint>> OutputFolder::load() {
  for (std::vector<std::string> files = checkpoints(); !files.empty(); files.pop_back()) {
    const std::string& file = files.back();
    const host::Bytes bytes = host::map_file(file);
    try {
      return std::pair(file, read_checkpoint(host_, bytes));
    } catch (const Error& error) {
      if (error.status() != OPD_FAILED)
        throw Error(concat(file, ": ", error.what()), error.status());
      move_path(file, file + ".damaged");
      host_.log(OPD_LOG_WARNING,
                concat("the checkpoint ", file, " is damaged, and now ends in .damaged (",
                       error.what(), "); ",
                       files.size() > 1 ? "trying the one before"
                                        : "there is none before it, so training starts anew"));
    }
  }
  return std::nullopt;
}

void OutputFolder::replace_export(Writer write) {
  const auto export_to = [&](const std::string& folder, const std::vector<std::string>& obsolete) {
    host::replace_files(
        folder,
        [&](const std::string& draft) {
          write(draft);
          ExportRecord::of_files(draft, host::files_below(draft)).write(draft);
        },
        obsolete);
  };
  // The user may have put or changed files here while the job ran.
  model_ = ExportRecord::read(path_);
  const std::vector<std::string> foreign = taken(export_files_, model_.names());
  if (foreign.empty()) {
    // Without a record, nothing shows that the model is this run's own.
    if (const std::string aside = model_.is_inferred ? set_aside({}) : ""; !aside.empty())
      host_.log(OPD_LOG_WARNING, "the folder's earlier model is set aside in " + aside);
    return export_to(path_, model_.names());
  }
  const std::string elsewhere = NumberedName{"export-"}.next_path_in(path_);
  export_to(elsewhere, {});
  fail("the model is exported to ", elsewhere, ", as it would have replaced ",
       host::joined(foreign), ", which somebody else has written during the run");
}

}  // namespace opdock::train
