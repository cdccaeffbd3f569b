// opdock describe and opdock export.
#include "cli/output.hpp"
#include "cli/setup.hpp"
#include "host/files/extensions.hpp"
#include "host/model/exporter.hpp"
#include "host/model/plugin_writer.hpp"
#include "train/quantized_tables.hpp"

namespace opdock::cli {
namespace {

using host::Json;

Json::Array list_ports(const char* role, const std::vector<host::Port>& ports, Table& table) {
  Json::Array list;
  list.reserve(ports.size());
  for (const host::Port& port : ports) {
    table.push_back({role, port.name, host::type_text(port)});
    Json& item = list.emplace_back(Json::object({{"name", port.name}}));
    if (!port.type) continue;
    if (port.type->dtype != DType::none) item.set("dtype", name_of(port.type->dtype));
    if (port.type->has_open_rank) continue;
    item.set("shape", Json::Array(port.type->shape.begin(), port.type->shape.end()));
    if (!port.dim_names.empty())
      item.set("dim_names", Json::Array(port.dim_names.begin(), port.dim_names.end()));
  }
  return list;
}

Json::Array list_needs(const std::vector<host::PluginNeed>& plugins, Table& table) {
  Json::Array list;
  list.reserve(plugins.size());
  for (const host::PluginNeed& need : plugins) {
    table.push_back({"plugin", need.name, need.version});
    Json::Array operators(need.operators.begin(), need.operators.end());
    operators.insert(operators.end(), need.serves.begin(), need.serves.end());
    list.push_back(Json::object(
        {{"name", need.name}, {"version", need.version}, {"operators", std::move(operators)}}));
  }
  return list;
}

void print_model(const Arguments& arguments, const host::Net& net,
                 const std::vector<host::Port>& inputs, const std::vector<host::Port>& outputs,
                 const host::Metadata& metadata, const std::vector<host::PluginNeed>& plugins,
                 const host::Front& front) {
  const std::string type = net.type.empty() ? "simple" : net.type;
  Table table{{"net", net.name, concat(type, ", ", net.operators.size(), " operators")}};
  Json json =
      Json::object({{"name", net.name}, {"net_type", type}, {"operators", net.operators.size()}});
  json.set("inputs", list_ports("input", inputs, table));
  Json::Array columns;
  for (const host::ColumnPort& column : front.columns) {
    table.push_back({"column", column.name, column.takes_lists ? "values or lists" : "values"});
    columns.emplace_back(column.name);
  }
  json.set("columns", std::move(columns));
  json.set("outputs", list_ports("output", outputs, table));
  Json entries = Json::object();
  for (const auto& [key, value] : metadata) {
    table.push_back({"metadata", key, value});
    entries.set(key, value);
  }
  json.set("metadata", std::move(entries));
  json.set("plugins", list_needs(plugins, table));
  arguments.json ? print_json(json) : print_table(table);
}

}  // namespace

int describe_model(const Arguments& arguments) {
  const LoadedModel loaded(arguments);
  const host::Model& model = *loaded.model;
  print_model(arguments, *model.net(), model.inputs(), model.outputs(), model.metadata(),
              model.plugins(), model.front());
  return 0;
}

int export_model(const Arguments& arguments) {
  if (!arguments.onnx.empty())
    host::refuse_foreign_extension(arguments.onnx, "ONNX", {".onnx", ".pb"});
  LoadedModel loaded(arguments);
  host::ExportOptions options{loaded.model->inputs(), loaded.ready->outputs,
                              loaded.model->metadata(), plan_options(arguments).net_type,
                              loaded.model->has_signature()};
  for (const std::string& name : loaded.fed) options.inputs.push_back({name});
  for (const std::string& entry : arguments.metadata) {
    const size_t sign = entry.find('=');
    options.metadata[entry.substr(0, sign)] = entry.substr(sign + 1);
  }
  host::Workspace& workspace = loaded.ready->workspace;
  host::ModelView model =
      host::extract_model(*loaded.host, workspace, *loaded.model->net(), options);
  if (!arguments.tables.empty()) {
    const host::Net net = train::with_quantized_tables(*loaded.host, model.net, workspace,
                                                       arguments.tables == "int8" ? 8 : 4);
    model = host::extract_model(*loaded.host, workspace, net, options);
  }
  if (loaded.fed.empty() || model.has_signature)
    host::keep_declared_outputs(model, loaded.model->outputs());
  // First, as it may refuse the model, and nothing is then written.
  if (!arguments.onnx.empty())
    host::write_with(loaded.host->registry().writer(host::kOnnxFormat), *loaded.host, model,
                     arguments.onnx);
  host::ModelView whole = model;
  if (!arguments.bundle.empty()) {
    host::add_front(whole, loaded.model->front(), workspace);
    host::write_bundle(loaded.host->allocator(), whole, arguments.bundle);
  }
  if (!arguments.output_dir.empty())
    host::write_two_nets(*loaded.host, model, arguments.output_dir);
  print_model(arguments, model.net, model.inputs, model.outputs, model.metadata, model.plugins,
              whole.front);
  return 0;
}

}  // namespace opdock::cli
