#include "host/passes/value_names.hpp"

#include "host/passes/scopes.hpp"

namespace opdock::host {

const char* ValueNames::name_of(ValueId id) {
  if (id == graph_.absent_value) return "";
  std::string& name = names_[id];
  if (name.empty()) name = concat(id);
  return name.c_str();
}

ValueId ValueNames::find(std::string_view blob) {
  if (blob.empty()) return graph_.absent();
  ValueId id = kNone;
  const bool is_number = std::from_chars(blob.begin(), blob.end(), id).ptr == blob.end();
  return is_number && id < graph_.values.size() ? id : kNone;
}

ValueId ValueNames::id_of(std::string_view blob) {
  const ValueId id = find(blob);
  require(id != kNone, "the net has no blob '", blob, "'");
  return id;
}

opd_node ValueNames::rename(const GraphNode& node, std::vector<const char*>& room) {
  room.reserve(node.inputs.size() + node.outputs.size());
  for (const ValueId id : node.inputs) room.push_back(name_of(id));
  for (const ValueId id : node.outputs) room.push_back(name_of(id));
  return node.view->renamed(room);
}

GraphNode ValueNames::node_for(Operator op, const Registry& registry, const GraphNode& original) {
  op.device = original.op->device;
  op.name = original.op->name;
  const auto resolve = [&](std::vector<std::string>& names) {
    std::vector<ValueId> ids;
    for (std::string& name : names) name = graph_.values[ids.emplace_back(id_of(name))].name;
    return ids;
  };
  std::vector<ValueId> inputs = resolve(op.inputs);
  std::vector<ValueId> outputs = resolve(op.outputs);
  const OperatorEntry& definition = registry.at(op.type);
  GraphNode node =
      make_node(std::make_shared<Operator>(std::move(op)), definition, original.position);
  node.contains_side_effect = contains_side_effect(*node.op, registry);
  node.asked_device = original.device;
  node.place_on(original.device);
  node.inputs = std::move(inputs);
  node.outputs = std::move(outputs);
  return node;
}

}  // namespace opdock::host
