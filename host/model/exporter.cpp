#include "host/model/exporter.hpp"

#include <cstring>

#include "host/core/limits.hpp"
#include "host/core/text.hpp"
#include "host/files/file.hpp"
#include "host/files/file_set.hpp"
#include "host/model/plugin_needs.hpp"
#include "host/net/net_proto.hpp"
#include "host/passes/given_fill.hpp"
#include "host/passes/passes.hpp"
#include "host/passes/scopes.hpp"

namespace opdock::host {
namespace {

void forget_device(std::optional<DeviceOption>& device) {
  device = device && device->random_seed
               ? std::optional(DeviceOption{.random_seed = device->random_seed})
               : std::nullopt;
}

void forget_devices(Net& net) {
  forget_device(net.device);
  for (Operator& op : net.operators) {
    forget_device(op.device);
    for (Attribute& attribute : op.attributes)
      std::ranges::for_each(attribute.nets, forget_devices);
  }
}

// Unlike a plan, it does not keep an operator for its side effects. Returns the blobs that are
// read from outside.
std::vector<std::string> keep_needed(Net& net, const Registry& registry, Workspace& workspace) {
  const auto exists = [&](const std::string& name) { return workspace.find(name) != nullptr; };
  const auto is_root = [&](const std::string& name) {
    return std::ranges::count(net.outputs, name) > 0;
  };
  Graph graph = validate(
      expose_scopes({std::shared_ptr<const Net>(), &net}, registry, exists, is_root), registry);
  mark_roots(graph, workspace, {.fetches = net.outputs});
  std::vector<bool> is_needed;
  is_needed.reserve(graph.values.size());
  for (const GraphValue& value : graph.values) is_needed.push_back(value.is_fetched);
  std::vector<Operator> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId id) { return is_needed[id]; })) continue;
    for (const ValueId id : node->inputs) is_needed[id] = true;
    for (const ValueId id : node->control_inputs) is_needed[id] = true;
    kept.push_back(net.operators[node->position]);
  }
  require(!kept.empty(), "the outputs need no operator, so there is no net to export");
  net.operators.assign(kept.rbegin(), kept.rend());
  std::vector<std::string> read;
  for (ValueId id = 0; id < is_needed.size(); ++id) {
    if (is_needed[id] && graph.values[id].is_external) read.push_back(graph.values[id].name);
  }
  return read;
}

// Possible only where every input is fed.
Graph inferred_graph(Host& host, Workspace& workspace, const Net& net) {
  return analyse({std::shared_ptr<const Net>(), &net}, host, workspace,
                 {.fetches = net.outputs, .device = "cpu", .rewrite = false});
}

void describe_outputs(const Graph& graph, ModelView& model) {
  for (Port& port : model.outputs) {
    const ValueType& type = graph.values[graph.final_values.at(port.name)].type;
    if (!type.has_open_rank && type.kind != OPD_ABSENT) port.type = type;
  }
}

// Of the outputs, if the float16 weights had that dtype. It throws unless the inputs' are known.
std::vector<DType> output_dtypes(Host& host, const ModelView& model, DType for_float16) {
  Workspace types;
  for (const auto& [name, value] : model.weights) {
    ValueType type = value->type();
    if (type.dtype == DType::float16) type.dtype = for_float16;
    // Inference may read a small weight, such as a shape.
    Value& stand_in = types.create(name).edit();
    stand_in.describe(type);
    if (type == value->type() && type.is_dense()) stand_in.borrow(value->location());
  }
  for (const Port& port : model.inputs) {
    require(port.type && port.type->dtype != DType::none && port.type->dtype != DType::float16,
            "an input may be float16");
    types.create(port.name).edit().describe(*port.type);
  }
  const std::vector<std::string> outputs = model.net.default_outputs();
  const Graph graph = analyse({std::shared_ptr<const Net>(), &model.net}, host, types,
                              {.fetches = outputs, .device = "cpu", .rewrite = false});
  std::vector<DType> dtypes;
  dtypes.reserve(outputs.size());
  for (const std::string& name : outputs)
    dtypes.push_back(graph.values[graph.final_values.at(name)].type.dtype);
  return dtypes;
}

