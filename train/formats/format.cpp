#include "train/formats/format.hpp"

#include <array>
#include <filesystem>
#include <numeric>

#include "host/core/text.hpp"
#include "host/files/file.hpp"

namespace opdock::train {
namespace {

using host::Json;
using host::JsonPath;

// The keys that decide what a model's inputs mean, as text.
std::string meaning_of(const JsonPath& json) {
  std::string text;
  for (const char* key : {"task", "type", "buckets", "ignore_case", "word_ngrams",
                          "character_ngrams", "lower_case", "unit", "standardize", "missing"}) {
    if (json.has(key)) text += concat(" ", key, "=", host::json_text(*json[key], -1));
  }
  if (json.has("type") && json.has("columns"))
    text += concat(" columns=", host::json_text(*json["columns"], -1));
  if (!json.has("features") || !json["features"]->is_object()) return text;
  for (const auto& [name, feature] : json["features"].members())
    text += concat(" ", name, "(", trimmed(meaning_of(feature)), ")");
  return text;
}

int64_t version_in(const JsonPath& json) {
  const int64_t version = json["version"].integer(1);
  require(version <= kFeaturesVersion, "it has the version ", version,
          ", and this opdock reads up to version ", kFeaturesVersion);
  return version;
}

}  // namespace

std::string features_path(const std::string& bundle) {
  return std::filesystem::path(bundle).parent_path() / kFeaturesFile;
}

std::string read_features_file(const std::string& path) try {
  return host::read_file(path, 1 << 30);
} catch (const Error& error) {
  fail(error.what(), "; this needs a job's output folder, or its ", kFeaturesFile,
       " beside the bundle");
}

Format::Format(const JsonPath& section, Keys& keys) : section_(*section) {
  keys.insert(keys.end(), {"format", "folder", "train", "validation", "test", "task", "shuffle",
                           "shuffle_mb", "cache_mb", "workers"});
  if (section.has("task")) {
    task = static_cast<Task>(section["task"].choice({"classes", "numbers", "next_token"}));
  }
  if (task != Task::next_token) label = label_encoder(section, keys, task);
  if (task == Task::classes) keys.emplace_back("class_weights");
}

Paths Format::paths_in(const JsonPath& json) const {
  if (!json->is_array()) return {json.text()};
  Paths paths;
  for (const JsonPath& path : json.items()) paths.push_back(path.text());
  if (paths.empty()) json.refuse("should name a file");
  return paths;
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

std::unique_ptr<Source> Format::open_table(const std::string& /*name*/,
                                           const std::shared_ptr<const TableFile>& /*table*/,
                                           Pass /*pass*/) {
  fail("the model was trained on ", JsonPath(section_)["format"].text(),
       " files, so it takes such a file, and no table");
}

void Format::weigh_classes(const JsonPath& json) {
  const Vocabulary& classes = *label->vocabulary();
  class_weights_.assign(classes.size(), 1);
  if (json->is_string()) {
    json.choice({"balanced"});
    const std::vector<int64_t>& counts = classes.counts();
    const double even = static_cast<double>(std::reduce(counts.begin(), counts.end())) /
                        static_cast<double>(classes.size() - std::ranges::count(counts, 0));
    for (size_t i = 0; i < counts.size(); ++i) {
      if (counts[i] > 0)
        class_weights_[i] = static_cast<float>(even / static_cast<double>(counts[i]));
    }
    return;
  }
  CellReader reader;
  for (const auto& [name, weight] : json.members()) {
    const int32_t number = classes.find(reader.bare(name));
    if (number == kAbsent)
      weight.refuse("names no class" + host::suggestion(name, classes.names()));
    class_weights_[number] = static_cast<float>(weight.real());
    if (class_weights_[number] < 0 || std::isinf(class_weights_[number]))
      weight.refuse("should be a finite number that is not negative");
  }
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
  if (const JsonPath section(section_); section.has("class_weights"))
    weigh_classes(section["class_weights"]);
  return warnings;
}

Schema Format::schema() const {
  Schema schema{.task = task, .has_example_weights = has_weights};
  schema.class_weights = class_weights_;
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

void Format::take_learned(const JsonPath& json, void (Encoder::*take)(const JsonPath&)) {
  version = version_in(json);
  const std::vector<JsonPath> learned = json["features"].items();
  if (learned.size() != inputs.size()) json["features"].refuse("does not match the data");
  for (size_t i = 0; i < learned.size(); ++i) std::invoke(take, inputs[i].encoder, learned[i]);
  if (label != nullptr) std::invoke(take, label, json["label"]);
  restore_own_state(json["format"]);
}

std::shared_ptr<Format> Format::from_saved(std::string_view text) {
  const Json document = host::parse_json(text);
  const JsonPath json(document);
  version_in(json);
  std::shared_ptr<Format> format = from_section(json["data"]);
  format->take_learned(json, &Encoder::restore);
  return format;
}

void Format::inherit(std::string_view text) {
  const Json document = host::parse_json(text);
  const JsonPath json(document);
  const std::string earlier = meaning_of(json["data"]);
  const std::string own = meaning_of(JsonPath(section_));
  require(own == earlier, "its features are [", trimmed(earlier), "], but the job's are [",
          trimmed(own), "]");
  const auto array_columns = [](const JsonPath& data) {
    const bool has_them = data.has("columns") && data["columns"]->is_object();
    return has_them ? host::json_text(*data["columns"], -1) : "";
  };
  const std::string before = array_columns(json["data"]);
  const std::string now = array_columns(JsonPath(section_));
  require(before.empty() || now.empty() || before == now, "its columns are ", before,
          ", but the data's are ", now);
  take_learned(json, &Encoder::inherit);
}

host::Front Format::front(host::Workspace& weights, host::Allocator& allocator) const {
  const Schema all = schema();
  FrontBuilder b(weights, allocator, version, JsonPath(section_).text_or("decimal", ""));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ColumnNames columns = columns_of(i);
    if (columns.empty()) return {};
    b.begin(all.features[i], columns);
    inputs[i].encoder->add_to(b);
  }
  return b.take();
}

}  // namespace opdock::train
