#include "train/formats/format.hpp"

#include <array>
#include <filesystem>

#include "host/core/text.hpp"

namespace opdock::train {
namespace {

using host::Json;
using host::JsonPath;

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

std::unique_ptr<Dataset> checked_dataset(const std::shared_ptr<Format>& format, const Paths& paths,
                                         Pass pass, const std::atomic<bool>* stop) {
  auto dataset =
      std::make_unique<Dataset>(std::make_unique<OwningSource>(format, paths, pass), pass, stop);
  require(dataset->size() > 0, paths.front(), " has no examples");
  return dataset;
}

bool are_regular_files(const Paths& paths) {
  return std::ranges::all_of(paths, [](const std::string& path) {
    std::error_code missing;
    return std::filesystem::is_regular_file(path, missing);
  });
}

// What stands for a given array where a file would be named.
std::string array_label(const char* part, const std::string& key) {
  return concat(part, "[", key, "]");
}

}  // namespace

Format::Format(const JsonPath& section, Keys& keys) : section_(*section) {
  keys.insert(keys.end(), {"format", "folder", "train", "test", "task", "shuffle", "shuffle_mb",
                           "cache_mb", "workers"});
  if (section.has("task")) {
    task = static_cast<Task>(section["task"].choice({"classes", "numbers", "next_token"}));
  }
  if (task != Task::next_token) label = label_encoder(section, keys, task);
}

std::shared_ptr<Format> Format::from_section(const JsonPath& section) {
  constexpr std::array kMakers{csv_format,   csv_format,   labelled_text_format, libsvm_format,
                               array_format, array_format, array_format};
  Keys keys;
  std::shared_ptr<Format> format =
      kMakers[section["format"].choice({"csv", "tsv", "text", "libsvm", "npy", "npz", "idx"})](
          section, keys);
  section.allow_only(keys);
  host::located([&] { return section.place(); }, [&] { format->schema(); });
  return format;
}

void Format::add_input(const std::string& name, std::unique_ptr<Encoder> encoder,
                       const JsonPath& place) {
  if (name.empty() || name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    place.refuse("should have a name that is not empty, and has no slash");
  }
  inputs.push_back({name, std::move(encoder)});
  Schema all;
  for (const Input& input : inputs) {
    all.features.emplace_back(input.encoder->feature()).name = input.name;
  }
  Keys blobs = all.input_blobs();
  blobs.insert(blobs.end(), {kLabelBlob, kLabelWeightsBlob, "scores", "class", "loss"});
  std::ranges::sort(blobs);
  if (const auto twice = std::ranges::adjacent_find(blobs); twice != blobs.end()) {
    place.refuse(concat("needs the name '", *twice, "', which is taken"));
  }
}

void Format::keep_column(const std::string& /*name*/) {
  fail("only CSV files have columns to keep");
}

std::unique_ptr<Source> Format::open_arrays(const Arrays& /*arrays*/) {
  fail("the model was trained on ", JsonPath(section_)["format"].text(),
       " files, so it takes such a file, and no arrays");
}

std::vector<std::string> Format::finish() {
  std::vector<std::string> warnings;
  const auto finish_one = [&](Encoder& encoder, const std::string& what) {
    encoder.finish();
    std::ranges::copy(encoder.warnings(), std::back_inserter(warnings));
    const Vocabulary* names = encoder.vocabulary();
    if (names != nullptr && !names->merged().empty() &&
        encoder.feature().layout != Layout::sequences) {
      warnings.push_back(concat(names->merged(), " count as one ", what,
                                "; \"ignore_case\": false tells them apart"));
    }
  };
  for (const Input& input : inputs)
    finish_one(*input.encoder, concat("value of '", input.name, "'"));
  if (label != nullptr) finish_one(*label, "class");
  return warnings;
}

Schema Format::schema() const {
  Schema schema{.task = task};
  for (const Input& input : inputs) {
    schema.features.emplace_back(input.encoder->feature()).name = input.name;
  }
  if (task == Task::next_token) {
    schema.outputs = schema.features[schema.predicted_sequence()].ids;
  } else if (task == Task::numbers) {
    schema.outputs = label->feature().shape.count();
  } else {
    schema.class_names = label->vocabulary()->names();
    schema.outputs = std::ssize(schema.class_names);
  }
  return schema;
}

std::string Format::learned_text(int64_t saved_version, const Json& section,
                                 Json (Encoder::*learned)() const) const {
  Json::Array features;
  for (const Input& input : inputs) features.push_back(std::invoke(learned, input.encoder));
  Json text = Json::object();
  text.set("version", saved_version);
  text.set("data", section);
  text.set("format", own_state());
  text.set("features", std::move(features));
  text.set("label", label != nullptr ? std::invoke(learned, label) : Json());
  return host::json_text(text);
}

std::string Format::saved() const { return learned_text(version, section_, &Encoder::saved); }

// Checkpoints hold its checksum, so it keeps the form of version 1.
std::string Format::fingerprint() const { return learned_text(1, Json(), &Encoder::fingerprint); }

std::shared_ptr<Format> Format::from_saved(std::string_view text) {
  const Json document = host::parse_json(text);
  const JsonPath json(document);
  const int64_t version = json["version"].integer(1);
  require(version <= kFeaturesVersion, "it has the version ", version,
          ", and this opdock reads up to version ", kFeaturesVersion);
  std::shared_ptr<Format> format = from_section(json["data"]);
  format->version = version;
  const std::vector<JsonPath> learned = json["features"].items();
  if (learned.size() != format->inputs.size()) json["features"].refuse("does not match the data");
  for (size_t i = 0; i < learned.size(); ++i) format->inputs[i].encoder->restore(learned[i]);
  if (format->label != nullptr) format->label->restore(json["label"]);
  format->restore_own_state(json["format"]);
  return format;
}

void name_arrays(Json& section, const DataSupply& supply) {
  JsonPath(section).members();  // refuses all but an object
  std::erase_if(std::get<Json::Object>(section.variant()), [](const auto& member) {
    return member.first == "format" || member.first == "folder" || member.first == "train" ||
           member.first == "test";
  });
  section.set("format", "npy");
  for (const auto& [part, arrays] : {std::pair{"train", &supply.train}, {"test", &supply.test}}) {
    Json labels = Json::object();
    for (const auto& entry : *arrays) labels.set(entry.first, array_label(part, entry.first));
    if (!arrays->empty()) section.set(part, std::move(labels));
  }
}

DataLoader parse_data_section(const JsonPath& section, const std::string& job_folder,
                              const DataSupply& supply) {
  const std::shared_ptr<Format> checked = Format::from_section(section);
  Arrays given;
  for (const auto& [key, array] : supply.train) given[array_label("train", key)] = array;
  for (const auto& [key, array] : supply.test) given[array_label("test", key)] = array;
  const auto paths_of = [&](const char* key) {
    Paths paths = checked->paths_in(section[key]);
    for (std::string& path : paths) {
      if (given.contains(path)) continue;
      path = std::filesystem::path(job_folder) / section.text_or("folder", "") / path;
    }
    return paths;
  };
  const Paths train = paths_of("train");
  const Paths test = section.has("test") ? paths_of("test") : Paths();
  const auto load = [copy = *section, given, stop = supply.stop, train, test](int64_t version) {
    const std::shared_ptr<Format> format = Format::from_section(JsonPath(copy));
    format->version = version;
    format->given_arrays = given;
    TrainingData data;
    data.train = checked_dataset(format, train, Pass::learn, stop);
    if (!test.empty()) data.test = checked_dataset(format, test, Pass::extend, stop);
    data.warnings = format->finish();
    std::ranges::copy(data.train->warnings(), std::back_inserter(data.warnings));
    if (!test.empty() && test != train) {
      std::ranges::copy(data.test->warnings(), std::back_inserter(data.warnings));
    }
    data.schema = format->schema();
    data.saved_format = format->saved();
    data.train->add_to_checksum(format->fingerprint());
    return data;
  };
  return [load, train, test] {
    TrainingData data = load(kFeaturesVersion);
    if (are_regular_files(train) && are_regular_files(test)) data.reread = load;
    return data;
  };
}

}  // namespace opdock::train
