#include "host/passes/fold.hpp"

#include "host/net/net_file.hpp"

namespace opdock::host {
namespace {

// A result with more elements than its inputs may be this much larger than they are; a large fill
// is better made in each run.
constexpr int64_t kMostGrowth = 64 << 10;
// Such an input is told from others by its bytes, and a larger one by its blob.
constexpr int64_t kMostSpelledOut = 256;
// Of a result that binding computes.
constexpr int64_t kMostComputedBytes = 256;

bool is_foldable(const Graph& graph, const GraphNode& node) {
  if (!node.control_inputs.empty() || node.has_side_effect() ||
      node.definition->is(OPD_OPERATOR_RANDOM | OPD_OPERATOR_SHARES_SCOPE)) {
    return false;
  }
  int64_t allowance = kMostGrowth;
  int64_t elements = 0;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const GraphValue& input = graph.values[node.inputs[i]];
    if (input.is_absent()) continue;
    if (!input.type.has_fixed_size()) return false;
    if (!node.reads_elements(i)) continue;
    if (!input.has_contents()) return false;
    allowance += input.type.byte_size();
    elements += input.type.shape.count();
  }
  for (const ValueId id : node.outputs) {
    const GraphValue& output = graph.values[id];
    if (output.is_observed() || !output.type.has_fixed_size() ||
        (output.type.byte_size() > allowance && output.type.shape.count() > elements)) {
      return !output.is_observed() && output.type.has_fixed_size() &&
             node.definition->is(OPD_OPERATOR_FROM_CPU) && node.outputs.size() == 1;
    }
  }
  return true;
}

// Of a foldable node that reads sizes: whether its results are small, and stay so at any size.
bool is_shape_arithmetic(const Graph& graph, const GraphNode& node) {
  bool is_inferred = true;
  for (size_t o = 0; o < node.outputs.size(); ++o) {
    if (graph.values[node.outputs[o]].type.byte_size() > kMostComputedBytes) return false;
    if (node.output_slot(o).is(OPD_SLOT_VIEW) && graph.values[node.inputs[0]].is_constant)
      return false;
    is_inferred = is_inferred && node.output_slot(o).is(OPD_SLOT_INFERRED);
  }
  if (is_inferred) return true;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const GraphValue& input = graph.values[node.inputs[i]];
    if (input.is_constant) continue;
    if (node.input_slot(i).is(OPD_SLOT_SHAPE_ONLY | OPD_SLOT_READ_BY_INFERENCE)) return false;
  }
  return std::ranges::none_of(node.definition->in_place,
                              [](const opd_in_place& pair) { return pair.is_required != 0; });
}

class Folding {
 public:
  Folding(Graph& graph, const GraphNode& node, Host& host)
      : graph_(graph), node_(node), host_(host) {
    Operator& op = net_.operators.emplace_back(*node.op);
    op.device.reset();
    op.engine.clear();
    op.name.clear();
    // After a rewrite, two versions of one blob may meet in a node, so names will not do.
    for (size_t i = 0; i < node.inputs.size(); ++i)
      if (!graph.values[node.inputs[i]].is_absent())
        add_input(i, op.inputs[i] = concat("input ", i));
    for (size_t o = 0; o < node.outputs.size(); ++o) op.outputs[o] = concat("output ", o);
    for (const opd_in_place& pair : node.definition->in_place) {
      if (pair.is_required != 0 && pair.input < std::ssize(op.inputs) &&
          pair.output < std::ssize(op.outputs)) {
        op.outputs[pair.output] = op.inputs[pair.input];
      }
    }
  }

  void make_constants() {
    const auto compute = [&] { return graph_.evaluate(host_, workspace_, net_); };
    if (!is_shareable_) origin_ = nullptr;
    const std::shared_ptr<std::deque<Blob>> results =
        origin_ == nullptr
            ? compute()
            : origin_->folded(key_ + serialize_net(net_, NetFormat::binary), compute);
    for (size_t o = 0; o < node_.outputs.size(); ++o) {
      GraphValue& output = graph_.values[node_.outputs[o]];
      output.source = &(*results)[o];
      output.origin = origin_;
      output.is_constant = output.is_read_only = true;
    }
    graph_.own_blobs.push_back(results);
  }

