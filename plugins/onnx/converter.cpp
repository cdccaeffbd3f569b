#include "converter.hpp"

#include <tuple>

#include "lowering.hpp"
#include "order.hpp"

namespace opdock::onnx {
namespace {

template <class Place, class Body>
void within(const Place& place, const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    throw Error(concat(place(), ": ", error.what()), error.status());
  }
}

bool is_among(Text names, Text name) { return names.find(concat(" ", name, " ")) != Text::npos; }

// Before opset 7, these had other attributes or another meaning.
constexpr Text kChangedByOpset7 =
    " Add And AveragePool BatchNormalization Cast Concat Div Dropout Equal GRU Gemm GlobalLpPool "
    "Greater LSTM Less LpPool Mul Or PRelu Pad Pow RNN Reshape Split Sub Tile Upsample Xor ";
// Exporters repeat the same arithmetic on shapes in every layer.
constexpr Text kWorthSharing =
    " Add Cast Concat ConstantOfShape Div Equal Gather Mul Reshape Shape Slice Sqrt Squeeze "
    "Unsqueeze Where ";
constexpr Text kKeepingType =
    " Concat Expand Flatten Gather Pad Reshape Slice Split Squeeze Tile Transpose Unsqueeze ";

void check_opsets(const Opsets& opsets) {
  const auto found = opsets.find("");
  require(found == opsets.end() || found->second <= kNewestOpset, "it uses opset ",
          found == opsets.end() ? 0 : found->second, ", and the newest that this opdock knows is ",
          kNewestOpset, ": export it with an older opset, or upgrade opdock");
}

// A graph's or a function's values.
struct Scope {
  const Scope* outer = nullptr;
  const Opsets* opsets;
  const std::vector<AttributeProto>* attributes = nullptr;  // of the call, in a function
  bool keeps_names = false;
  std::unordered_map<Text, Blob> values;
  std::unordered_map<std::string, Blobs> computed;  // by operator, inputs and attributes

  Blob find(Text name) const {
    if (name.empty()) return {};
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->values.find(name); found != scope->values.end())
        return found->second;
    }
    fail("it reads '", name, "', which no input, initializer or node gives");
  }
};

class Converter {
 public:
  Converter(const ReadContext& c, const ModelProto& model) : c_(c), model_(model), emitter_(c) {
    check_opsets(model.opsets);
    for (const FunctionProto& function : model.functions) {
      check_opsets(function.opsets);
      functions_[{function.domain, function.name, function.overload}] = &function;
    }
  }

  void run(const GraphProto& graph) {
    Scope scope{.opsets = &model_.opsets, .keeps_names = true};
    for (const ValueInfoProto& input : graph.inputs) emitter_.reserve(input.name);
    for (const TensorProto& initializer : graph.initializers) emitter_.reserve(initializer.name);
    for (const SparseTensorProto& sparse : graph.sparse_initializers)
      emitter_.reserve(sparse.values.name);
    for (const NodeProto& node : graph.nodes)
      std::ranges::for_each(node.outputs, [&](Text name) { emitter_.reserve(name); });
    add_initializers(graph, scope);
    if (c_.weights_only()) return;

    const NetBuilder net = c_.net();
    net.set_name(graph.name);
    for (const ValueInfoProto& input : graph.inputs) {
      // An input that has an initializer may be fed, as any weight may.
      if (!scope.values.emplace(input.name, input.name).second) continue;
      within([&] { return concat("the input '", input.name, "'"); },
             [&] { net.input(input.name, port_type(input)); });
    }
    require(!graph.outputs.empty(), "its graph has no outputs");
    for (const ValueInfoProto& output : graph.outputs) outputs_.insert(output.name);
    add_nodes(graph, scope);
    for (const ValueInfoProto& output : graph.outputs) {
      within([&] { return concat("the output '", output.name, "'"); },
             [&] {
               const Blob blob = scope.find(output.name);
               net.output(output.name, port_type(output));
               if (emitter_.nodes().empty())
                 emitter_.nodes().push_back(
                     {"Copy", {blob}, {emitter_.new_name(blob)}});  // a net needs one
             });
    }
    emitter_.write_to(net);
    for (const auto& [key, value] : model_.metadata) c_.metadata(key, value);
  }

