#include "host/passes/expand.hpp"

#include <algorithm>

#include "host/core/limits.hpp"
#include "host/passes/kernel_lookup.hpp"
#include "host/passes/net_queries.hpp"
#include "host/passes/passes.hpp"
#include "host/passes/value_names.hpp"
#include "host/registry/call.hpp"

namespace opdock::host {
namespace {

class Expanding : public Call {
 public:
  Expanding(Graph& graph, Host& host, const GraphNode& node, ExpansionSite& site)
      : graph_(graph), host_(host), node_(node), site_(site), names_(graph) {}

  std::vector<ValueId> run() {
    std::vector<const char*> room;
    opd_node view = names_.rename(node_, room);
    view.type = node_.view->versioned_type();
    auto call = context<opd_expand_context>();
    call.node = &view;
    call.has_kernel = lacks_kernel(host_.registry(), graph_, node_) ? 0 : 1;
    call.value = kThunk<&Expanding::value>;
    call.infer = kThunk<&Expanding::infer>;
    call.decide = kThunk<&Expanding::decide>;
    call.constant = kThunk<&Expanding::constant>;
    call.temporary = kThunk<&Expanding::temporary>;
    call.emit = kThunk<&Expanding::emit>;
    call.emit_net = kThunk<&Expanding::emit_net>;
    call.set_output = kThunk<&Expanding::set_output>;
    call.device_has_kernel = kThunk<&Expanding::has_kernel>;
    finish(node_.definition->abi.expand(node_.definition->abi.user, &call));
    require(std::ranges::count(results_, kNone) == 0, "its expansion does not set every output");
    return std::move(results_);
  }

 private:
  ValueId id_of(const char* blob) { return site_.current(names_.id_of(text_or_empty(blob))); }

  ValueId readable(ValueId id) const {
    require(!unwritten_.contains(id) && std::ranges::count(node_.outputs, id) == 0,
            "its expansion reads '", graph_.values[id].name, "' before it is written");
    return id;
  }

  int32_t has_kernel(const char* device, const char* type, opd_dtype dtype) {
    return device_has_kernel(host_.registry(), device, type, dtype) ? 1 : 0;
  }

  const opd_value* value(const char* blob) {
    const GraphValue& found = graph_.values[id_of(blob)];
    opd_value& view = views_.emplace_back(found.abi());
    if (!found.is_constant) view.data = nullptr;
    return &view;
  }

  void infer() { site_.describe_outputs(node_); }

  void decide(const char* blob, const opd_value** known) {
    const ValueId id = id_of(blob);
    *known = nullptr;
    if (!site_.reveal_for_decision(id)) return;
    GraphValue& found = graph_.values[id];
    *known = &views_.emplace_back(found.abi());
    if (found.is_constant) return;
    found.is_assumed = true;
    graph_.decisions.emplace_back(id, found.inferred_contents);
  }

  const char* constant(const opd_value* tensor) {
    return names_.name_of(graph_.add_constant(host_.allocator(), tensor));
  }

  ValueId add_own(std::string name) {
    const ValueId id = graph_.add_value(std::move(name));
    graph_.values[id].is_final = false;
    return id;
  }

  const char* temporary() {
    const std::string& stem = node_.outputs.empty() ? node_.op->type : node_.op->outputs.front();
    const ValueId id = add_own(concat(stem, " (", ++temporaries_, ")"));
    unwritten_.insert(id);
    return names_.name_of(id);
  }

  void emit(const opd_node* given, uint32_t flags) {
    Operator op = Operator::from_abi(given);
    if ((flags & OPD_EMIT_INHERIT) != 0) {
      for (Attribute attribute : node_.op->attributes) {
        attribute.if_ignored = Attribute::IfIgnored::expected;
        if (op.find(attribute.name) == nullptr) op.attributes.push_back(std::move(attribute));
      }
      if (op.engine.empty()) op.engine = node_.op->engine;
    }
    GraphNode node = names_.node_for(std::move(op), host_.registry(), node_);
    for (const ValueId id : node.inputs) readable(id);
    for (const ValueId id : node.outputs) {
      require(unwritten_.erase(id) > 0, "its expansion writes '", graph_.values[id].name,
              "', which is no new temporary");
    }
    add(std::move(node));
  }

  void add(GraphNode node) {
    require(std::ssize(graph_.nodes) < kMaxOperatorsPerNet,
            "the net expands to more operators than the limit of ", kMaxOperatorsPerNet);
    node.control_inputs = node_.control_inputs;
    // The position keys a random stream, which no two nodes may share.
    if (node.definition->is(OPD_OPERATOR_RANDOM))
      node.position = graph_.net->operators.size() + graph_.inlined_nodes++;
    site_.add(std::move(node));
  }

  void emit_net(const opd_net* net, const opd_net_binding* given, const char* const* feeds,
                const char** fetches) {
    const opd_net_binding binding = read_struct(given, "a nested net's binding");
    Graph inner = validate({node_.op, &net_behind(net)}, host_.registry());
    const auto wanted = items(binding.fetches, binding.fetch_count);
    for (const char* name : wanted) {
      const auto found = inner.final_values.find(text_or_empty(name));
      if (found != inner.final_values.end()) inner.values[found->second].is_fetched = true;
    }
    prune(inner);

    std::unordered_map<std::string, ValueId> scope{{"", graph_.absent()}};
    for (const char* name : items(binding.feeds, binding.feed_count))
      scope[text_or_empty(name)] = readable(id_of(*feeds++));
    const auto find = [&](const std::string& name) {
      const auto found = scope.find(name);
      require(found != scope.end(), "its nested net reads '", name, "', which nothing gives it");
      return found->second;
    };
    for (GraphNode& node : inner.nodes) {
      std::ranges::transform(node.op->inputs, node.inputs.begin(), find);
      for (size_t o = 0; o < node.outputs.size(); ++o)
        node.outputs[o] = scope[node.op->outputs[o]] = add_own(node.op->outputs[o]);
      node.asked_device = node.definition->is(OPD_OPERATOR_ON_CPU) ? nullptr : node_.asked_device;
      node.place_on(node.asked_device);
      add(std::move(node));
    }
    for (const char* name : wanted) *fetches++ = names_.name_of(find(text_or_empty(name)));
  }

  void set_output(int32_t index, const char* blob) {
    require(index >= 0 && index < std::ssize(node_.outputs), "its expansion sets output ", index,
            ", which the node does not have");
    results_.resize(node_.outputs.size(), kNone);
    const ValueId id = results_[static_cast<size_t>(index)] = readable(id_of(blob));
    require(id != graph_.absent_value, "its expansion sets output ", index, " to nothing");
  }

  Graph& graph_;
  Host& host_;
  const GraphNode& node_;
  ExpansionSite& site_;
  ValueNames names_;
  std::set<ValueId> unwritten_;
  int temporaries_ = 0;
  std::vector<ValueId> results_;
  std::list<opd_value> views_;
};

}  // namespace

std::vector<ValueId> expand(Graph& graph, Host& host, const GraphNode& node, ExpansionSite& site) {
  return Expanding(graph, host, node, site).run();
}

}  // namespace opdock::host
