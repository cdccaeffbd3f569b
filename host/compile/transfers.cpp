#include "host/compile/transfers.hpp"

#include "host/passes/kernel_lookup.hpp"

namespace opdock::host {
namespace {

// A transfer is an identity whose output is on another device than its input.
class Transfers {
 public:
  Transfers(Graph& graph, Host& host, const PlanOptions& options)
      : graph_(graph), host_(host), options_(options) {}

  std::vector<KernelInstance> run(std::vector<KernelInstance> kernels) {
    const size_t value_count = graph_.values.size();
    std::vector<GraphNode> nodes = std::exchange(graph_.nodes, {});
    graph_.nodes.reserve(nodes.size());
    kernels_.reserve(nodes.size());
    for (size_t i = 0; i < nodes.size(); ++i) add(std::move(nodes[i]), std::move(kernels[i]));
    for (ValueId id = 0; id < value_count && options_.fetch_to_cpu; ++id) {
      if (!graph_.values[id].is_fetched || graph_.values[id].device == nullptr) continue;
      graph_.values[id].is_fetched = false;
      graph_.values[copy_on(nullptr, id)].is_fetched = true;
    }
    return std::move(kernels_);
  }

 private:
  void add(GraphNode node, KernelInstance kernel) {
    position_ = node.position;
    const KernelEntry* entry = kernel.entry();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      node.inputs[i] = copy_on(input_device(graph_, node, entry, i), node.inputs[i]);
    }
    Device* viewed = nullptr;
    for (size_t o = 0; o < node.outputs.size(); ++o) {
      Device* device = graph_.values[node.outputs[o]].device =
          output_device(graph_, node, entry, o);
      if (device != nullptr) viewed = device;
    }
    if (entry == nullptr) node.place_on(viewed);

    // What an init net makes belongs where it was asked for, whoever computed it.
    const bool delivers = node.asked_device != node.device &&
                          (options_.store_all || node.definition->is(OPD_OPERATOR_FROM_CPU));
    const std::vector<ValueId> delivered = delivers ? node.outputs : std::vector<ValueId>();
    Device* const asked = node.asked_device;
    graph_.nodes.push_back(std::move(node));
    kernels_.push_back(std::move(kernel));
    for (const ValueId id : delivered) {
      if (graph_.values[id].is_stored) store_instead(id, copy_on(asked, id));
    }
  }

  void store_instead(ValueId original, ValueId copy) {
    graph_.values[original].is_stored = graph_.values[original].is_final = false;
    graph_.values[copy].is_stored = graph_.values[copy].is_final = true;
  }

  ValueId copy_on(Device* target, ValueId id) {
    const GraphValue& value = graph_.values[id];
    if (value.device == target || value.type.kind == OPD_OBJECT) return id;
    if (value.is_constant) return graph_.constant_in(id, host_.allocator(target));
    if (const auto found = copies_.find({id, target}); found != copies_.end()) return found->second;

    const bool is_direct =
        value.device == nullptr || target == nullptr || &value.device->kind() == &target->kind();
    const ValueId source = is_direct ? id : copy_on(nullptr, id);
    const ValueId copy = graph_.add_value(value.name);
    graph_.values[copy].is_final = false;
    graph_.values[copy].type = value.type;
    graph_.values[copy].device = target;

    const auto op = std::make_shared<Operator>(
        Operator{concat("copy to ", name_of(target)), {value.name}, {value.name}});
    GraphNode node = make_node(op, host_.registry().for_role(OPD_ROLE_IDENTITY), position_);
    node.inputs = {source};
    node.outputs = {copy};
    node.place_on(target != nullptr ? target : value.device);
    graph_.nodes.push_back(std::move(node));
    kernels_.emplace_back();
    return copies_[{id, target}] = copy;
  }

  Graph& graph_;
  Host& host_;
  const PlanOptions& options_;
  std::vector<KernelInstance> kernels_;
  std::map<std::pair<ValueId, const Device*>, ValueId> copies_;
  size_t position_ = 0;  // of the node that is being served
};

}  // namespace

void insert_transfers(Graph& graph, std::vector<KernelInstance>& kernels, Host& host,
                      const PlanOptions& options) {
  kernels = Transfers(graph, host, options).run(std::move(kernels));
}

std::vector<Device*> devices_of(const Graph& graph) {
  std::vector<Device*> devices;
  const auto note = [&](Device* device) {
    if (device != nullptr && std::ranges::count(devices, device) == 0) devices.push_back(device);
  };
  for (const GraphNode& node : graph.nodes) {
    note(node.device);
    for (const ValueId id : node.outputs) note(graph.values[id].device);
  }
  return devices;
}

}  // namespace opdock::host
