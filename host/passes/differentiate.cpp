#include "host/passes/differentiate.hpp"

#include <algorithm>
#include <list>
#include <unordered_set>

#include "host/core/text.hpp"
#include "host/passes/nested_gradient.hpp"
#include "host/passes/net_queries.hpp"
#include "host/passes/passes.hpp"
#include "host/passes/scopes.hpp"
#include "host/registry/call.hpp"

namespace opdock::host {
namespace {

class Differentiation : public Call {
 public:
  Differentiation(const Net& net, const Registry& registry)
      : registry_(registry),
        graph_(validate(
            expose_scopes(
                {std::shared_ptr<const Net>(), &net}, registry,
                [](const std::string&) { return false; }, [](const std::string&) { return true; }),
            registry)),
        states_(graph_.values.size()) {
    for (const GraphValue& value : graph_.values) taken_.insert(value.name);
    taken_.insert(net.inputs.begin(), net.inputs.end());
  }

  Differentiated run(const GradientRequest& request) {
    nesting_ = request.nesting;
    for (const auto& seed : request.seeds) taken_.insert(seed.second);
    const std::vector<ValueId> inputs = mark_wanted(request.inputs);
    for (const std::string& loss : request.losses) {
      const ValueId id = final_value(loss);
      if (request.seeds.contains(loss) || !states_[id].parts.empty()) continue;
      ++states_[id].uses;
      states_[id].parts.push_back(fill_like(id, 1.0F, name_for_part(id)));
    }
    for (const auto& [output, seed] : request.seeds) {
      ++states_[final_value(output)].uses;
      states_[final_value(output)].parts.push_back(seed);
    }
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      located([&] { return graph_.label(*node); }, [&] { visit(*node); });
    }
    Differentiated result;
    for (const ValueId id : inputs) {
      if (!states_[id].parts.empty()) result.gradients[graph_.values[id].name] = own_gradient(id);
    }
    result.net = assemble();
    return result;
  }

 private:
  struct State {
    bool is_wanted = false;  // depends on a requested input
    size_t uses = 0;
    std::vector<std::string> parts;  // blobs that add up to its gradient
    std::string reserved;            // the name for the whole gradient
    std::string snapshot;            // the name under which an overwritten value is kept
    bool is_snapshot_read = false;
  };

  ValueId final_value(const std::string& name) const {
    const auto found = graph_.final_values.find(name);
    require(found != graph_.final_values.end(), graph_.label(), " has no blob '", name, "'");
    return found->second;
  }

  std::vector<ValueId> mark_wanted(const std::vector<std::string>& names) {
    std::unordered_set<std::string_view> pending(names.begin(), names.end());
    std::vector<ValueId> inputs;
    for (ValueId id = 0; id < graph_.values.size(); ++id) {
      if (pending.erase(graph_.values[id].name) == 0) continue;
      states_[id].is_wanted = true;
      inputs.push_back(id);
    }
    for (const GraphNode& node : graph_.nodes) {
      if (!passes_gradients(node)) continue;
      for (const ValueId id : node.inputs) ++states_[id].uses;
      for (const ValueId id : node.outputs) states_[id].is_wanted = true;
    }
    return inputs;
  }

  bool passes_gradients(const GraphNode& node) const {
    return node.definition->abi.gradient != OPD_GRADIENT_NONE &&
           std::ranges::any_of(node.inputs, [&](ValueId id) { return states_[id].is_wanted; });
  }

  // Set elements stay where they are, so the result lives as long as this object.
  const std::string& fresh(const std::string& wish) {
    std::string name = wish;
    while (taken_.contains(name)) name = concat(wish, "_", ++serial_);
    return *taken_.insert(name).first;
  }

  const std::string& name_for_whole(ValueId id) {
    if (states_[id].reserved.empty()) states_[id].reserved = fresh(name_of(id) + "_grad");
    return states_[id].reserved;
  }

  const std::string& name_for_part(ValueId id) {
    return states_[id].uses <= 1 ? name_for_whole(id) : fresh(name_of(id) + "_grad_part");
  }

  // A name that means this value during the backward pass.
  const std::string& name_of(ValueId id) {
    const GraphValue& value = graph_.values[id];
    if (value.is_final || value.is_absent()) return value.name;
    if (states_[id].snapshot.empty()) {
      states_[id].snapshot = fresh(value.name + "_before");
      snapshots_[states_[id].snapshot] = id;
    }
    return states_[id].snapshot;
  }

