// Storage and shape inference over a whole graph.
#include <unordered_map>

#include "host/core/text.hpp"
#include "host/passes/passes.hpp"
#include "host/passes/shape_inference.hpp"

namespace opdock::host {
namespace {

class Inference {
 public:
  Inference(Graph& graph, const Registry& registry)
      : graph_(graph), registry_(registry), shapes_(registry) {}

  void run() {
    std::vector<GraphNode> nodes = std::exchange(graph_.nodes, {});
    graph_.nodes.reserve(nodes.size());
    for (GraphNode& node : nodes) add(std::move(node));
  }

 private:
  // An output that the net names as a sparse input, and that is computed densely.
  struct WriteBack {
    ValueId dense;
    ValueId original;
    Storage storage;
  };

  void add(GraphNode node) {
    std::vector<WriteBack> write_backs;
    located([&] { return graph_.label(node); },
            [&] {
              std::vector<opd_storage> storages = infer_storage(node);
              if (node.dispatch == Dispatch::densify) {
                write_backs = densify(node);
                storages = infer_storage(node);
              }
              infer_shapes(node, storages);
            });
    const size_t position = node.position;
    graph_.nodes.push_back(std::move(node));
    for (const WriteBack& back : write_backs)
      convert(back.dense, back.original, back.storage, position);
  }

  std::string describe_storages(const GraphNode& node) const {
    std::vector<Storage> storages;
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
      if (storage != OPD_DENSE && node.reads_elements(inputs.size()))
        dispatch = OPD_DISPATCH_DENSIFY;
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
      fail("it does not support inputs stored as ", describe_storages(node));
    }
    for (const opd_storage storage : outputs) {
      require(storage == OPD_DENSE ||
                  (dispatch != OPD_DISPATCH_DENSE && storage > 0 && storage <= OPD_CSR),
              "its storage inference gives an output a storage type that its kernel cannot write");
    }
    if (dispatch != OPD_DISPATCH_SPARSE)
      dispatch = reads_sparse ? OPD_DISPATCH_DENSIFY : OPD_DISPATCH_DENSE;
    node.dispatch = static_cast<Dispatch>(dispatch);
    return outputs;
  }

  std::vector<WriteBack> densify(GraphNode& node) {
    node.fallback =
        concat(node.op->type, " has no sparse kernel for ", describe_storages(node), ", so");
    std::vector<WriteBack> write_backs;
    std::vector<std::string> converted;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId sparse = node.inputs[i];
      const GraphValue& input = graph_.values[sparse];
      if (input.type.storage == Storage::dense || !node.reads_elements(i)) continue;
      converted.push_back("'" + input.name + "'");
      node.inputs[i] = dense_form(sparse, node.position);
      for (size_t o = 0; o < node.outputs.size(); ++o) {
        const ValueId output = node.outputs[o];
        if (node.definition->find_pair(i, o) == nullptr || graph_.values[output].name != input.name)
          continue;
        node.outputs[o] = graph_.add_value(input.name + " (dense)");
        write_backs.push_back({node.outputs[o], output, input.type.storage});
      }
    }
    node.fallback +=
        concat(" ", joined(converted), converted.size() == 1 ? " is" : " are", " made dense");
    return write_backs;
  }

  ValueId dense_form(ValueId sparse, size_t position) {
    if (const auto found = dense_forms_.find(sparse); found != dense_forms_.end())
      return found->second;
    const ValueId dense = graph_.add_value(graph_.values[sparse].name + " (dense)");
    convert(sparse, dense, Storage::dense, position);
    return dense_forms_[sparse] = dense;
  }

  void convert(ValueId from, ValueId to, Storage storage, size_t position) {
    auto op = std::make_shared<Operator>(operator_for_role(
        registry_, OPD_ROLE_CONVERT_STORAGE, {graph_.values[from].name}, graph_.values[to].name));
    op->set(Attribute::text("stype", std::string(name_of(storage))));
    op->set(Attribute::integer("keep_zero_rows", 1));  // a weight must go on storing every row
    GraphNode node = make_node(op, registry_.for_role(OPD_ROLE_CONVERT_STORAGE), position);
    node.inputs = {from};
    node.outputs = {to};
    const std::vector<opd_storage> storages = infer_storage(node);
    require(node.dispatch == Dispatch::sparse, op->type, " cannot convert ",
            graph_.values[from].type, " to ", storage);
    infer_shapes(node, storages);
    graph_.nodes.push_back(std::move(node));
  }

  void infer_shapes(const GraphNode& node, const std::vector<opd_storage>& storages) {
    const ValueViews inputs(graph_, node.inputs);
    const std::vector<ShapeInference::Output>& results = shapes_.run(node, inputs.abi());
    for (size_t i = 0; i < results.size(); ++i) {
      GraphValue& output = graph_.values[node.outputs[i]];
      output.type = results[i].type;
      output.type.storage = static_cast<Storage>(storages[i]);
      if (results[i].has_contents) output.inferred_contents = results[i].contents;
      if (node.output_slot(i).is(OPD_SLOT_VIEW)) {
        output.inferred_contents = graph_.values[node.inputs[0]].inferred_contents;
      }
    }
  }

  Graph& graph_;
  const Registry& registry_;
  ShapeInference shapes_;
  std::unordered_map<ValueId, ValueId> dense_forms_;
};

}  // namespace

void infer(Graph& graph, const Registry& registry) { Inference(graph, registry).run(); }

}  // namespace opdock::host
