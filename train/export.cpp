#include "train/export.hpp"

#include <xxhash.h>

#include "host/core/text.hpp"
#include "host/files/file.hpp"
#include "host/files/file_set.hpp"
#include "host/model/exporter.hpp"
#include "host/model/model_files.hpp"
#include "train/pretrained/snapshot.hpp"
#include "train/run/sample.hpp"

namespace opdock::train {
namespace {

std::optional<host::TwoNets> two_nets_if_possible(host::Host& host, const host::ModelView& model) {
  std::string cause;
  try {
    return host::TwoNets(host, model);
  } catch (const Error& error) {
    cause = error.what();
  } catch (const std::bad_alloc&) {
    cause = "out of memory";
  }
  host.log(OPD_LOG_WARNING,
           concat("only the bundle ", kBundleFile, " is written, and not ", host::kInitNetFile,
                  " and ", host::kPredictNetFile, ": ", cause));
  return std::nullopt;
}

std::string file_of(const PretrainedPart& part) { return concat("tuned_", part.name, ".opdock"); }

// Which dimensions of the sample may differ. For all other inputs that is the first.
void name_dimensions(const Schema& schema, host::ModelView& model) {
  for (host::Port& port : model.inputs) {
    const auto feature = std::ranges::find(schema.features, port.name, &Feature::name);
    if (feature == schema.features.end()) continue;
    if (feature->layout == Layout::sequences) port.dim_names = {port.name + "_steps", "batch"};
    if (feature->layout == Layout::lists) port.dim_names = {port.name + "_ids"};
  }
}

}  // namespace

std::vector<std::string> export_files(const TrainingData& data, const Model& model) {
  std::vector<std::string> files = sample_files(data.schema);
  files.insert(files.end(),
               {kBundleFile, kFeaturesFile, host::kInitNetFile, host::kPredictNetFile});
  if (!data.schema.class_names.empty()) files.emplace_back(kClassesFile);
  for (const PretrainedPart& part : model.pretrained) files.push_back(file_of(part));
  return files;
}

std::string features_checksum(const std::string& saved_format) {
  std::string plain = saved_format.substr(std::min(saved_format.find('{'), saved_format.size()));
  std::erase_if(plain, [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
  return concat(XXH3_64bits(plain.data(), plain.size()));
}

host::ModelContents read_export(host::Host& host, const std::string& bundle,
                                std::string& saved_format) {
  const std::string path = features_path(bundle);
  host::ModelContents contents;
  host::read_files(bundle, [&] {
    contents = host::read_model(host, bundle, "");
    saved_format = read_features_file(path);
    const auto own = contents.metadata.find(kFeaturesKey);
    if (own == contents.metadata.end() || own->second == features_checksum(saved_format)) return;
    // A damaged file has a better message.
    host::located([&]() -> const std::string& { return path; },
                  [&] { Format::from_saved(saved_format); });
    fail(path, ": it is not the one that ", bundle, " was trained with; copy the two together");
  });
  return contents;
}

std::string classes_text(const Schema& schema) {
  return host::joined(schema.class_names, "\n") + "\n";
}

bool export_model(Replica& replica, const TrainingData& data, const std::string& folder) {
  host::Host& host = replica.host();
  replica.workspace().move_to(host.allocator());
  host::ExportOptions options;
  for (const std::string& blob : data.schema.input_blobs()) options.inputs.push_back({blob});
  if (!data.saved_format.empty())
    options.metadata[kFeaturesKey] = features_checksum(data.saved_format);
  Snapshot snapshot(replica);
  for (const host::Port& port : options.inputs)
    snapshot.blobs().create(port.name).edit().assign(host.allocator(),
                                                     replica.workspace().get(port.name));
  host::ModelView exported = snapshot.view(options);
  name_dimensions(data.schema, exported);
  for (const auto& [name, value] : exported.weights) {
    require(replica.model().constants.contains(name) || is_finite(*value),
            "training has left NaN or infinity in '", name, "', so nothing is exported");
  }
  host::Workspace vocabularies;
  host::ModelView whole = exported;
  if (data.make_front)
    host::add_front(whole, data.make_front(vocabularies, host.allocator()), vocabularies);
  host::write_bundle(host.allocator(), whole, concat(folder, "/", kBundleFile));
  if (!data.saved_format.empty())
    host::write_file(concat(folder, "/", kFeaturesFile), {data.saved_format, "\n"});
  if (!data.schema.class_names.empty())
    host::write_file(concat(folder, "/", kClassesFile), {classes_text(data.schema)});
  for (const PretrainedPart& part : replica.model().pretrained)
    host::write_bundle(host.allocator(), Snapshot(replica, part).view(),
                       concat(folder, "/", file_of(part)));
  // Caffe2 lacks the operators of today's model files.
  std::optional<host::TwoNets> nets;
  if (replica.model().pretrained.empty()) nets = two_nets_if_possible(host, exported);
  if (nets) nets->write_into(folder);
  write_sample(replica, replica.model().predict, folder);
  return nets.has_value();
}

}  // namespace opdock::train
