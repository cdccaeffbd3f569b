#include "host/passes/graph.hpp"

#include <algorithm>

#include "host/core/abi_struct.hpp"
#include "host/core/text.hpp"
#include "host/devices/device.hpp"
#include "host/passes/ignored_attributes.hpp"

namespace opdock::host {
namespace {

std::string abridged(const std::vector<std::string>& names) {
  constexpr size_t kMostShown = 8;
  if (names.size() <= kMostShown) return joined(names);
  return concat(joined(std::span(names).first(kMostShown)), " and ", names.size() - kMostShown,
                " more");
}

void check_blobs(const Operator& op, const OperatorEntry& definition) {
  if (!definition.inputs.admits(op.inputs.size())) {
    fail("it has ", op.inputs.size(), " inputs, but takes ", definition.inputs.describe());
  }
  if (!definition.outputs.admits(op.outputs.size())) {
    fail("it has ", op.outputs.size(), " outputs, but takes ", definition.outputs.describe());
  }
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (!op.inputs[i].empty()) continue;
    const Slot& slot = definition.inputs.at(i, op.inputs.size());
    require(slot.is(OPD_SLOT_SKIPPABLE), "its input ", i, " (", slot.name, ") cannot be left out");
  }
  if (op.outputs.size() > 1) {
    std::vector<std::string_view> names(op.outputs.begin(), op.outputs.end());
    std::ranges::sort(names);
    const auto repeated = std::ranges::adjacent_find(names);
    if (repeated != names.end()) fail("it writes '", *repeated, "' twice");
  }
  for (const opd_in_place& pair : definition.in_place) {
    const auto input = static_cast<size_t>(pair.input);
    const auto output = static_cast<size_t>(pair.output);
    if (pair.is_required == 0 || input >= op.inputs.size() || output >= op.outputs.size()) continue;
    require(op.inputs[input] == op.outputs[output], "it updates '", op.inputs[input],
            "' in place, so output ", output, " must have that name, not '", op.outputs[output],
            "'");
  }
}

ValueId add_own_constant(Graph& graph, std::string name, Value value) {
  const auto blob = std::make_shared<Blob>();
  blob->edit() = std::move(value);
  blob->freeze();
  graph.own_blobs.push_back(blob);
  graph.values.push_back({.name = std::move(name),
                          .is_final = false,
                          .is_constant = true,
                          .is_read_only = true,
                          .source = blob.get(),
                          .type = blob->value().type()});
  return graph.values.size() - 1;
}

}  // namespace

opd_value GraphValue::abi() const {
  if (is_constant) {
    opd_value view = *source->value().abi();
    view.flags |= OPD_VALUE_CONSTANT;
    return view;
  }
  opd_value view = type.abi(device);
  // Even an empty tensor has an address.
  alignas(OPD_ALIGNMENT) static const std::byte kNoElements{};
  const std::byte* elements = inferred_contents.empty() ? &kNoElements : inferred_contents.data();
  if (has_contents()) view.data = const_cast<std::byte*>(elements);
  return view;
}

NodeView::NodeView(const Operator& op, const OperatorEntry& definition)
    : versioned_type_(definition.full_name().c_str()) {
  names_.reserve(op.inputs.size() + op.outputs.size());
  for (const std::string& name : op.inputs) names_.push_back(name.c_str());
  for (const std::string& name : op.outputs) names_.push_back(name.c_str());
  for (const AttributeSpec& spec : definition.attributes) {
    const Attribute* given = op.find(spec.name);
    const bool is_blank =
        given != nullptr && given->type == OPD_ATTRIBUTE_ANY && given->other_fields.empty();
    if (given != nullptr && (!is_blank || spec.type > OPD_ATTRIBUTE_NET)) {
      attributes_.push_back(given_.emplace_back(*given, spec.type, false).abi());
    } else if (spec.default_view) {
      attributes_.push_back(spec.default_view->abi());
    } else {
      require(!spec.is_required, "the attribute '", spec.name, "' is missing");
    }
  }
  abi_.struct_size = sizeof abi_;
  abi_.type = definition.key.name.c_str();
  abi_.engine = op.engine.c_str();
  abi_.device = "cpu";
  abi_.input_count = static_cast<int32_t>(op.inputs.size());
  abi_.output_count = static_cast<int32_t>(op.outputs.size());
  abi_.attributes = attributes_.data();
  abi_.attribute_count = static_cast<int32_t>(attributes_.size());
  abi_ = renamed(names_);
}

