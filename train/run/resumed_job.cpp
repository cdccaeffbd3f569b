#include "train/run/resumed_job.hpp"

#include <filesystem>

#include "train/run/checkpoint.hpp"

namespace opdock::train {
namespace {

std::optional<uint64_t> checkpointed_data_checksum(host::Host& host, const std::string& folder) {
  std::set<std::string, std::greater<>> newest_first;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(folder + "/checkpoints", missing)) {
    if (entry.path().extension() == ".checkpoint") newest_first.insert(entry.path());
  }
  for (const std::string& path : newest_first) {
    try {
      const host::Json note =
          host::parse_json(read_checkpoint(host, host::map_file(path), host::Checksums::skip).note);
      return static_cast<uint64_t>(host::JsonPath(note)["data_checksum"].integer());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // The trainer reports a damaged checkpoint.
    }
  }
  return std::nullopt;
}

}  // namespace

Job resumed_job(host::Host& host, Job job, const std::string& output_folder) {
  const std::optional<uint64_t> checksum = checkpointed_data_checksum(host, output_folder);
  if (!checksum) return job;
  job.load_data = [load = std::move(job.load_data), expected = *checksum] {
    TrainingData data = load();
    if (!data.reread || data.train->checksum() == expected) return data;
    try {
      TrainingData older = data.reread(1);
      if (older.train->checksum() == expected) return older;
    } catch (const Error& error) {
      // Data that those rules refuse is other data, as the trainer will say.
      if (error.status() == OPD_CANCELLED) throw;
    }
    return data;
  };
  return job;
}

}  // namespace opdock::train
