#include "host/model/model_files.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "host/core/text.hpp"
#include "host/files/file_set.hpp"
#include "host/model/plugin_reader.hpp"
#include "host/net/net_file.hpp"

namespace opdock::host {
namespace {

ModelContents read_main_file(Host& host, const Bytes& bytes, Checksums checksums) {
  if (is_bundle(bytes.view)) return read_bundle(host.allocator(), bytes, checksums);
  if (const ReaderEntry* reader = find_reader(host.registry(), bytes.view)) {
    ModelContents contents = read_with(*reader, host, bytes, Wanted::model);
    require(!contents.net.operators.empty(), "this ", reader->name,
            " file is a checkpoint, with no net: give it as the init file");
    return contents;
  }
  ModelContents contents;
  contents.net = parse_net(bytes.view);
  return contents;
}

using Weights = decltype(ModelContents::weights);

// Nothing for a net. opdock's own checkpoint is a bundle without operators.
std::optional<Weights> read_weights(Host& host, const Bytes& bytes, Checksums checksums) {
  if (is_bundle(bytes.view)) {
    ModelContents bundle = read_bundle(host.allocator(), bytes, checksums);
    require(bundle.net.operators.empty(), "a bundle is a whole model: give it in place of the net");
    return std::move(bundle.weights);
  }
  const ReaderEntry* reader = find_reader(host.registry(), bytes.view);
  if (reader == nullptr) return std::nullopt;
  return read_with(*reader, host, bytes, Wanted::weights).weights;
}

void add_written(const Net& net, std::set<std::string>& names) {
  for (const Operator& op : net.operators) names.insert(op.outputs.begin(), op.outputs.end());
}

// Other names pass, as checkpoints hold more than a model reads.
void warn_of_misspellings(Host& host, const std::set<std::string>& given,
                          const std::set<std::string>& own) {
  constexpr size_t kMostComparisons = 100'000;
  std::vector<std::string> kept;
  std::vector<std::string> others;
  std::ranges::set_difference(own, given, std::back_inserter(kept));
  std::ranges::set_difference(given, own, std::back_inserter(others));
  if (kept.size() * others.size() > kMostComparisons) return;
  for (const std::string& name : others) {
    if (const std::string near = suggestion(name, kept); !near.empty())
      host.log(OPD_LOG_WARNING, concat("the init file's '", name, "' replaces no weight", near));
  }
}

// A model that has its own weights would run with them, as if the init file had not been given.
void require_shared_name(Host& host, const ModelContents& contents,
                         const std::set<std::string>& given) {
  std::set<std::string> own;
  for (const auto& weight : contents.weights) own.insert(weight.first);
  add_written(contents.init, own);
  if (own.empty()) return;
  for (const Port& port : contents.inputs) own.erase(port.name);
  if (std::ranges::any_of(given, [&](const std::string& name) { return own.contains(name); }))
    return warn_of_misspellings(host, given, own);
  fail("it shares no name with the weights of ", contents.net_origin, ", so it would be ignored",
       given.empty() ? "" : concat("; it has '", *given.begin(), "'"),
       given.empty() ? "" : suggestion(*given.begin(), {own.begin(), own.end()}));
}

void add_init_file(Host& host, const Bytes& bytes, Checksums checksums, ModelContents& contents) {
  std::set<std::string> given;
  if (std::optional<Weights> weights = read_weights(host, bytes, checksums)) {
    for (const auto& weight : *weights) given.insert(weight.first);
    require_shared_name(host, contents, given);
    for (auto& [name, value] : *weights) contents.weights[name] = std::move(value);
    return;
  }
  Net init = parse_net(bytes.view);
  add_written(init, given);
  require_shared_name(host, contents, given);
  std::vector<Operator>& own = contents.init.operators;
  init.operators.insert(init.operators.begin(), own.begin(), own.end());
  contents.init = std::move(init);
  contents.init_origin = bytes.origin;
}

}  // namespace

ModelContents read_model(Host& host, const Bytes& model, const Bytes* init, Checksums checksums) {
  ModelContents contents =
      located([&] { return model.origin; }, [&] { return read_main_file(host, model, checksums); });
  contents.init_origin = contents.net_origin = model.origin;
  if (init != nullptr) {
    located([&] { return init->origin; }, [&] { add_init_file(host, *init, checksums, contents); });
  }
  return contents;
}

std::string find_model_file(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return path;
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, ignored)) {
    if (entry.path().stem() == "model" && entry.is_regular_file(ignored)) found.push_back(entry);
  }
  return found.size() == 1 ? found.front() : fs::path(path) / "model.opdock";
}

ModelContents read_model(Host& host, const std::string& model_path, const std::string& init_path,
                         Checksums checksums) {
  Bytes model;
  Bytes init;
  const std::string file = find_model_file(model_path);
  read_files(file, [&] {
    model = map_file(file, is_bundle);
    if (!init_path.empty()) init = map_file(init_path, is_bundle);
  });
  return read_model(host, model, init_path.empty() ? nullptr : &init, checksums);
}

}  // namespace opdock::host
