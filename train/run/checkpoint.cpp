#include "train/run/checkpoint.hpp"

#include "host/core/sparse.hpp"
#include "host/core/text.hpp"
#include "host/files/npy.hpp"
#include "host/registry/objects.hpp"

namespace opdock::train {
namespace {

constexpr const char* kVersionKey = "checkpoint";
constexpr const char* kCheckpointVersion = "1";
constexpr const char* kNoteKey = "note";
constexpr const char* kOptimizerKey = "optimizer";
// With a blob's name, for the type of the object whose bytes it holds.
constexpr std::string_view kObjectKey = "object:";

bool is_transient(host::Host& host, const host::Value& value) {
  return value.type().kind == OPD_ABSENT ||
         (value.type().kind == OPD_OBJECT &&
          !is_storable(host.registry().type(value.type().type_name)));
}

host::Value object_from(host::Host& host, const std::string& type_name, const std::string& blob,
                        const host::Value& bytes) {
  require(bytes.type().is_dense(), "the object '", blob, "' is not stored as bytes");
  try {
    const host::TypeEntry& type = host.registry().type(type_name);
    require(is_storable(type), "its type cannot be loaded");
    host::Value value;
    value.describe({.kind = OPD_OBJECT, .type_name = type.name.c_str()});
    value.hold(load_object(type, host::bytes_of(bytes.tensor()), blob));
    return value;
  } catch (const Error& error) {
    decline("the object '", blob, "': ", error.what());
  }
}

}  // namespace

std::vector<std::string> blobs_created_by(const host::Net& init) {
  std::vector<std::string> blobs;
  std::set<std::string> seen;
  for (const host::Operator& op : init.operators) {
    for (const std::string& blob : op.outputs) {
      if (seen.insert(blob).second) blobs.push_back(blob);
    }
  }
  return blobs;
}

void write_checkpoint(host::Host& host, host::Workspace& workspace,
                      const std::vector<std::string>& blobs, const std::string& note,
                      const std::string& path, const std::string& optimizer) {
  host::ModelView view{.metadata = {{kVersionKey, kCheckpointVersion},
                                    {kNoteKey, note},
                                    {kOptimizerKey, optimizer}}};
  std::deque<host::Value> objects;
  for (const std::string& blob : blobs) {
    const host::Value* value = &workspace.get(blob);
    if (is_transient(host, *value)) continue;
    if (value->type().kind == OPD_OBJECT) {
      view.metadata[concat(kObjectKey, blob)] = value->type().type_name;
      const std::string bytes =
          save_object(host.registry().type(value->type().type_name), value->abi()->data);
      value = &objects.emplace_back(host.allocator(), DType::uint8, Shape{std::ssize(bytes)});
      std::ranges::copy(bytes, objects.back().data<uint8_t>());
    }
    view.weights.emplace_back(blob, value);
  }
  host::located([] { return "saving the checkpoint"; },
                [&] { host::write_bundle(host.allocator(), view, path); });
}

Checkpoint read_checkpoint(host::Host& host, const host::Bytes& file, host::Checksums checksums) {
  host::ModelContents contents = host::read_bundle(host.allocator(), file, checksums);
  const auto version = contents.metadata.find(kVersionKey);
  if (version == contents.metadata.end()) decline("it is a model, and no checkpoint");
  if (version->second != kCheckpointVersion) {
    decline("it has the version ", version->second, ", and this opdock reads version ",
            kCheckpointVersion);
  }
  for (auto& [blob, value] : contents.weights) {
    host::check_structure(value);
    const auto type = contents.metadata.find(concat(kObjectKey, blob));
    if (type != contents.metadata.end()) value = object_from(host, type->second, blob, value);
  }
  return {std::move(contents.weights), contents.metadata[kNoteKey],
          contents.metadata[kOptimizerKey]};
}

void restore(host::Host& host, Checkpoint checkpoint, const std::vector<std::string>& blobs,
             host::Workspace& workspace) {
  for (const std::string& blob : blobs) {
    const host::Value& now = workspace.get(blob);
    const auto saved = checkpoint.blobs.find(blob);
    if (saved == checkpoint.blobs.end()) {
      require(is_transient(host, now), "it is of another model or optimizer: it lacks '", blob,
              "'");
    } else {
      require(saved->second.type() == now.type(), "it is of another model: '", blob, "' is ",
              saved->second.type(), " there, and ", now.type(), " here");
    }
  }
  const std::set<std::string> wanted(blobs.begin(), blobs.end());
  for (const auto& saved : checkpoint.blobs) {
    require(wanted.contains(saved.first), "it is of another model or optimizer: it has '",
            saved.first, "'");
  }
  for (const auto& [blob, saved] : checkpoint.blobs) {
    host::Value& value = workspace.at(blob).edit();
    value.clone(host.allocator(value.device()), saved);
    saved.release_pages();
  }
}

}  // namespace opdock::train
