#include "tests/fuzz/training_targets.hpp"

#include <filesystem>
#include <fstream>

#include "host/files/file.hpp"
#include "host/files/npy.hpp"
#include "host/net/net_file.hpp"
#include "host/run/session.hpp"
#include "train/job.hpp"
#include "train/run/checkpoint.hpp"
#include "train/run/position.hpp"

namespace opdock::fuzz {
namespace {

using namespace std::string_literals;

constexpr std::string_view kCsv = R"({"format": "csv", "train": "input", "label": "y", "features": {
    "x": {"type": "dense", "standardize": true, "missing": "mean"}, "c": {"type": "category"},
    "ids": {"type": "id_list"}, "t": {"type": "text", "character_ngrams": 3, "lower_case": true},
    "l": {"type": "category_list", "column": "c", "min_count": 2},
    "s": {"type": "sequence", "column": "t", "unit": "character"}}})";
constexpr std::string_view kText = R"({"format": "text", "train": "input", "word_ngrams": 2})";
constexpr std::string_view kLibsvm = R"({"format": "libsvm", "train": "input"})";
constexpr std::string_view kArrays =
    R"({"format": "npy", "task": "numbers", "train": {"data": "input", "labels": "input"}})";
constexpr std::string_view kRows = "y,a,b,c,ids,t\n1,0.5,2e3,red,1 22,A b\n-1,NA,7,,,gr\xC3\xBCn\n";

train::TrainingData load(std::string_view section, std::string_view bytes) {
  std::remove("input");  // truncating it would make some file systems wait for the disk
  std::ofstream("input", std::ios::binary) << bytes;
  const host::Json json = host::parse_json(section);
  return train::parse_data_section(host::JsonPath(json), ".")();
}

// What the first pass has accepted, no later one may refuse.
template <const std::string_view& kSection>
void read_data(std::string_view bytes) {
  const train::TrainingData data = load(kSection, bytes);
  host::Allocator& allocator = shared_host().allocator();
  host::Workspace workspace;
  train::BatchStream stream(data.schema, *data.train, {.batch_size = 3, .seed = 1, .workers = 0});
  try {
    while (const train::Batch* batch = stream.next()) {
      feed(data.schema, batch->examples, workspace, allocator);
    }
    train::Format::from_saved(data.saved_format);
  } catch (const Error& error) {
    throw std::logic_error(error.what());
  }
}

void read_job_file(std::string_view bytes) {
  train::parse_job(bytes, "job.json", shared_host().registry());
}

void read_features_and_apply(std::string_view bytes) {
  const std::shared_ptr<train::Format> format = train::Format::from_saved(bytes);
  std::remove("input");
  std::ofstream("input") << kRows;
  const std::unique_ptr<train::Source> source = format->open({"input"}, train::Pass::predict);
  const std::unique_ptr<train::Reader> reader = source->reader(train::Pass::predict);
  train::Examples examples;
  while (reader->read(examples)) {
  }
  host::Workspace workspace;
  if (examples.size() > 0) feed(format->schema(), examples, workspace, shared_host().allocator());
}

constexpr std::string_view kState = R"({"ops": [
  {"type": "XavierFill", "outputs": ["w"], "args": {"shape": [3, 2]}},
  {"type": "cast_storage", "inputs": ["w"], "outputs": ["rows"], "args": {"stype": "row_sparse"}},
  {"type": "Cast", "inputs": ["w"], "outputs": ["half"], "args": {"to": 12}}]})";

std::vector<std::string> initialise(host::Workspace& workspace) {
  static const host::Net init = host::parse_net(kState);
  host::run_init_net(shared_host(), workspace, init);
  return train::blobs_created_by(init);
}

// Checksums would stop nearly every change before it reached the rest.
void read_checkpoint_and_restore(std::string_view bytes) {
  train::Checkpoint checkpoint =
      train::read_checkpoint(shared_host(), sized_bundle(bytes), host::Checksums::skip);
  train::Position::from(checkpoint.note, {});
  host::Workspace workspace;
  train::restore(shared_host(), std::move(checkpoint), initialise(workspace), workspace);
}

std::string checkpoint_seed() {
  host::Workspace workspace;
  train::Position position;
  position.finish_epoch({.epoch = 1, .train = {0.5, 0.25}});
  train::write_checkpoint(shared_host(), workspace, initialise(workspace), position.text(), "seed");
  std::string bytes = host::read_file("seed", 1 << 20);
  std::remove("seed");
  return bytes;
}

constexpr Target kTrainingTargets[] = {{"csv", read_data<kCsv>},
                                       {"text", read_data<kText>},
                                       {"libsvm", read_data<kLibsvm>},
                                       {"arrays", read_data<kArrays>},
                                       {"job", read_job_file},
                                       {"features", read_features_and_apply},
                                       {"checkpoint", read_checkpoint_and_restore}};

}  // namespace

std::span<const Target> training_targets() { return kTrainingTargets; }

std::vector<std::string> training_seeds_for(std::string_view target) {
  if (target == "csv") {
    return {std::string(kRows), R"(y;a;c;ids;t
1;2;['a\'', "\ud83d\ude00" '\xe9', None];;x)",
            "\xEF\xBB\xBFtitle\r\nY;a;c;ids;t\r\n\"yes\";1,5;\"a\"\"\r\nb\";[3, 4];x\r\n"};
  }
  if (target == "text") return {"__label__a some words\r\n\nmore\xC2\xA0__label__2 \xC3\xA9\n"};
  if (target == "libsvm") return {"# title\n+1 qid:3 7:1 1:5e-1 # note\n-1 2:1.5\n"};
  if (target == "arrays") {
    std::string header = host::npy_header(host::npy_dtype(DType::float16), {2, 3, 2});
    const std::string plain = header + std::string(24, '\1');
    return {plain, header.replace(header.find("False"), 5, "True ") + std::string(24, '\1'),
            "\0\0\x0B\2\0\0\0\2\0\0\0\2stuvwxyz"s};
  }
  if (target == "features") return {load(kCsv, kRows).saved_format};
  if (target == "checkpoint") return {checkpoint_seed()};
  std::vector<std::string> jobs;
  for (const auto& file : std::filesystem::directory_iterator(OPDOCK_TEST_DATA "/../../examples")) {
    if (target != "job" || file.path().extension() != ".json") continue;
    jobs.push_back(host::read_file(file.path(), 1 << 20));
  }
  std::ranges::sort(jobs);
  return jobs;
}

}  // namespace opdock::fuzz
