#include "host/bind/sizes.hpp"

#include <algorithm>

#include "opdock/random.hpp"

namespace opdock::host {
namespace {

// Nodes that were alike at the first sizes may be of a few kinds at others.
constexpr int kMostTwinsTried = 4;

bool have_same_sizes(const GraphValue& a, const GraphValue& b) {
  return a.type.shape == b.type.shape && a.inferred_contents == b.inferred_contents;
}

// Whether the two differ in known dimensions alone.
bool is_resized(const ValueType& old, const ValueType& type) {
  return old.kind == type.kind && old.dtype == type.dtype && old.type_name == type.type_name &&
         old.has_open_rank == type.has_open_rank &&
         std::ranges::equal(old.shape, type.shape, [](int64_t a, int64_t b) {
           return (a == kUnknown) == (b == kUnknown);
         });
}

bool have_same_elements(const GraphValue& a, const GraphValue& b) {
  if (a.source == b.source) return true;
  const Tensor x = a.source->value().tensor();
  const Tensor y = b.source->value().tensor();
  return x.bytes() != nullptr && y.bytes() != nullptr &&
         std::equal(x.bytes(), x.bytes() + x.byte_size(), y.bytes());
}

// Its results may depend on the names of its blobs.
bool holds_nets(const GraphNode& node) {
  return std::ranges::any_of(node.definition->attributes, [](const AttributeSpec& spec) {
    return spec.type == OPD_ATTRIBUTE_NET || spec.type == OPD_ATTRIBUTE_NETS;
  });
}

uint64_t hash_of(const Graph& graph, const GraphNode& node) {
  uint64_t hash = std::hash<const void*>()(node.definition);
  const auto add = [&](std::span<const int64_t> numbers) {
    for (const int64_t number : numbers) hash = mix_bits(hash + 1) ^ static_cast<uint64_t>(number);
  };
  for (const Attribute& attribute : node.op->attributes) add(attribute.ints);
  for (const std::vector<ValueId>* ids : {&node.inputs, &node.outputs}) {
    for (const ValueId id : *ids) {
      add(graph.values[id].type.shape);
      for (const std::byte byte : graph.values[id].inferred_contents)
        hash = hash * 257 + static_cast<uint64_t>(byte);
    }
  }
  return hash;
}

}  // namespace

SizeBinder::SizeBinder(Host& host, Graph& graph)
    : graph_(graph), inference_(host, graph), has_changed_(graph.values.size()) {
  // Each binding node comes as soon as its inputs are there, and so before any node that reads it.
  std::vector<bool> is_awaited(graph.values.size());
  for (const auto* nodes : {&graph.nodes, &graph.binding_nodes}) {
    for (const GraphNode& node : *nodes) {
      for (const ValueId id : node.outputs) is_awaited[id] = true;
    }
  }
  const auto take = [&](const GraphNode& node, size_t binding_index) {
    add(node, binding_index);
    for (const ValueId id : node.outputs) is_awaited[id] = false;
  };
  size_t next = 0;
  const auto take_binding_nodes = [&] {
    for (; next < graph.binding_nodes.size(); ++next) {
      const GraphNode& node = graph.binding_nodes[next];
      if (std::ranges::any_of(node.inputs, [&](ValueId id) { return is_awaited[id]; })) return;
      take(node, node.is_shape_arithmetic && node.needs_kernel() ? next : kNone);
    }
  };
  take_binding_nodes();
  for (const GraphNode& node : graph.nodes) {
    take(node, kNone);
    take_binding_nodes();
  }
  for (const opd_value& view : views_) view_pointers_.push_back(&view);
  find_twins();
}

void SizeBinder::add(const GraphNode& node, size_t binding_index) {
  const size_t first = arguments_.size();
  for (const ValueId id : node.inputs) {
    if (!graph_.values[id].is_constant) arguments_.push_back({&graph_.values[id], id});
  }
  const auto input_count = static_cast<uint32_t>(arguments_.size() - first);
  if (input_count == 0) return;
  for (const ValueId id : node.outputs) arguments_.push_back({&graph_.values[id], id});
  tasks_.push_back({&node, first, input_count, static_cast<uint32_t>(node.outputs.size()),
                    binding_index, kNone});
  views_.resize(std::max(views_.size(), node.inputs.size()));
  inference_.reserve(node);
}

void SizeBinder::find_twins() {
  constexpr size_t kMostCompared = 8;
  std::unordered_map<uint64_t, std::vector<size_t>> kinds;  // the last task of each
  for (size_t index = 0; index < tasks_.size(); ++index) {
    Task& task = tasks_[index];
    if (holds_nets(*task.node)) continue;
    std::vector<size_t>& last = kinds[hash_of(graph_, *task.node)];
    const auto found =
        std::ranges::find_if(last, [&](size_t other) { return are_twins(tasks_[other], task); });
    if (found != last.end()) {
      task.twin = std::exchange(*found, index);
    } else if (last.size() < kMostCompared) {
      last.push_back(index);
    }
  }
}

bool SizeBinder::are_twins(const Task& a, const Task& b) const {
  const GraphNode& first = *a.node;
  const GraphNode& second = *b.node;
  if (first.definition != second.definition || first.device != second.device ||
      first.op->engine != second.op->engine || first.inputs.size() != second.inputs.size() ||
      first.is_shape_arithmetic != second.is_shape_arithmetic ||
      first.op->attributes != second.op->attributes) {
    return false;
  }
  const auto are_alike = [&](ValueId x, ValueId y) {
    const GraphValue& one = graph_.values[x];
    const GraphValue& other = graph_.values[y];
    return one.type == other.type && one.device == other.device &&
           one.is_constant == other.is_constant && one.inferred_contents == other.inferred_contents;
  };
  for (size_t i = 0; i < first.inputs.size(); ++i) {
    if (!are_alike(first.inputs[i], second.inputs[i])) return false;
    const GraphValue& input = graph_.values[first.inputs[i]];
    const bool is_read = first.is_shape_arithmetic || !is_floating(input.type.dtype) ||
                         first.input_slot(i).is(OPD_SLOT_READ_BY_INFERENCE);
    if (input.is_constant && is_read && !have_same_elements(input, graph_.values[second.inputs[i]]))
      return false;
  }
  return std::ranges::equal(first.outputs, second.outputs, are_alike);
}

std::span<const SizeBinder::Argument> SizeBinder::inputs_of(const Task& task) const {
  return std::span(arguments_).subspan(task.first_argument, task.input_count);
}

std::span<const SizeBinder::Argument> SizeBinder::outputs_of(const Task& task) const {
  return std::span(arguments_).subspan(task.first_argument + task.input_count, task.output_count);
}

void SizeBinder::set_input(ValueId id, const Shape& shape) {
  GraphValue& input = graph_.values[id];
  Shape shown = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (input.type.shape[axis] == kUnknown) shown[axis] = kUnknown;
  }
  set_shape({&input, id}, shown);
}

