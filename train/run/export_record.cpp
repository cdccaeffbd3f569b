#include "train/run/export_record.hpp"

#include <xxhash.h>

#include <filesystem>

#include "host/core/limits.hpp"
#include "host/files/file.hpp"
#include "host/files/json.hpp"
#include "host/model/exporter.hpp"
#include "host/net/net_proto.hpp"
#include "train/export.hpp"
#include "train/formats/format.hpp"
#include "train/run/metrics_log.hpp"
#include "train/run/sample.hpp"

namespace opdock::train {
namespace {

constexpr int64_t kRecordVersion = 1;

bool is_regular(const std::string& path) {
  std::error_code missing;
  return std::filesystem::is_regular_file(path, missing);
}

std::string text_of_file(const std::string& path) {
  return is_regular(path) ? host::read_file(path, host::kMaxNetFileSize) : "";
}

uint64_t file_checksum(const std::string& path) {
  host::InputFile file(path);
  std::string piece(1 << 18, '\0');
  uint64_t checksum = 0;
  while (const int64_t size = file.read(piece.data(), std::ssize(piece))) {
    checksum = XXH3_64bits_withSeed(piece.data(), size, checksum);
  }
  return checksum;
}

// Whatever fails to parse is somebody else's file.
void unless_foreign(host::FunctionRef<void()> parse) {
  try {
    parse();
  } catch (const Error&) {
    return;
  }
}

// Nothing unless the folder has a record, and it is of the bundle there.
std::optional<ExportRecord> stored_record(const std::string& folder) {
  std::optional<ExportRecord> result;
  unless_foreign([&] {
    const host::Json document = host::parse_json(text_of_file(concat(folder, "/", kRecordFile)));
    const host::JsonPath json(document);
    json["version"].integer(kRecordVersion, kRecordVersion);
    ExportRecord record;
    record.is_superseded = json["superseded"].boolean();
    for (const auto& [name, listed] : json["files"].members()) {
      const std::string path = concat(folder, "/", name);
      if (("/" + name).find("/../") != std::string::npos || name.starts_with('/')) return;
      if (!is_regular(path)) continue;
      const auto checksum = static_cast<uint64_t>(listed.integer());
      if (file_checksum(path) == checksum) record.checksums[name] = checksum;
      if (name == kBundleFile && !record.checksums.contains(name)) return;
    }
    result = std::move(record);
  });
  return result;
}

std::vector<std::string> recognised_files(const std::string& folder) {
  const auto path = [&](const std::string& name) { return concat(folder, "/", name); };
  std::vector<std::string> names;
  unless_foreign([&] {
    const Schema schema = Format::from_saved(text_of_file(path(kFeaturesFile)))->schema();
    names.emplace_back(kFeaturesFile);
    for (const std::string& name : sample_files(schema)) {
      if (is_regular(path(name))) names.push_back(name);
    }
    if (text_of_file(path(kClassesFile)) == classes_text(schema)) names.emplace_back(kClassesFile);
    // A job's nets have its name, which a binary net starts with.
    const host::Net predict = host::parse_binary_net(text_of_file(path(host::kPredictNetFile)));
    if (std::ranges::count(predict.outputs, kScoresBlob) == 0) return;
    names.emplace_back(host::kPredictNetFile);
    if (start_of_file(path(host::kInitNetFile))
            .starts_with(host::serialize_binary_net({.name = predict.name + "_init"}))) {
      names.emplace_back(host::kInitNetFile);
    }
  });
  // A bundle that stands alone is the user's, from `opdock export`.
  if ((!names.empty() || is_metrics_log(start_of_file(path(kLogFile)))) &&
      host::is_bundle(start_of_file(path(kBundleFile)))) {
    names.emplace_back(kBundleFile);
  }
  return names;
}

}  // namespace

ExportRecord ExportRecord::read(const std::string& folder) {
  if (std::optional<ExportRecord> stored = stored_record(folder)) return *std::move(stored);
  ExportRecord record = of_files(folder, recognised_files(folder));
  record.is_inferred = true;
  return record;
}

ExportRecord ExportRecord::of_files(const std::string& folder,
                                    const std::vector<std::string>& names) {
  ExportRecord record;
  for (const std::string& name : names)
    record.checksums[name] = file_checksum(concat(folder, "/", name));
  return record;
}

void ExportRecord::write(const std::string& folder) const {
  host::Json files = host::Json::object();
  for (const auto& [name, checksum] : checksums) files.set(name, checksum);
  const host::Json json = host::Json::object(
      {{"version", kRecordVersion}, {"superseded", is_superseded}, {"files", files}});
  host::write_file(concat(folder, "/", kRecordFile), {host::json_text(json), "\n"});
}

std::vector<std::string> ExportRecord::names() const {
  std::vector<std::string> result;
  result.reserve(checksums.size());
  for (const auto& entry : checksums) result.push_back(entry.first);
  return result;
}

std::string start_of_file(const std::string& path) {
  if (!is_regular(path)) return "";
  std::string start(4096, '\0');
  start.resize(host::InputFile(path).read(start.data(), std::ssize(start)));
  return start;
}

}  // namespace opdock::train