// Caffe2 can neither fill nor cast float16. A net that only stores its weights so, and computes in
// float32, gives the same results from float32 weights, which take no more room in an attribute.
bool can_widen_float16(Host& host, const ModelView& model) {
  const auto is_half = [](const auto& weight) {
    return weight.second->type().dtype == DType::float16;
  };
  try {
    return std::ranges::any_of(model.weights, is_half) &&
           output_dtypes(host, model, DType::float16) == output_dtypes(host, model, DType::float32);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Value dense_on_cpu(Allocator& allocator, const Value& given) {
  Value value;
  value.assign(allocator, given);
  if (value.type().is_dense()) return value;
  const Tensor sparse = value.tensor();
  Value dense(allocator, sparse.dtype(), sparse.shape());
  std::byte* target = dense.tensor().bytes();
  std::fill_n(target, dense.tensor().byte_size(), std::byte{0});
  const bool is_csr = sparse.storage() == Storage::csr;
  const int64_t width = size_of(sparse.dtype()) * (is_csr ? 1 : sparse.shape().count(1));
  for (int64_t at = 0, row = 0; at < value.stored(); ++at) {
    while (is_csr && sparse.offsets().integer(row + 1) <= at) ++row;
    const int64_t place = sparse.indices().integer(at) + (is_csr ? row * sparse.dim(1) : 0);
    std::copy_n(sparse.values().bytes() + at * width, width, target + place * width);
  }
  return dense;
}

Net init_net_of(Host& host, const ModelView& model) {
  int64_t least_size = 0;
  for (const auto& [name, value] : model.weights) {
    require(value->type().kind == OPD_TENSOR, "an init net cannot hold '", name, "', which is ",
            value->type(), "; a bundle can");
    least_size += dim_product(value->shape().count(), is_floating(value->type().dtype) ? 5 : 2);
    require(least_size <= kMaxNetFileSize,
            "the weights exceed an init net's 2 GiB; a bundle can hold them");
  }
  const bool widens = can_widen_float16(host, model);
  Net init{.name = model.net.name.empty() ? "" : model.net.name + "_init"};
  init.operators.reserve(model.weights.size());
  for (const auto& weight : model.weights) {
    const Value value = dense_on_cpu(host.allocator(), *weight.second);
    const bool is_widened = widens && value.type().dtype == DType::float16;
    init.operators.push_back(given_fill(host.registry(), weight.first, value.tensor(),
                                        is_widened ? DType::float32 : value.type().dtype));
  }
  return init;
}

ModelView extract_model(Host& host, Workspace& workspace, const Net& net,
                        const ExportOptions& options) {
  ModelView model{.net = net, .metadata = options.metadata, .has_signature = options.has_signature};
  if (!options.outputs.empty()) model.net.outputs = options.outputs;
  model.net.outputs = model.net.default_outputs();
  for (const std::string& name : model.net.outputs) model.outputs.push_back({name});
  if (options.net_type) model.net.type = *options.net_type == NetType::dag ? "dag" : "simple";
  forget_devices(model.net);

  bool is_fed = true;
  for (const std::string& name : keep_needed(model.net, host.registry(), workspace)) {
    const Blob* blob = workspace.find(name);
    const auto input = std::ranges::find(options.inputs, name, &Port::name);
    const bool is_listed = input != options.inputs.end();
    if (blob == nullptr || (is_listed && blob->is_frozen())) {
      model.inputs.push_back(is_listed ? *input : Port{name});
      is_fed = false;
    } else if (is_listed) {
      Port& port = model.inputs.emplace_back(*input);
      if (!options.has_signature) port.type = blob->value().type();
      if (port.type && std::ssize(port.dim_names) != port.type->shape.rank())
        port.dim_names.clear();
    }
    if (blob == nullptr || (is_listed && !blob->is_frozen())) continue;
    const opd_kind kind = blob->value().type().kind;
    require(kind == OPD_TENSOR || kind == OPD_STRINGS, "'", name, "' cannot be exported: it is ",
            blob->value().type(), ", not a tensor");
    model.weights.emplace_back(name, &blob->value());
  }
  // Callers feed all that a signature lists, even what the outputs do not need.
  for (const Port& port : options.inputs) {
    if (options.has_signature && std::ranges::count(model.inputs, port.name, &Port::name) == 0)
      model.inputs.push_back(port);
  }
  std::ranges::stable_sort(model.inputs, {}, [&](const Port& port) {
    return std::ranges::find(options.inputs, port.name, &Port::name);
  });
  // Caffe2 wants all that is read declared, and feeds the first ones.
  model.net.inputs.clear();
  for (const Port& port : model.inputs) model.net.inputs.push_back(port.name);
  for (const auto& weight : model.weights) {
    if (std::ranges::count(model.inputs, weight.first, &Port::name) == 0) {
      model.net.inputs.push_back(weight.first);
    }
  }
  std::optional<Graph> graph;
  if (is_fed && !options.has_signature)
    describe_outputs(graph.emplace(inferred_graph(host, workspace, model.net)), model);
  model.plugins = find_plugin_needs(host.registry(), model.net, graph ? &*graph : nullptr);
  return model;
}

void keep_declared_outputs(ModelView& model, const std::vector<Port>& declared) {
  for (Port& port : model.outputs) {
    const auto old = std::ranges::find(declared, port.name, &Port::name);
    if (!port.type && old != declared.end()) port = *old;
  }
}

void add_front(ModelView& model, const Front& front, Workspace& weights) {
  std::vector<std::string> inputs;
  inputs.reserve(model.inputs.size());
  for (const Port& port : model.inputs) inputs.push_back(port.name);
  model.front = front.needed_for(inputs);
  std::set<std::string> seen(inputs.begin(), inputs.end());
  for (const Operator& op : model.front.operators) {
    for (const std::string& name : op.inputs) {
      const Blob* blob = weights.find(name);
      if (blob != nullptr && seen.insert(name).second)
        model.weights.emplace_back(name, &blob->value());
    }
  }
}

TwoNets::TwoNets(Host& host, const ModelView& model)
    : init(serialize_binary_net(init_net_of(host, model))),
      predict(serialize_binary_net(model.net)) {}

void TwoNets::write_into(const std::string& folder) const {
  write_file(concat(folder, "/", kInitNetFile), {init});
  write_file(concat(folder, "/", kPredictNetFile), {predict});
}

void write_two_nets(Host& host, const ModelView& model, const std::string& folder) {
  const TwoNets nets(host, model);
  replace_files(folder, [&](const std::string& draft) { nets.write_into(draft); });
}

}  // namespace opdock::host