void SizeBinder::set_scalar(ValueId id, const Tensor& fed) {
  set_contents({&graph_.values[id], id}, {fed.bytes(), static_cast<size_t>(fed.byte_size())});
}

void SizeBinder::propagate(Compute compute) {
  for (const Task& task : tasks_) {
    const bool is_stale = std::ranges::any_of(
        inputs_of(task), [&](const Argument& input) { return has_changed_[input.id] != 0; });
    if (is_stale && !copy_from_twin(task)) infer(task, compute);
  }
  for (const auto& [id, contents] : graph_.decisions) {
    require(graph_.values[id].inferred_contents == contents, "the plan was made for another '",
            graph_.values[id].name, "'");
  }
}

bool SizeBinder::copy_from_twin(const Task& task) {
  size_t index = task.twin;
  for (int tried = 0; index != kNone && tried < kMostTwinsTried; ++tried) {
    const Task& twin = tasks_[index];
    index = twin.twin;
    const auto are_same = [](const Argument& a, const Argument& b) {
      return have_same_sizes(*a.value, *b.value);
    };
    if (!std::ranges::equal(inputs_of(task), inputs_of(twin), are_same)) continue;
    for (size_t o = 0; o < task.output_count; ++o) {
      const GraphValue& result = *outputs_of(twin)[o].value;
      set_shape(outputs_of(task)[o], result.type.shape);
      set_contents(outputs_of(task)[o], result.inferred_contents);
    }
    return true;
  }
  return false;
}

void SizeBinder::infer(const Task& task, Compute compute) {
  const GraphNode& node = *task.node;
  for (size_t i = 0; i < node.inputs.size(); ++i) views_[i] = graph_.values[node.inputs[i]].abi();
  const std::span<const ShapeInference::Output> results =
      inference_.run(node, view_pointers_.data());
  for (size_t o = 0; o < results.size(); ++o) {
    const Argument& output = outputs_of(task)[o];
    const ValueType& old = output.value->type;
    const ShapeInference::Output& result = results[o];
    require(is_resized(old, result.type) &&
                (!node.is_shape_arithmetic || old.shape == result.type.shape),
            "'", output.value->name, "' was planned as ", old, ", and cannot become ", result.type);
    set_shape(output, result.type.shape);
    if (result.has_contents) {
      set_contents(output, result.contents);
    } else if (node.output_slot(o).is(OPD_SLOT_VIEW) && output.value->device == nullptr) {
      set_contents(output, graph_.values[node.inputs[0]].inferred_contents);
    } else if (task.binding_index != kNone) {
      has_changed_[output.id] = 1;
    } else {
      set_contents(output, {});
    }
  }
  if (task.binding_index != kNone) compute(task.binding_index);
}

void SizeBinder::set_shape(const Argument& argument, const Shape& shape) {
  Shape& old = argument.value->type.shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (old[axis] == shape[axis]) continue;
    has_emptiness_changed_ = has_emptiness_changed_ || old[axis] == 0 || shape[axis] == 0;
    has_changed_[argument.id] = 1;
    old[axis] = shape[axis];
  }
}

void SizeBinder::set_contents(const Argument& argument, std::span<const std::byte> contents) {
  std::vector<std::byte>& old = argument.value->inferred_contents;
  if (std::ranges::equal(old, contents)) return;
  require(old.empty() == contents.empty(), "the contents of '", argument.value->name,
          "' follow from some sizes, but not from others");
  old.assign(contents.begin(), contents.end());
  has_changed_[argument.id] = 1;
}

bool SizeBinder::has_changed(const GraphNode& node) const {
  return std::ranges::any_of(node.inputs, [&](ValueId id) { return has_changed_[id] != 0; });
}

void SizeBinder::forget_changes() {
  std::ranges::fill(has_changed_, 0);
  has_emptiness_changed_ = false;
}

}  // namespace opdock::host
