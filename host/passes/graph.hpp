// A net in the form that passes work on: every write to a blob makes a new numbered value, and
// every operator has its definition.
#pragma once

#include <deque>
#include <list>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "host/core/workspace.hpp"
#include "host/net/net.hpp"
#include "host/passes/options.hpp"
#include "host/registry/registry.hpp"
#include "opdock/inference.hpp"

namespace opdock::host {

using ValueId = size_t;
inline constexpr size_t kNone = SIZE_MAX;

struct GraphValue {
  std::string name;          // of the blob that it is a version of
  bool is_external = false;  // read before the net writes it
  bool is_final = true;      // the blob's last version
  bool is_fetched = false;
  bool is_stored = false;  // goes into the workspace when the run ends
  bool is_constant = false;
  bool is_read_only = false;
  bool is_from_sizes = false;  // a result of shape arithmetic, or a fed scalar that that reads
  bool is_assumed = false;     // a pass relied on its type or contents, so binding must check it
  // Of an external value, a folded one, one that binding computes, or a constant's copy on a
  // device.
  Blob* source = nullptr;
  Blob* origin = nullptr;    // a constant of the workspace that it comes from, or is
  Device* device = nullptr;  // null is the CPU
  // These two follow the sizes that are bound.
  ValueType type;
  std::vector<std::byte> inferred_contents;

  bool is_absent() const { return is_constant && type.kind == OPD_ABSENT; }
  bool is_observed() const { return is_fetched || is_stored; }
  // Whether its elements are known once sizes are bound.
  bool has_contents() const { return is_constant || is_from_sizes || !inferred_contents.empty(); }
  // For plugins at planning. It points into this object.
  opd_value abi() const;
};

// An operator as plugins see it. It borrows from the operator and the definition.
class NodeView {
 public:
  // Checks the attributes against the definition.
  NodeView(const Operator& op, const OperatorEntry& definition);
  const opd_node* abi() const { return &abi_; }
  // The same node with other names for its blobs; `names` has the inputs', then the outputs'.
  opd_node renamed(const std::vector<const char*>& names) const;
  // Its type with the version, unless that is the first.
  const char* versioned_type() const { return versioned_type_; }
  void set_device(const Device* device);
  void set_engine(const char* engine) { abi_.engine = engine; }

 private:
  opd_node abi_{};
  const char* versioned_type_;
  std::vector<const char*> names_;
  std::list<AttributeView> given_;
  std::vector<const opd_attribute*> attributes_;
};

struct GraphNode {
  std::shared_ptr<const Operator> op;
  const OperatorEntry* definition = nullptr;
  std::unique_ptr<NodeView> view;
  size_t position = 0;  // in the original net; an inserted node has its neighbour's
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<ValueId> control_inputs;
  Dispatch dispatch = Dispatch::dense;
  std::string fallback;               // what this node does instead of what the net asked for
  bool contains_side_effect = false;  // in a nested net
  bool is_shape_arithmetic = false;   // its few results follow from sizes and constants alone
  bool is_inferred = false;           // for its inputs as they are
  Device* asked_device = nullptr;
  Device* device = nullptr;  // whose stream its work goes to; null is the CPU

  void place_on(Device* target);
  void add_fallback(const std::string& text);
  // False if all its outputs are views or inferred.
  bool needs_kernel() const;
  const Slot& input_slot(size_t index) const { return definition->inputs.at(index, inputs.size()); }
  const Slot& output_slot(size_t index) const {
    return definition->outputs.at(index, outputs.size());
  }
  bool reads_elements(size_t input) const { return !input_slot(input).is(OPD_SLOT_SHAPE_ONLY); }
  bool has_side_effect() const {
    return contains_side_effect ||
           definition->is(OPD_OPERATOR_SIDE_EFFECT | OPD_OPERATOR_COLLECTIVE);
  }
};

// How many more nodes with a kernel there are of each operator after a rewrite.
struct RewriteEffect {
  std::string rewrite;
  std::map<const OperatorEntry*, int> counts;
};

class Host;

// Runs a net once, and returns the outputs of its only operator, frozen.
using Evaluator = std::shared_ptr<std::deque<Blob>> (*)(Host&, Workspace&, const Net&);

struct Graph {
  std::shared_ptr<const Net> net;
  PlanOptions options;
  std::deque<GraphValue> values;  // a deque, so that views of them survive additions
  std::vector<GraphNode> nodes;   // in running order
  // What no run needs, in order: shape arithmetic, and nodes of whose results it reads the sizes.
  std::vector<GraphNode> binding_nodes;
  std::unordered_map<std::string_view, ValueId> final_values;  // keys point into `values`
  std::vector<GraphNode>
      replaced_fallbacks;  // nodes that fell back, and that a rewrite then replaced
  std::vector<RewriteEffect> rewrite_effects;
  // Constants that were needed on another device than their own.
  std::map<std::pair<ValueId, const Device*>, ValueId> replica_values;
  std::vector<std::shared_ptr<void>> own_blobs;  // those, and folded values
  Evaluator evaluate = nullptr;                  // without one, nothing is folded
  bool needs_fixed_sizes = false;                // a plugin may have relied on them

  // Contents that expansions relied on. With others, the inputs need another plan.
  std::vector<std::pair<ValueId, std::vector<std::byte>>> decisions;
  size_t inlined_nodes = 0;
  ValueId absent_value = kNone;

  ValueId add_value(std::string name);
  // What an optional input that is left out reads.
  ValueId absent();
  // A copy of a tensor that a plugin gives.
  ValueId add_constant(Allocator& allocator, const opd_value* tensor);
  // The constant itself if it is in that memory, or else its copy there.
  ValueId constant_in(ValueId id, Allocator& allocator);
  // "net 'mlp'"
  std::string label() const;
  // "net 'mlp', operator 3 (FC: x, w, b -> y)"
  std::string label(const GraphNode& node) const;
  // For each value, the node that writes it or kNone.
  std::vector<size_t> writers() const;
};

// Some of a graph's values as plugins see them at planning.
class ValueViews {
 public:
  ValueViews(const Graph& graph, const std::vector<ValueId>& ids);
  ValueViews(const ValueViews&) = delete;
  ValueViews& operator=(const ValueViews&) = delete;
  const opd_value* const* abi() const { return pointers_.data(); }
  // Shows one on the device where it will be once it has been copied.
  void place(size_t index, const Device* device);

 private:
  std::vector<opd_value> views_;
  std::vector<const opd_value*> pointers_;
};

// A node for an operator, checked against its definition; the caller fills in its values.
GraphNode make_node(std::shared_ptr<const Operator> op, const OperatorEntry& definition,
                    size_t position);

// An operator of the type that holds a role.
Operator operator_for_role(const Registry& registry, opd_role role, std::vector<std::string> inputs,
                           std::string output);

}  // namespace opdock::host
