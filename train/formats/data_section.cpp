#include "train/formats/data_section.hpp"

#include <glob.h>

#include <filesystem>

#include "host/core/text.hpp"
#include "host/model/model_files.hpp"
#include "train/data/joined_sources.hpp"

namespace opdock::train {
namespace {

namespace fs = std::filesystem;
using host::Json;
using host::JsonPath;

std::array<std::pair<const char*, const GivenData*>, 3> parts_of(const DataSupply& supply) {
  return {{{"train", &supply.train}, {"validation", &supply.validation}, {"test", &supply.test}}};
}

// What stands for given data where a file would be named.
std::string label_of(const char* part) { return concat("the ", part, " table"); }
std::string label_of(const char* part, const std::string& key) {
  return concat(part, "[", key, "]");
}

// In the order of their bytes, whatever the locale. A file of that very name is no pattern.
Paths matching_files(const fs::path& folder, const std::string& pattern) {
  std::error_code missing;
  if (pattern.find_first_of("*?[") == std::string::npos || fs::exists(folder / pattern, missing))
    return {folder / pattern};
  std::string literal;
  for (const char letter : folder.string()) literal.append(letter == '/' ? "" : "\\") += letter;
  glob_t found{};
  const int status = ::glob((fs::path(literal) / pattern).c_str(), GLOB_NOSORT, nullptr, &found);
  Paths paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  ::globfree(&found);
  require(status == 0, "no file matches ", (folder / pattern).string());
  std::ranges::sort(paths);
  return paths;
}

// Keeps the format alive, as the source's readers use its encoders.
class OwningSource final : public Source {
 public:
  OwningSource(const std::shared_ptr<Format>& format, const Paths& paths, Pass pass)
      : format_(format), source_(format->open(paths, pass)) {}

  std::string name() const override { return source_->name(); }
  std::unique_ptr<Reader> reader(Pass pass) override { return source_->reader(pass); }
  int64_t change_time() const override { return source_->change_time(); }

 private:
  std::shared_ptr<Format> format_;
  std::unique_ptr<Source> source_;
};

class Loader {
 public:
  Loader(const JsonPath& section, const std::string& job_folder, DataSupply supply,
         std::string start_from)
      : section_(*section),
        folder_(fs::path(job_folder) / section.text_or("folder", "")),
        supply_(std::move(supply)),
        start_from_(std::move(start_from)) {
    const std::shared_ptr<Format> format = Format::from_section(section);
    train_ = format->paths_in(section["train"]);
    if (section.has("test")) test_ = format->paths_in(section["test"]);
    if (!section.has("validation")) return;
    const JsonPath validation = section["validation"];
    if (!validation->is_number()) {
      validation_ = format->paths_in(validation);
    } else if (share_ = validation.real(); share_ <= 0 || share_ >= 1) {
      validation.refuse("should name files, or be a share of the training data, such as 0.1");
    }
  }

  TrainingData load(int64_t version) const {
    const std::shared_ptr<Format> format = new_format(version);
    TrainingData data;
    const auto open = [&](const Paths& named, Pass pass) {
      return std::make_unique<OwningSource>(format, resolved(named, *format), pass);
    };
    if (share_ > 0) {
      const std::shared_ptr<Source> whole = open(train_, Pass::learn);
      data.train = checked(split_source(whole, share_, true), Pass::learn);
      data.validation =
          checked(split_source(whole, share_, false), Pass::extend, " for its validation share");
    } else {
      data.train = checked(open(train_, Pass::learn), Pass::learn);
    }
    if (!validation_.empty())
      data.validation = checked(open(validation_, Pass::extend), Pass::extend);
    if (!test_.empty()) data.test = checked(open(test_, Pass::extend), Pass::extend);
    data.warnings = format->finish();
    for (const Dataset* set : {data.train.get(), data.validation.get(), data.test.get()}) {
      if (set == nullptr) continue;
      for (const std::string& warning : set->warnings()) {
        if (std::ranges::count(data.warnings, warning) == 0) data.warnings.push_back(warning);
      }
    }
    data.schema = format->schema();
    data.saved_format = format->saved();
    data.make_front = std::bind_front(&Format::front, format);
    data.train->add_to_checksum(format->fingerprint());
    // A resumed job compares its models with the best so far.
    if (data.validation != nullptr)
      data.train->add_to_checksum(concat(data.validation->checksum()));
    return data;
  }