opd_node NodeView::renamed(const std::vector<const char*>& names) const {
  opd_node node = abi_;
  node.inputs = names.data();
  node.outputs = names.data() + node.input_count;
  return node;
}

void NodeView::set_device(const Device* device) {
  abi_.device = kind_of(device);
  abi_.device_index = device == nullptr ? 0 : device->index();
}

void GraphNode::place_on(Device* target) {
  device = target;
  view->set_device(target);
}

void GraphNode::add_fallback(const std::string& text) {
  if (fallback.find(text) == std::string::npos) fallback += (fallback.empty() ? "" : "; ") + text;
}

bool GraphNode::needs_kernel() const {
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!output_slot(i).is(OPD_SLOT_VIEW | OPD_SLOT_INFERRED)) return true;
  }
  return has_side_effect();
}

ValueId Graph::constant_in(ValueId id, Allocator& allocator) {
  const GraphValue& constant = values[id];
  if (constant.device == allocator.device() || constant.type.kind == OPD_OBJECT ||
      constant.is_absent())
    return id;
  const std::pair key(id, allocator.device());
  if (const auto found = replica_values.find(key); found != replica_values.end())
    return found->second;
  GraphValue copy = constant;
  const std::shared_ptr<Blob> replica = constant.source->replica(allocator);
  own_blobs.push_back(replica);
  copy.is_external = copy.is_final = copy.is_fetched = false;
  copy.source = replica.get();
  copy.device = allocator.device();
  values.push_back(std::move(copy));
  return replica_values[key] = values.size() - 1;
}

ValueId Graph::add_value(std::string name) {
  values.push_back({.name = std::move(name)});
  return values.size() - 1;
}

ValueId Graph::absent() {
  return absent_value != kNone ? absent_value : absent_value = add_own_constant(*this, "", {});
}

ValueId Graph::add_constant(Allocator& allocator, const opd_value* tensor) {
  const opd_value given = read_struct(tensor, "a constant");
  const auto dtype = static_cast<DType>(given.dtype);
  require(netdef_number(dtype) != 0, "a constant has no valid dtype");
  Value value(allocator, dtype, given_shape(items(given.shape, given.rank)));
  std::ranges::copy(items(static_cast<const std::byte*>(given.data), value.type().byte_size()),
                    value.tensor().bytes());
  return add_own_constant(*this, concat("constant ", values.size()), std::move(value));
}

std::string Graph::label() const {
  return net->name.empty() ? "the net" : "net '" + net->name + "'";
}

std::string Graph::label(const GraphNode& node) const {
  const Operator& op = *node.op;
  return concat(net->name.empty() ? "" : label() + ", ", "operator ", node.position, " (", op.type,
                op.name.empty() ? "" : " '" + op.name + "'", ": ", abridged(op.inputs),
                op.inputs.empty() ? "-> " : " -> ", abridged(op.outputs), ")");
}

std::vector<size_t> Graph::writers() const {
  std::vector<size_t> writers(values.size(), kNone);
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const ValueId output : nodes[index].outputs) writers[output] = index;
  }
  return writers;
}

ValueViews::ValueViews(const Graph& graph, const std::vector<ValueId>& ids) {
  views_.reserve(ids.size());
  pointers_.reserve(ids.size());
  for (const ValueId id : ids) pointers_.push_back(&views_.emplace_back(graph.values[id].abi()));
}

void ValueViews::place(size_t index, const Device* device) {
  views_[index].device = kind_of(device);
  views_[index].device_index = device == nullptr ? 0 : device->index();
}

GraphNode make_node(std::shared_ptr<const Operator> op, const OperatorEntry& definition,
                    size_t position) {
  check_blobs(*op, definition);
  refuse_ignored_attributes(*op, definition);
  auto view = std::make_unique<NodeView>(*op, definition);
  return {std::move(op), &definition, std::move(view), position};
}

Operator operator_for_role(const Registry& registry, opd_role role, std::vector<std::string> inputs,
                           std::string output) {
  return {registry.for_role(role).full_name(), std::move(inputs), {std::move(output)}};
}

}  // namespace opdock::host
