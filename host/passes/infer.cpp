// Storage and shape inference over a whole graph.
#include <unordered_map>
#include <unordered_set>

#include "host/core/limits.hpp"
#include "host/core/text.hpp"
#include "host/passes/expand.hpp"
#include "host/passes/fold.hpp"
#include "host/passes/kernel_lookup.hpp"
#include "host/passes/passes.hpp"
#include "host/passes/shape_inference.hpp"

namespace opdock::host {
namespace {

class Inference : ExpansionSite {
 public:
  Inference(Graph& graph, Host& host, InferOptions options)
      : graph_(graph),
        host_(host),
        registry_(host.registry()),
        shapes_(host, graph),
        options_(options),
        folder_(graph, host, shapes_) {}

  void run() {
    std::vector<GraphNode> nodes = std::exchange(graph_.nodes, {});
    graph_.nodes.reserve(nodes.size());
    for (GraphNode& node : nodes) add(std::move(node));
    std::erase_if(graph_.nodes, [](const GraphNode& node) { return node.op == nullptr; });
  }

 private:
  void add(GraphNode node) override {
    for (std::vector<ValueId>* ids : {&node.inputs, &node.control_inputs}) {
      for (ValueId& id : *ids) {
        if (current(id) != id || changed_.contains(id)) node.is_inferred = false;
        id = current(id);
      }
    }
    if (node.is_inferred) return folder_.append(std::move(node));
    if (options_.drops_copies && is_needless_copy(node))
      return void(stand_ins_[node.outputs[0]] = node.inputs[0]);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.input_slot(i).is(OPD_SLOT_READ_BY_INFERENCE) && !options_.folds)
        folder_.reveal(node.inputs[i], false);
    }
    const bool stays =
        node.device == nullptr && node.definition->abi.infer != nullptr && is_awaited(node);
    if (node.definition->abi.expand != nullptr && !stays && try_to_expand(node)) return;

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
    node.is_inferred = !options_.keeps_devices;
    node.is_shape_arithmetic = false;
    if (options_.folds && write_backs.empty() && !is_awaited(node) && folder_.fold(node))
      return changed_.insert(node.outputs.begin(), node.outputs.end());
    folder_.append(std::move(node));
    for (GraphNode& write_back : write_backs) folder_.append(std::move(write_back));
  }

  bool is_needless_copy(const GraphNode& node) const {
    if (node.definition->abi.role != OPD_ROLE_IDENTITY) return false;
    const GraphValue& output = graph_.values[node.outputs[0]];
    return node.device == nullptr && node.control_inputs.empty() && !output.is_observed() &&
           !output.is_assumed && !output.is_from_sizes;
  }

  bool is_awaited(const GraphNode& node) const {
    return std::ranges::any_of(options_.later_rewrites, [&](const RewriteEntry* entry) {
      return std::ranges::count(entry->unfolded, node.definition->full_name()) > 0;
    });
  }

  bool try_to_expand(GraphNode& node) {
    const std::vector<ValueId> results =
        located([&] { return graph_.label(node); },
                [&] {
                  require(++depth_ <= kMaxExpansionDepth,
                          "expansions are nested deeper than the limit of ", kMaxExpansionDepth);
                  return expand(graph_, host_, node, *this);
                });
    --depth_;
    // Without inference of its own, its expansion gives its types, and is then read by nothing.
    if (options_.precedes_gradients && node.definition->abi.infer == nullptr &&
        node.definition->abi.gradient == OPD_GRADIENT_MAKER && !results.empty()) {
      for (size_t o = 0; o < results.size(); ++o)
        graph_.values[node.outputs[o]].type = graph_.values[results[o]].type;
      node.is_inferred = true;
      return folder_.append(std::move(node)), true;
    }
    for (size_t o = 0; o < results.size(); ++o) stand_in(results[o], node.outputs[o], node);
    if (results.empty()) return false;
    note_bypassed_engine(node);
    if (options_.expanded != nullptr)
      options_.expanded->emplace_back(std::move(node)).outputs = results;
    return true;
  }

  void note_bypassed_engine(const GraphNode& node) {
    std::string fallback = describe_bypassed_engine(registry_, graph_, node);
    if (fallback.empty()) return;
    graph_.replaced_fallbacks.push_back(make_node(node.op, *node.definition, node.position));
    graph_.replaced_fallbacks.back().fallback = std::move(fallback);
  }

  // Later nodes read `result` in place of `output`. The caller gets it under the old name.
  void stand_in(ValueId result, ValueId output, const GraphNode& node) {
    if (!graph_.values[output].is_observed() && !graph_.values[output].is_assumed) {
      stand_ins_[output] = result;
      return;
    }
    auto op = std::make_shared<Operator>(operator_for_role(
        registry_, OPD_ROLE_IDENTITY, {graph_.values[result].name}, graph_.values[output].name));
    GraphNode identity = make_node(op, registry_.for_role(OPD_ROLE_IDENTITY), node.position);
    identity.asked_device = node.device;
    identity.place_on(node.device);
    identity.inputs = {result};
    identity.outputs = {output};
    add(std::move(identity));
  }

  ValueId current(ValueId id) const override {
    const auto found = stand_ins_.find(id);
    return found == stand_ins_.end() ? id : found->second;
  }
  void describe_outputs(const GraphNode& node) override {
    infer_shapes(node, std::vector<opd_storage>(node.outputs.size(), OPD_DENSE));
  }
  bool reveal_for_decision(ValueId id) override {
    if (!options_.serves_all_inputs) return folder_.reveal(id, true);
    return folder_.reveal(id, false) && graph_.values[id].is_constant;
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
        folder_.append(conversion({sparse}, form->second, Storage::dense, node));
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
    if (describe_results(graph_, node, shapes_, storages))
      changed_.insert(node.outputs.begin(), node.outputs.end());
  }

  Graph& graph_;
  Host& host_;
  const Registry& registry_;
  ShapeInference shapes_;
  InferOptions options_;
  Folder folder_;
  std::unordered_map<ValueId, ValueId> dense_forms_;
  std::unordered_map<ValueId, ValueId> stand_ins_;
  std::unordered_set<ValueId> changed_;  // in this pass, so that their readers are inferred anew
  int depth_ = 0;
};

}  // namespace

void infer(Graph& graph, Host& host, InferOptions options) {
  Inference(graph, host, options).run();
}

}  // namespace opdock::host