  bool can_read_again() const {
    const auto are_regular = [&](const Paths& paths) {
      return std::ranges::all_of(paths, [&](const std::string& path) {
        std::error_code missing;
        return fs::is_regular_file(folder_ / path, missing);
      });
    };
    return are_regular(train_) && are_regular(validation_) && are_regular(test_);
  }

 private:
  std::shared_ptr<Format> new_format(int64_t version) const {
    std::shared_ptr<Format> format = Format::from_section(JsonPath(section_));
    format->version = version;
    for (const auto& [part, given] : parts_of(supply_)) {
      for (const auto& [key, array] : given->arrays)
        format->given_arrays[label_of(part, key)] = array;
      if (given->table != nullptr) format->given_tables[label_of(part)] = given->table;
    }
    if (start_from_.empty()) return format;
    const std::string path = features_path(host::find_model_file(start_from_));
    host::located([&] { return "cannot start from " + start_from_; },
                  [&] { format->inherit(read_features_file(path)); });
    return format;
  }

  Paths resolved(const Paths& named, const Format& format) const {
    if (!supply_.train.is_empty()) return named;
    Paths paths;
    for (const std::string& name : named) {
      std::ranges::move(
          format.joins_files() ? matching_files(folder_, name) : Paths{folder_ / name},
          std::back_inserter(paths));
    }
    return paths;
  }

  std::unique_ptr<Dataset> checked(std::unique_ptr<Source> source, Pass pass,
                                   const char* purpose = "") const {
    const std::string name = source->name();
    auto dataset = std::make_unique<Dataset>(std::move(source), pass, supply_.stop);
    require(dataset->size() > 0, name, " has no examples", purpose);
    return dataset;
  }

  Json section_;
  fs::path folder_;
  DataSupply supply_;
  std::string start_from_;
  Paths train_;
  Paths validation_;
  Paths test_;
  double share_ = 0;
};

}  // namespace

void name_given_data(Json& section, const DataSupply& supply) {
  JsonPath(section).members();  // refuses all but an object
  const bool has_tables = supply.train.table != nullptr;
  std::erase_if(std::get<Json::Object>(section.variant()), [&](const auto& member) {
    const auto& [key, value] = member;
    if (key == "validation") return !value.is_number() || !supply.validation.is_empty();
    return key == "folder" || key == "train" || key == "test" || (key == "format" && !has_tables);
  });
  const JsonPath json(section);
  if (!json.has("format")) section.set("format", has_tables ? "csv" : "npy");
  if (has_tables) json["format"].choice({"csv", "tsv"});
  if (has_tables && !json.has("label") && json.text_or("task", "") != "next_token")
    fail("a table needs the job's 'data' to name its 'label' column; arrays go as (x, labels)");
  for (const auto& [part, given] : parts_of(supply)) {
    if (given->is_empty()) continue;
    require((given->table != nullptr) == has_tables, "the ", part,
            " data should be of the training data's kind: ", has_tables ? "a table" : "arrays");
    Json labels = Json::object();
    for (const auto& entry : given->arrays) labels.set(entry.first, label_of(part, entry.first));
    section.set(part, has_tables ? Json(label_of(part)) : std::move(labels));
  }
  Json columns = Json::object();
  for (const auto& [key, names] : supply.train.column_names)
    columns.set(key, Json::Array(names.begin(), names.end()));
  if (!supply.train.column_names.empty() && !json.has("columns"))
    section.set("columns", std::move(columns));
}

DataLoader parse_data_section(const JsonPath& section, const std::string& job_folder,
                              const DataSupply& supply, const std::string& start_from) {
  const auto loader = std::make_shared<const Loader>(section, job_folder, supply, start_from);
  return [loader] {
    TrainingData data = loader->load(kFeaturesVersion);
    if (loader->can_read_again()) data.reread = std::bind_front(&Loader::load, loader);
    return data;
  };
}

}  // namespace opdock::train
