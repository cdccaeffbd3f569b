// opdock run and opdock convert.
#include <fmt/format.h>

#include <filesystem>
#include <map>

#include "cli/output.hpp"
#include "cli/setup.hpp"
#include "host/core/text.hpp"
#include "host/files/file_set.hpp"
#include "host/files/npz.hpp"
#include "host/net/net_file.hpp"
#include "host/passes/ignored_attributes.hpp"

namespace opdock::cli {
namespace {

using host::Json;

std::string file_stem(const std::string& blob) {
  std::string stem;
  for (const char letter : blob) {
    stem += letter == '/' ? "%2F" : (letter == '\0' ? "%00" : std::string(1, letter));
  }
  return stem;
}

std::string first_elements(const host::Value& value) {
  if (value.type().storage != Storage::dense) return concat(value.stored(), " stored");
  if (!value.type().is_dense()) return "";
  const Tensor tensor = value.tensor();
  const int64_t shown = std::min<int64_t>(tensor.count(), is_floating(tensor.dtype()) ? 6 : 16);
  std::vector<std::string> words;
  visit(tensor.dtype(), [&]<class T>(T) {
    for (const T element : tensor.elements<T>().first(shown)) {
      words.push_back(std::is_integral_v<T> ? concat(convert<int64_t>(element))
                                            : fmt::format("{:.6g}", convert<double>(element)));
    }
  });
  if (shown < tensor.count()) words.emplace_back("...");
  return host::joined(words, " ");
}

void refuse_to_replace_input(const Arguments& arguments, const std::string& path) {
  for (const std::string& binding : arguments.inputs) {
    std::error_code missing;
    require(!std::filesystem::equivalent(binding.substr(binding.find('=') + 1), path, missing),
            "an output would replace the input ", path);
  }
}

}  // namespace

int run_net(const Arguments& arguments) {
  const LoadedModel model(arguments, LoadedModel::Use::run);
  std::map<std::string, std::string> blobs_by_stem;
  for (const std::string& blob : model.ready->outputs) {
    const auto [other, is_new] = blobs_by_stem.emplace(file_stem(blob), blob);
    require(is_new || arguments.output_dir.empty(), "'", blob, "' and '", other->second,
            "' would be written to the same file");
  }
  model.ready->session.run();
  std::map<std::string, std::string> files;
  if (!arguments.output_dir.empty()) {
    host::replace_files(arguments.output_dir, [&](const std::string& draft) {
      for (const auto& [stem, blob] : blobs_by_stem) {
        files[blob] =
            host::write_tensor_file(model.ready->session.output(blob), concat(draft, "/", stem))
                .replace(0, draft.size(), arguments.output_dir);
        refuse_to_replace_input(arguments, files[blob]);
      }
    });
  }

  Table table;
  Json::Array outputs;
  for (const std::string& blob : model.ready->outputs) {
    const host::Value& value = model.ready->session.output(blob);
    Json output =
        Json::object({{"name", blob},
                      {"dtype", name_of(value.type().dtype)},
                      {"storage", name_of(value.type().storage)},
                      {"shape", Json::Array(value.shape().begin(), value.shape().end())}});
    if (files.contains(blob)) output.set("file", files[blob]);
    outputs.push_back(std::move(output));
    table.push_back({blob, concat(value.type()), first_elements(value)});
  }
  arguments.json ? print_json(Json::object({{"outputs", outputs}})) : print_table(table);
  return 0;
}

int convert_net(const Arguments& arguments) {
  host::Net net = host::read_net(arguments.source);
  const std::unique_ptr<host::Host> host = make_host(arguments);
  host::located([&] { return arguments.source; },
                [&] { host::prepare_to_save(net, host->registry()); });
  host::write_net(net, arguments.target);
  return 0;
}

}  // namespace opdock::cli
