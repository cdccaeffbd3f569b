// Storage and shape inference over a whole graph.
#include <unordered_map>

#include "host/core/text.hpp"
#include "host/passes/fold.hpp"
#include "host/passes/kernel_lookup.hpp"
#include "host/passes/passes.hpp"
#include "host/passes/shape_inference.hpp"

namespace opdock::host {
namespace {

class Inference {
 public:
  Inference(Graph& graph, Host& host, InferOptions options)
      : graph_(graph),
        host_(host),
        registry_(host.registry()),
        shapes_(host, graph),
        options_(options) {}

  void run() {
    std::vector<GraphNode> nodes = std::exchange(graph_.nodes, {});
    graph_.nodes.reserve(nodes.size());
    for (GraphNode& node : nodes) add(std::move(node));
  }

 private:
  void add(GraphNode node) {
    std::vector<GraphNode> write_backs;
    located([&] { return graph_.label(node); },
            [&] {
              std::vector<opd_storage> storages = settle_device(node);
              const std::vector<ValueId> given = node.inputs;
              if (node.dispatch == Dispatch::densify) {
                densify(node);
                storages = infer_storage(node);
              }
              infer_shapes(node, storages);
              if (node.inputs != given) write_backs = write_back(node, given);
            });
    node.is_shape_arithmetic = false;
    if (options_.folds && write_backs.empty() && try_to_fold(graph_, node, host_)) return;
    graph_.nodes.push_back(std::move(node));
    std::ranges::move(write_backs, std::back_inserter(graph_.nodes));
  }

  // Does infer_storage for the device on which the node can run.
  std::vector<opd_storage> settle_device(GraphNode& node) {
    std::vector<opd_storage> storages = infer_storage(node);
    if (node.device != nullptr &&
        (node.dispatch == Dispatch::unsupported ||
         (!options_.keeps_devices && lacks_kernel(registry_, graph_, node)))) {
      fall_back_to_cpu(node, describe_lack(registry_, graph_, node));
      storages = infer_storage(node);
    }
    if (node.dispatch == Dispatch::unsupported) {
      fail("it does not support inputs stored as ", describe_storages(node));
    }
    if (!options_.keeps_devices) settle_engine(registry_, graph_, node);
    // Inference and rewrites read constants, which they can do only in the CPU's memory.
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool is_read = node.input_slot(i).is(OPD_SLOT_READ_BY_INFERENCE) ||
                           (node.device == nullptr && node.reads_elements(i));
      if (is_read && graph_.values[node.inputs[i]].is_constant) {
        node.inputs[i] = graph_.constant_in(node.inputs[i], host_.allocator());
      }
    }
    return storages;
  }

  std::string describe_storages(const GraphNode& node) const {
    std::vector<Storage> storages;
    storages.reserve(node.inputs.size());
    for (const ValueId id : node.inputs) storages.push_back(graph_.values[id].type.storage);
    return "(" + joined(storages) + ")";
  }

  // Sets the node's dispatch mode, and returns its outputs' storage.
  std::vector<opd_storage> infer_storage(GraphNode& node) const {
    std::vector<opd_storage> inputs;
    std::vector<opd_storage> outputs(node.outputs.size(), OPD_DENSE);
    opd_dispatch dispatch = OPD_DISPATCH_DENSE;
    for (const ValueId id : node.inputs) {
      const auto storage = static_cast<opd_storage>(graph_.values[id].type.storage);
      if (storage != OPD_DENSE && node.reads_elements(inputs.size())) {
        dispatch = OPD_DISPATCH_DENSIFY;
      }
      inputs.push_back(storage);
    }
    const bool reads_sparse = dispatch == OPD_DISPATCH_DENSIFY;
    const opd_operator& definition = node.definition->abi;
    if (definition.infer_storage != nullptr) {
      Call call;
      auto context = call.context<opd_storage_context>();
      context.node = node.view->abi();
      context.inputs = inputs.data();
      context.outputs = outputs.data();
      context.dispatch = &dispatch;
      call.finish(definition.infer_storage(definition.user, &context));
    }
    if (dispatch < OPD_DISPATCH_DENSE || dispatch >= OPD_DISPATCH_UNSUPPORTED) {
      node.dispatch = Dispatch::unsupported;
      return outputs;
    }
    for (const opd_storage storage : outputs) {
      require(storage == OPD_DENSE ||
                  (dispatch != OPD_DISPATCH_DENSE && storage > 0 && storage <= OPD_CSR),
              "its storage inference gives an output a storage type that its kernel cannot write");
    }
    if (dispatch != OPD_DISPATCH_SPARSE) {
      dispatch = reads_sparse ? OPD_DISPATCH_DENSIFY : OPD_DISPATCH_DENSE;
    }
    node.dispatch = static_cast<Dispatch>(dispatch);
    return outputs;
  }

