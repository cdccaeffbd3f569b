#include "train/data/formats.hpp"

#include <algorithm>
#include <filesystem>

#include "train/data/idx.hpp"

namespace opdock::train {
namespace {

using host::JsonPath;
namespace fs = std::filesystem;

DataLoader parse_idx(const JsonPath& json, const fs::path& folder) {
  json.allow_only({"format", "folder", "train", "test"});
  const auto files_of = [&](const JsonPath& set) {
    set.allow_only({"images", "labels"});
    return std::pair<std::string, std::string>(folder / set["images"].text(),
                                               folder / set["labels"].text());
  };
  const auto train = files_of(json["train"]);
  const auto test = json.has("test") ? std::optional(files_of(json["test"])) : std::nullopt;
  return [=](host::Allocator& allocator) {
    TrainingData data{read_idx_dataset(allocator, train.first, train.second)};
    if (test) {
      data.test = read_idx_dataset(allocator, test->first, test->second);
      require(data.test.features.shape().slice(1) == data.train.features.shape().slice(1),
              test->first, " holds ", data.test.features.type(), ", but ", train.first, " holds ",
              data.train.features.type());
    }
    for (const Dataset* set : {&data.train, &data.test}) {
      for (const int32_t label : set->labels)
        data.classes = std::max(data.classes, int64_t{label} + 1);
    }
    return data;
  };
}

}  // namespace

DataLoader parse_data_section(const JsonPath& json, const std::string& job_folder) {
  const fs::path folder = fs::path(job_folder) / json.text_or("folder", "");
  json["format"].choice({"idx"});
  return parse_idx(json, folder);
}

}  // namespace opdock::train