  void append(Operator op) {
    for (const std::string& input : op.inputs) {
      if (const auto found = snapshots_.find(input); found != snapshots_.end()) {
        states_[found->second].is_snapshot_read = true;
      }
    }
    op.is_gradient = true;
    if (node_ != nullptr) op.device = node_->op->device;
    backward_.push_back(std::move(op));
  }

  std::string fill_like(ValueId id, float fill, const std::string& name) {
    Operator op = operator_for_role(registry_, OPD_ROLE_FILL_LIKE, {name_of(id)}, name);
    op.set(Attribute::real("value", fill));
    append(std::move(op));
    return name;
  }

  const std::string& summed_gradient(ValueId id) {
    std::vector<std::string>& parts = states_[id].parts;
    if (parts.empty()) parts = {fill_like(id, 0.0F, name_for_whole(id))};
    if (parts.size() > 1) {
      append(operator_for_role(registry_, OPD_ROLE_ACCUMULATE, parts, name_for_whole(id)));
      parts = {name_for_whole(id)};
    }
    return parts.front();
  }

  // Optimizers update gradients in place, so two inputs must not share one.
  std::string own_gradient(ValueId id) {
    const std::string& gradient = summed_gradient(id);
    if (gradient != name_for_whole(id)) {
      append(operator_for_role(registry_, OPD_ROLE_IDENTITY, {gradient}, name_for_whole(id)));
    }
    return name_for_whole(id);
  }

  void visit(const GraphNode& node) {
    std::vector<int32_t> has_gradient;
    has_gradient.reserve(node.outputs.size());
    for (const ValueId id : node.outputs) has_gradient.push_back(states_[id].parts.empty() ? 0 : 1);
    if (!passes_gradients(node) || std::ranges::count(has_gradient, 1) == 0) return;
    const opd_operator& definition = node.definition->abi;
    require(definition.gradient != OPD_GRADIENT_FORBIDDEN, "it must not be differentiated through");
    require(definition.gradient == OPD_GRADIENT_MAKER,
            "a gradient is needed, but the plugin registers none");

    std::vector<const char*> names;
    std::vector<int32_t> is_wanted;
    for (const ValueId id : node.inputs) {
      names.push_back(name_of(id).c_str());
      is_wanted.push_back(states_[id].is_wanted ? 1 : 0);
    }
    for (const ValueId id : node.outputs) names.push_back(name_of(id).c_str());
    const opd_node renamed = node.view->renamed(names);
    node_ = &node;
    input_gradients_.assign(node.inputs.size(), "");
    writable_.clear();

    auto call = context<opd_gradient_context>();
    call.node = &renamed;
    call.input_is_wanted = is_wanted.data();
    call.output_has_gradient = has_gradient.data();
    call.output_gradient = kThunk<&Differentiation::output_gradient>;
    call.input_gradient = kThunk<&Differentiation::input_gradient>;
    call.pass_gradient = kThunk<&Differentiation::pass_gradient>;
    call.temporary = kThunk<&Differentiation::temporary>;
    call.emit = kThunk<&Differentiation::emit>;
    call.find_interface = kThunk<&Differentiation::find_interface>;
    finish(definition.make_gradient(definition.user, &call));
    collect_input_gradients(node);
    node_ = nullptr;
  }