 private:
  PortType port_type(const ValueInfoProto& port) {
    const TypeProto& type = port.type;
    if (type.kind != TypeProto::Kind::tensor || type.is_optional || type.element == 0) return {};
    const ElementType& element = element_type(type.element);
    if (element.is_short()) emitter_.short_types[Blob(port.name)] = &element;
    return {element.held, type.shape, element.held == DType::none ? OPD_STRINGS : OPD_TENSOR};
  }

  Blob name_for(const Scope& scope, Text name) {
    return scope.keeps_names ? Blob(name) : emitter_.new_name(name);
  }

  void add_initializers(const GraphProto& graph, Scope& scope) {
    const auto add = [&](Text name, const auto& give) {
      const Blob& blob = scope.values[name] = name_for(scope, name);
      within([&] { return concat("the initializer '", name, "'"); },
             [&] {
               if (const ElementType* type = give(blob); type->is_short())
                 emitter_.short_types[blob] = type;
             });
    };
    for (const TensorProto& tensor : graph.initializers)
      add(tensor.name, [&](const Blob& blob) { return &add_tensor(c_, blob, tensor); });
    for (const SparseTensorProto& sparse : graph.sparse_initializers) {
      add(sparse.values.name, [&](const Blob& blob) {
        const Elements elements(c_, sparse);
        c_.constant(blob, elements.type().held, elements.shape(), elements.bytes());
        return &elements.type();
      });
    }
  }

  void add_nodes(const GraphProto& graph, Scope& scope) {
    for (const NodeProto* node : running_order(graph)) {
      require(++node_count_ <= kMaxExpandedNodes,
              "with its functions expanded, the model has more nodes than the limit of ",
              kMaxExpandedNodes);
      within([&] { return describe(*node); }, [&] { add_node(*node, scope); });
    }
  }

