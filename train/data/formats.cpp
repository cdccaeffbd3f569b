#include "train/data/formats.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "train/data/idx.hpp"
#include "train/data/labelled_text.hpp"
#include "train/data/libsvm.hpp"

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
      for (const int32_t label : set->labels) {
        data.sizes.classes = std::max(data.sizes.classes, int64_t{label} + 1);
      }
    }
    return data;
  };
}

// One file for each set.
struct Files {
  std::string train;
  std::optional<std::string> test;

  Files(const JsonPath& json, const fs::path& folder) : train(folder / json["train"].text()) {
    if (json.has("test")) test = folder / json["test"].text();
  }
};

DataLoader parse_text(const JsonPath& json, const fs::path& folder) {
  json.allow_only({"format", "folder", "train", "test", "word_ngrams", "buckets"});
  const TextFeatures features{json.integer_or("word_ngrams", 1, 1, 8),
                              json.integer_or("buckets", 1'000'000, 1, INT32_MAX)};
  return [features, files = Files(json, folder)](host::Allocator& allocator) {
    ClassNames classes;
    TrainingData data{.train = read_labelled_text(allocator, files.train, features, classes),
                      .sizes = {.ids = features.buckets}};
    if (files.test) data.test = read_labelled_text(allocator, *files.test, features, classes);
    classes.finish(data);
    return data;
  };
}

DataLoader parse_libsvm(const JsonPath& json, const fs::path& folder) {
  json.allow_only({"format", "folder", "train", "test", "features"});
  const int64_t given = json.integer_or("features", 0, 1, INT32_MAX);
  return [given, files = Files(json, folder)](host::Allocator& allocator) {
    ClassNames classes;
    const int64_t most = given > 0 ? given : INT32_MAX;
    const LibsvmFile train(files.train, most, classes);
    const auto test =
        files.test ? std::optional(LibsvmFile(*files.test, most, classes)) : std::nullopt;
    const int64_t columns = std::max({given, train.columns(), test ? test->columns() : 0});
    TrainingData data{train.to_dataset(allocator, columns)};
    if (test) data.test = test->to_dataset(allocator, columns);
    classes.finish(data);
    return data;
  };
}

}  // namespace

DataLoader parse_data_section(const JsonPath& json, const std::string& job_folder) {
  const fs::path folder = fs::path(job_folder) / json.text_or("folder", "");
  constexpr std::array kParsers{parse_idx, parse_text, parse_libsvm};
  return kParsers[json["format"].choice({"idx", "text", "libsvm"})](json, folder);
}

}  // namespace opdock::train