  void collect_input_gradients(const GraphNode& node) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const std::string& gradient = input_gradients_[i];
      if (gradient.empty() || !states_[node.inputs[i]].is_wanted) continue;
      const auto promised = writable_.find(gradient);
      require(promised == writable_.end() || promised->second, "its gradient maker never writes '",
              gradient, "'");
      states_[node.inputs[i]].parts.push_back(gradient);
    }
  }

  static size_t checked(int32_t index, size_t count) {
    require(index >= 0 && static_cast<size_t>(index) < count, "its gradient maker asks for blob ",
            index, " of ", count);
    return static_cast<size_t>(index);
  }

  const char* output_gradient(int32_t index) {
    return summed_gradient(node_->outputs[checked(index, node_->outputs.size())]).c_str();
  }

  const char* input_gradient(int32_t index) {
    const size_t input = checked(index, node_->inputs.size());
    std::string& name = input_gradients_[input];
    if (name.empty()) name = name_for_part(node_->inputs[input]);
    writable_.emplace(name, false);
    return name.c_str();
  }

  void pass_gradient(int32_t index, const char* blob) {
    input_gradients_[checked(index, node_->inputs.size())] =
        required_text(blob, "a gradient's name");
  }

  const char* temporary() {
    const std::string& name = fresh(concat("gradient_temporary_", ++serial_));
    writable_.emplace(name, false);
    return name.c_str();
  }

  void emit(const opd_node* given, uint32_t flags) {
    Operator op = Operator::from_abi(given);
    for (const std::string& output : op.outputs) {
      const auto found = writable_.find(output);
      require(found != writable_.end(), "its gradient maker writes '", output,
              "', which is not its own");
      found->second = true;
    }
    if ((flags & OPD_EMIT_INHERIT) != 0) {
      for (const Attribute& attribute : operator_of(*node_).attributes) {
        if (op.find(attribute.name) == nullptr) op.attributes.push_back(attribute);
      }
      if (op.engine.empty()) op.engine = node_->op->engine;
    }
    append(std::move(op));
  }

  const void* find_interface(const char* name, int32_t version) {
    static constexpr opd_nested_nets kNestedNets{
        .struct_size = sizeof kNestedNets,
        .list_blobs = kThunk<&Differentiation::list_blobs>,
        .differentiate = kThunk<&Differentiation::backward_net>,
        .forward_net = kThunk<&Differentiation::forward_net>,
        .amend = kThunk<&Differentiation::amend>,
        .original_node = kThunk<&Differentiation::original_node>};
    return version == 1 && text_or_empty(name) == OPD_NESTED_NETS ? &kNestedNets : nullptr;
  }

  void list_blobs(const opd_net* net, const opd_net_binding** blobs) {
    *blobs = queries_.list_blobs(registry_, net);
  }

  void backward_net(const opd_net* net, const opd_net_binding* binding, const opd_net** backward) {
    nested_.push_back(differentiate_nested(net_behind(net), binding, registry_, nesting_ + 1));
    *backward = reinterpret_cast<const opd_net*>(&nested_.back().backward);
  }

  void forward_net(const opd_net* backward, const opd_net** forward) {
    const auto found = std::ranges::find(nested_, &net_behind(backward),
                                         [](const NestedGradient& made) { return &made.backward; });
    require(found != nested_.end(), "its gradient maker names a net that the host has not made");
    *forward = reinterpret_cast<const opd_net*>(&found->forward);
  }

  void amend(const opd_attribute* attribute) {
    amended_.try_emplace(node_, *node_->op).first->second.set(Attribute::from_abi(attribute));
  }

  void original_node(const opd_node** node) { *node = node_->view->abi(); }

  const Operator& operator_of(const GraphNode& node) const {
    const auto found = amended_.find(&node);
    return found == amended_.end() ? *node.op : found->second;
  }

  // A value that the backward pass reads gets a second name just before the net overwrites it. The
  // planner then keeps it without a copy.
  Net assemble() {
    Net net = *graph_.net;
    net.operators.clear();
    std::unordered_map<std::string_view, ValueId> current;
    for (const GraphNode& node : graph_.nodes) {
      for (const ValueId id : node.inputs) current[graph_.values[id].name] = id;
      for (const ValueId id : node.outputs) {
        const std::string& name = graph_.values[id].name;
        const ValueId old = std::exchange(current.try_emplace(name, id).first->second, id);
        if (old == id || !states_[old].is_snapshot_read) continue;
        net.operators.push_back(
            operator_for_role(registry_, OPD_ROLE_IDENTITY, {name}, states_[old].snapshot));
        net.operators.back().device = node.op->device;
      }
      net.operators.push_back(operator_of(node));
    }
    std::ranges::move(backward_, std::back_inserter(net.operators));
    return net;
  }

  const Registry& registry_;
  const Graph graph_;
  std::vector<State> states_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, ValueId> snapshots_;
  size_t serial_ = 0;
  std::vector<Operator> backward_;
  std::unordered_map<const GraphNode*, Operator> amended_;
  int nesting_ = 0;
  std::list<NestedGradient> nested_;
  NetQueries queries_;

  // The maker that is running.
  const GraphNode* node_ = nullptr;
  std::vector<std::string> input_gradients_;
  std::unordered_map<std::string, bool> writable_;  // and whether it has been written
};

}  // namespace

Differentiated differentiate(const Net& net, const Registry& registry,
                             const GradientRequest& request) {
  return Differentiation(net, registry).run(request);
}

}  // namespace opdock::host