  Blobs inline_graph(const GraphProto& graph, Scope scope, const Blobs& inputs) {
    require(++depth_ <= kMaxCallDepth, "functions and graphs are nested deeper than the limit of ",
            kMaxCallDepth);
    require(inputs.size() <= graph.inputs.size(), "its graph or function takes ",
            graph.inputs.size(), " inputs, but is given ", inputs.size());
    add_initializers(graph, scope);
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      if (i < inputs.size()) scope.values[graph.inputs[i].name] = inputs[i];
      scope.values.emplace(graph.inputs[i].name, "");
    }
    add_nodes(graph, scope);
    Blobs outputs;
    for (const ValueInfoProto& output : graph.outputs) outputs.push_back(scope.find(output.name));
    --depth_;
    return outputs;
  }

  static std::vector<AttributeProto> resolve_attributes(const NodeProto& node, const Scope& scope) {
    std::vector<AttributeProto> resolved;
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.reference.empty()) {
        resolved.push_back(attribute);
        continue;
      }
      require(scope.attributes != nullptr, "its attribute '", attribute.name,
              "' refers to that of a function, outside any");
      const auto given =
          std::ranges::find(*scope.attributes, attribute.reference, &AttributeProto::name);
      if (given != scope.attributes->end()) resolved.emplace_back(*given).name = attribute.name;
    }
    return resolved;
  }

  void add_node(const NodeProto& node, Scope& scope) {
    Blobs inputs;
    for (const Text name : node.inputs) inputs.push_back(scope.find(name));
    std::vector<AttributeProto> attributes = resolve_attributes(node, scope);
    const bool is_standard = node.domain.empty();
    Blobs unshared;
    Blobs* results = &unshared;
    if (is_standard && is_among(kWorthSharing, node.type) && node.outputs.size() == 1) {
      std::string key(node.type);
      for (const Blob& input : inputs) key += concat(",", input.size(), ":", input);
      for (const AttributeProto& attribute : attributes)
        key += concat(";", attribute.name, attribute.message);
      results = &scope.computed[key];
    }
    if (results->empty()) *results = lower(node, std::move(attributes), inputs, scope);

    const auto passed_on = is_standard && is_among(kKeepingType, node.type) && !inputs.empty()
                               ? emitter_.short_types.find(inputs[0])
                               : emitter_.short_types.end();
    const ElementType* short_type =
        passed_on == emitter_.short_types.end() ? nullptr : passed_on->second;
    for (size_t o = 0; o < results->size(); ++o) {
      const Text name = node.outputs[o];
      const Blob& blob = (*results)[o];
      if (name.empty()) continue;
      require(scope.values.emplace(name, blob).second, "it writes '", name,
              "', which is an input or an initializer");
      if (short_type != nullptr) emitter_.short_types[blob] = short_type;
      // So that it can be fetched by its name. A plan drops this if nobody does.
      if (scope.keeps_names && blob != name && (node.type != "Constant" || outputs_.contains(name)))
        emitter_.nodes().push_back({"Copy", {blob}, {Blob(name)}, {}, node.name});
    }
  }

  Blobs lower(const NodeProto& node, std::vector<AttributeProto> attributes, const Blobs& inputs,
              const Scope& scope) {
    const std::string name =
        node.domain.empty() ? std::string(node.type) : concat(node.domain, "::", node.type);
    const Lower* known = operators_.find(name);
    const auto function = functions_.find({node.domain, node.type, node.overload});
    const auto opset = scope.opsets->find(node.domain);
    const int64_t version = opset != scope.opsets->end() ? opset->second : 0;
    require(version > 0 || !node.domain.empty(),
            "the model does not say which opset it uses, so it may be cut short");
    require(version >= 7 || !node.domain.empty() || !is_among(kChangedByOpset7, node.type),
            "it is of opset ", version,
            ", and the oldest supported is 7: convert the model with onnx.version_converter");
    Lowering l(emitter_, node, std::move(attributes), inputs, version,
               [&](const GraphProto& graph, const Blobs& given) {
                 return inline_graph(graph, {&scope, scope.opsets, scope.attributes}, given);
               });
    if (function != functions_.end() && (known == nullptr || !node.domain.empty())) {
      l.out(call(*function->second, l));
    } else if (known != nullptr) {
      (*known)(l);
    } else {
      // The host lists all that no plugin defines.
      Arguments arguments;
      for (const AttributeProto& attribute : l.attributes())
        arguments.push_back(l.argument(attribute));
      // The empty domain is ONNX's own, so "ai.opdock" names the operators that have none here.
      const std::string type = concat(node.domain.empty() ? "ai.onnx::" : "",
                                      node.domain == "ai.opdock" ? node.type : Text(name),
                                      version > 1 ? concat("@", version) : "");
      l.out(l.emit(type, l.inputs(), l.output_count(), std::move(arguments)));
    }
    return l.finish([&](Text output) { return name_for(scope, output); });
  }

  Blobs call(const FunctionProto& function, const Lowering& l) {
    std::vector<AttributeProto> attributes = l.attributes();
    attributes.insert(attributes.end(), function.defaults.begin(), function.defaults.end());
    Opsets opsets = function.opsets;
    opsets.insert(model_.opsets.begin(), model_.opsets.end());
    return inline_graph(function.body, {nullptr, &opsets, &attributes}, l.inputs());
  }

  const ReadContext& c_;
  const ModelProto& model_;
  const Operators operators_;
  Emitter emitter_;
  std::map<std::tuple<Text, Text, Text>, const FunctionProto*> functions_;
  std::unordered_set<Text> outputs_;
  int64_t node_count_ = 0;
  int depth_ = 0;
};

}  // namespace

void convert(const ReadContext& c, const ModelProto& model) {
  if (!model.graph) fail("it has no graph, so it may be cut short");
  Converter(c, model).run(*model.graph);
}

}  // namespace opdock::onnx