  void densify(GraphNode& node) {
    const std::string storages = describe_storages(node);
    std::vector<std::string> converted;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId sparse = node.inputs[i];
      const GraphValue& input = graph_.values[sparse];
      if (input.type.storage == Storage::dense || !node.reads_elements(i)) continue;
      converted.push_back("'" + input.name + "'");
      const auto [form, is_new] = dense_forms_.try_emplace(sparse);
      if (is_new) {
        form->second = graph_.add_value(input.name + " (dense)");
        graph_.nodes.push_back(conversion({sparse}, form->second, Storage::dense, node));
      }
      node.inputs[i] = form->second;
    }
    node.add_fallback(concat(node.op->type, " has no sparse kernel for ", storages, ", so ",
                             joined(converted), converted.size() == 1 ? " is" : " are",
                             " made dense"));
  }

  // An input that was made dense and then updated in place gets its storage back.
  std::vector<GraphNode> write_back(GraphNode& node, const std::vector<ValueId>& given) {
    std::vector<GraphNode> conversions;
    for (const opd_in_place& pair : node.definition->in_place) {
      if (pair.input >= std::ssize(given) || pair.output >= std::ssize(node.outputs)) continue;
      const GraphValue& before = graph_.values[given[pair.input]];
      const ValueId after = node.outputs[pair.output];
      const ValueType computed = graph_.values[after].type;
      if (before.type.storage == computed.storage || before.name != graph_.values[after].name ||
          !agree(before.type.shape, computed.shape)) {
        continue;
      }
      const ValueId dense = node.outputs[pair.output] = graph_.add_value(before.name + " (dense)");
      graph_.values[dense].type = computed;
      conversions.push_back(
          conversion({dense, given[pair.input]}, after, before.type.storage, node));
    }
    return conversions;
  }

  GraphNode conversion(std::vector<ValueId> inputs, ValueId output, Storage storage,
                       const GraphNode& served) {
    auto op = std::make_shared<Operator>(
        operator_for_role(registry_, OPD_ROLE_CONVERT_STORAGE, {}, graph_.values[output].name));
    for (const ValueId id : inputs) op->inputs.push_back(graph_.values[id].name);
    op->set(Attribute::text("stype", std::string(name_of(storage))));
    GraphNode node = make_node(op, registry_.for_role(OPD_ROLE_CONVERT_STORAGE), served.position);
    node.asked_device = served.device;
    node.place_on(served.device);
    node.inputs = std::move(inputs);
    node.outputs = {output};
    const std::vector<opd_storage> storages = settle_device(node);
    require(node.dispatch == Dispatch::sparse, op->type, " cannot convert '", op->inputs.front(),
            "' to ", storage);
    infer_shapes(node, storages);
    return node;
  }

  void infer_shapes(const GraphNode& node, const std::vector<opd_storage>& storages) {
    for (const ValueId id : node.inputs) {
      require(!graph_.values[id].type.has_open_rank, "it reads '", graph_.values[id].name,
              "', whose rank depends on which branch runs; such a blob can only be fetched");
    }
    const ValueViews inputs(graph_, node.inputs);
    const std::span<const ShapeInference::Output> results = shapes_.run(node, inputs.abi());
    for (size_t i = 0; i < results.size(); ++i) {
      GraphValue& output = graph_.values[node.outputs[i]];
      output.type = results[i].type;
      output.type.storage = static_cast<Storage>(storages[i]);
      output.inferred_contents.clear();
      output.is_from_sizes = false;
      if (results[i].has_contents) output.inferred_contents = results[i].contents;
      if (node.output_slot(i).is(OPD_SLOT_VIEW)) {
        output.inferred_contents = graph_.values[node.inputs[0]].inferred_contents;
      }
    }
  }

  Graph& graph_;
  Host& host_;
  const Registry& registry_;
  ShapeInference shapes_;
  InferOptions options_;
  std::unordered_map<ValueId, ValueId> dense_forms_;
};

}  // namespace

void infer(Graph& graph, Host& host, InferOptions options) {
  Inference(graph, host, options).run();
}

}  // namespace opdock::host