  void note_contents() {
    const std::shared_ptr<std::deque<Blob>> results = graph_.evaluate(host_, workspace_, net_);
    for (size_t o = 0; o < node_.outputs.size(); ++o) {
      const Tensor result = (*results)[o].value().tensor();
      graph_.values[node_.outputs[o]].inferred_contents.assign(result.bytes(),
                                                               result.bytes() + result.byte_size());
    }
  }

 private:
  void add_input(size_t index, const std::string& name) {
    ValueId id = node_.inputs[index];

    const GraphValue& given = graph_.values[id];
    key_ += concat(given.type, ";");
    if (!node_.reads_elements(index)) return workspace_.lend(name, given.type, nullptr);
    if (given.is_constant) id = graph_.constant_in(id, host_.allocator());
    const opd_value view = graph_.values[id].abi();
    workspace_.lend(name, given.type, view.data);
    if (given.type.byte_size() <= kMostSpelledOut) {
      key_.append(static_cast<const char*>(view.data), static_cast<size_t>(given.type.byte_size()));
    } else if (given.origin == nullptr) {
      is_shareable_ = false;
    } else {
      key_ += concat(given.source->stamp(), ";");
    }
    if (origin_ == nullptr) origin_ = given.origin;
  }

  Graph& graph_;
  const GraphNode& node_;
  Host& host_;
  Net net_;
  Workspace workspace_;
  std::string key_;
  Blob* origin_ = nullptr;
  bool is_shareable_ = true;
};

}  // namespace

void Folder::append(GraphNode node) {
  writers_.resize(graph_.values.size(), kNone);
  for (const ValueId id : node.outputs) writers_[id] = graph_.nodes.size();
  graph_.nodes.push_back(std::move(node));
}

bool Folder::reveal(ValueId id, bool binds_scalars, int depth) {
  constexpr int kLongestChain = 200;
  GraphValue& value = graph_.values[id];
  if (value.is_constant || value.is_from_sizes) return true;
  if (!value.type.has_fixed_size() || value.type.byte_size() > kMostComputedBytes ||
      depth > kLongestChain || !hidden_.emplace(id, binds_scalars).second) {
    return false;
  }
  if (value.is_external) {
    const Tensor fed = value.source->value().tensor();
    if (!binds_scalars || fed.count() != 1 || fed.bytes() == nullptr || graph_.options.nesting > 0)
      return false;
    value.inferred_contents.assign(fed.bytes(), fed.bytes() + fed.byte_size());
    return value.is_from_sizes = true;
  }
  if (id >= writers_.size() || writers_[id] == kNone) return false;
  GraphNode& node = graph_.nodes[writers_[id]];
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const bool is_known =
        reveal(node.inputs[i], binds_scalars && node.reads_elements(i), depth + 1);
    if (!is_known && node.reads_elements(i)) return false;
  }
  describe_results(graph_, node, inference_,
                   std::vector<opd_storage>(node.outputs.size(), OPD_DENSE));
  if (fold(node)) node.op = nullptr;
  return value.has_contents();
}

bool Folder::fold(GraphNode& node) {
  if (graph_.evaluate == nullptr || !is_foldable(graph_, node)) return false;
  // The shape of a result of shape arithmetic is the same at all sizes.
  bool is_constant = true;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const GraphValue& input = graph_.values[node.inputs[i]];
    is_constant =
        is_constant && (input.is_constant || (input.is_from_sizes && !node.reads_elements(i)));
  }
  if (!is_constant && !is_shape_arithmetic(graph_, node)) return false;
  try {
    if (is_constant) {
      Folding(graph_, node, host_).make_constants();
      for (const ValueId id : node.inputs)
        graph_.values[id].is_assumed = !graph_.values[id].is_constant;
      return true;
    }
    if (node.needs_kernel()) Folding(graph_, node, host_).note_contents();
  } catch (const Error&) {
    return false;  // the node stays, and if it is at fault, it says so when it is planned or run
  }
  const auto is_known = [&](ValueId id) {
    return std::ssize(graph_.values[id].inferred_contents) == graph_.values[id].type.byte_size();
  };
  if (!std::ranges::all_of(node.outputs, is_known)) return false;
  node.is_shape_arithmetic = true;
  node.place_on(node.asked_device = nullptr);
  for (const ValueId id : node.outputs) graph_.values[id].is_from_sizes = true;
  return false;
}

}  // namespace opdock::host
