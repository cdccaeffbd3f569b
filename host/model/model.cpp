#include "host/model/model.hpp"

#include "host/core/text.hpp"
#include "host/model/plugin_needs.hpp"
#include "host/passes/passes.hpp"
#include "host/passes/scopes.hpp"
#include "host/run/session.hpp"

namespace opdock::host {
namespace {

// Before anything runs, and for both nets at once.
void validate_both(const ModelContents& contents, const Registry& registry) {
  std::vector<std::string> faults;
  const auto check = [&](const std::string& origin, const Net& net) {
    try {
      validate({std::shared_ptr<const Net>(), &net}, registry);
    } catch (const Error& error) {
      faults.push_back(concat(origin, ": ", error.what()));
    }
  };
  check(contents.init_origin, contents.init);
  check(contents.net_origin, contents.net);
  require(faults.empty(), joined(faults, "\n"));
}

Graph graph_of(const std::shared_ptr<const Net>& net, const Registry& registry, BlobTest exists) {
  const auto all = [](const std::string&) { return true; };
  return validate(expose_scopes(net, registry, exists, all), registry);
}

// Exporters make an input exist by filling it with zeros. Weights can be zeros too, but they come
// after the data among an operator's inputs. The mobile exporter's mark is the shape [1, 1].
bool is_placeholder(const Value& value, size_t input_position, Allocator& allocator) {
  if (!value.type().is_dense() || (input_position > 0 && value.shape() != Shape{1, 1}))
    return false;
  Value copy;
  if (value.device() != nullptr) copy.assign(allocator, value);
  const Tensor tensor = (value.device() != nullptr ? copy : value).tensor();
  return std::all_of(tensor.bytes(), tensor.bytes() + tensor.byte_size(),
                     [](std::byte byte) { return byte == std::byte{0}; });
}

// Empty if it fits. Symbols are not compared, as many files give one to dimensions that differ.
std::string find_misfit(const ValueType& declared, const ValueType& fed) {
  if (declared.kind != fed.kind || (declared.dtype != DType::none && declared.dtype != fed.dtype))
    return "the dtype differs";
  if (declared.has_open_rank) return "";
  if (declared.shape.rank() != fed.shape.rank())
    return concat("it has rank ", fed.shape.rank(), ", not ", declared.shape.rank());
  for (int axis = 0; axis < fed.shape.rank(); ++axis) {
    if (!agree(declared.shape[axis], fed.shape[axis]))
      return concat("axis ", axis, " is ", fed.shape[axis], ", not ", declared.shape[axis]);
  }
  return "";
}

// A placeholder is float32 whatever the input is, and one of a single element has any shape.
std::optional<ValueType> type_told_by(const Value& placeholder) {
  if (!placeholder.type().is_dense() || placeholder.shape().count() == 1) return std::nullopt;
  return ValueType::tensor(DType::none, placeholder.shape());
}

}  // namespace

Model::Model(Host& host, ModelContents contents, PlanOptions options)
    : host_(host),
      front_(std::move(contents.front)),
      inputs_(std::move(contents.inputs)),
      outputs_(std::move(contents.outputs)),
      metadata_(std::move(contents.metadata)),
      plugins_(std::move(contents.plugins)),
      has_signature_(contents.has_signature) {
  require(!contents.net.operators.empty(), contents.net_origin, ": the net has no operators");
  check_plugin_needs(host, contents.net_origin, plugins_);
  validate_both(contents, host.registry());
  net_ = std::make_shared<const Net>(std::move(contents.net));
  located([&] { return contents.init_origin; }, [&] { run_init(contents, std::move(options)); });
  find_inputs(contents);
  if (outputs_.empty()) {
    for (std::string& name : net_->default_outputs()) outputs_.push_back({std::move(name)});
  }
  if (front_.operators.empty()) return;
  auto whole = std::make_shared<Net>(*net_);
  whole->operators.insert(whole->operators.begin(), front_.operators.begin(),
                          front_.operators.end());
  whole->inputs.clear();
  net_with_front_ = std::move(whole);
}

void Model::require_front() const {
  require(net_with_front_ != nullptr, "the model takes no raw columns, but only its inputs");
  for (const Operator& op : front_.operators) {
    require(host_.registry().find(OperatorKey::parse(op.type)) != nullptr,
            "raw columns need the plugin 'features', which defines ", op.type,
            "; a static program names it in the host's options");
  }
}

void Model::run_init(ModelContents& contents, PlanOptions options) {
  for (auto& [name, value] : contents.weights) weights_.set(name, std::move(value));
  options.seed = ~options.seed;  // or two nets without names would draw the same numbers
  if (!contents.init.operators.empty()) {
    run_init_net(host_, weights_, std::move(contents.init), std::move(options));
  }
  // A declared port that the init net has filled is a placeholder for certain.
  for (std::vector<Port>* ports : {&inputs_, &outputs_}) {
    for (Port& port : *ports) {
      if (!has_weight(port.name) || contents.weights.contains(port.name)) continue;
      if (!port.type) port.type = type_told_by(weights_.get(port.name));
      if (ports == &inputs_) weights_.set(port.name, {});
    }
  }
  weights_.freeze_all();
}

void Model::find_inputs(const ModelContents& contents) {
  const Graph graph =
      graph_of(net_, host_.registry(), [&](const std::string& name) { return has_weight(name); });
  const bool is_declared = has_signature_ || !inputs_.empty();
  std::set<std::string> seen;
  for (const Port& port : inputs_) seen.insert(port.name);
  // Zeros that the net updates, or that a checkpoint holds, are state, unless the net declares them
  // first, as it would its data.
  const auto is_state = [&](const GraphValue& value) {
    return (!value.is_final || contents.weights.contains(value.name)) &&
           (net_->inputs.empty() || net_->inputs.front() != value.name);
  };
  // Where the first declared input has no placeholder, the declaration can be believed.
  const bool lists_real_inputs = std::ranges::any_of(graph.values, [&](const GraphValue& value) {
    return value.is_external && !net_->inputs.empty() && value.name == net_->inputs.front() &&
           !has_weight(value.name);
  });
  const auto may_be_input = [&](const GraphValue& value) {
    return !is_declared && !is_state(value) &&
           (!lists_real_inputs || std::ranges::count(net_->inputs, value.name) > 0);
  };
  std::vector<Port> found;
  for (const GraphNode& node : graph.nodes) {
    for (size_t position = 0; position < node.inputs.size(); ++position) {
      const GraphValue& value = graph.values[node.inputs[position]];
      if (!value.is_external || !seen.insert(value.name).second) continue;
      if (!has_weight(value.name)) {
        found.push_back({value.name});
      } else if (const Value& weight = weights_.get(value.name);
                 may_be_input(value) && is_placeholder(weight, position, host_.allocator())) {
        found.push_back({value.name, type_told_by(weight)});
      }
    }
  }
  // In the order of their declaration, where they have one.
  std::map<std::string_view, size_t> order;
  for (const std::string& name : net_->inputs) order.emplace(name, order.size());
  std::ranges::stable_sort(found, {}, [&](const Port& port) {
    const auto entry = order.find(port.name);
    return entry == order.end() ? order.size() : entry->second;
  });
  std::ranges::move(found, std::back_inserter(inputs_));

  // A blob's first value in the graph is the one that is read from outside, if any is.
  for (const GraphValue& value : graph.values) {
    if (!has_weight(value.name)) continue;
    if (value.is_external && !value.is_final) state_.insert(value.name);
    if (!value.is_external && !state_.contains(value.name)) overwritten_.insert(value.name);
  }
}

bool Model::has_weight(const std::string& name) const {
  const Blob* blob = weights_.find(name);
  return blob != nullptr && blob->value().type().kind != OPD_ABSENT;
}

bool Model::reads(const std::string& name) const {
  if (std::ranges::count(inputs_, name, &Port::name) > 0) return true;
  const Graph graph = graph_of(net_, host_.registry(), [&](const std::string& other) {
    return other == name || has_weight(other);
  });
  return std::ranges::any_of(graph.values, [&](const GraphValue& value) {
    return value.is_external && value.name == name;
  });
}

void Model::check_feeds(Workspace& workspace) const {
  for (const Port& port : inputs_) {
    const Blob* blob = workspace.find(port.name);
    if (blob != nullptr && blob->value().type().kind != OPD_ABSENT)
      check_feed(port, blob->value().type());
  }
}

void Model::check_feed(const Port& port, const ValueType& fed) const {
  if (!has_signature_ || !port.type) return;
  if (const std::string misfit = find_misfit(*port.type, fed); !misfit.empty())
    fail("the input '", port.name, "' should be ", type_text(port), ", but is ", fed, ": ", misfit);
}

void Model::share_with(Workspace& workspace) const {
  for (const std::string& name : weights_.names()) {
    if (!has_weight(name) || overwritten_.contains(name)) continue;
    if (std::ranges::count(inputs_, name, &Port::name) > 0) continue;
    Blob& blob = weights_.at(name);
    if (state_.contains(name)) {
      workspace.create(name).edit().clone(host_.allocator(blob.value().device()), blob.value());
    } else {
      workspace.link(name, blob);
    }
  }
}

void Model::share_placeholders_with(Workspace& workspace) const {
  for (const Port& port : inputs_) {
    if (has_weight(port.name)) workspace.link(port.name, weights_.at(port.name));
  }
}

}  // namespace opdock::host
