#include "host/passes/shape_inference.hpp"

#include "host/files/file.hpp"

namespace opdock::host {
namespace {

// Kernels multiply any of a tensor's dimensions, even if another one is 0.
void check_dimensions(const Shape& shape) {
  int64_t product = sizeof(double);
  for (const int64_t dim : shape) {
    require(dim >= kUnknown, "the inferred shape ", shape, " has a negative dimension");
    require(!__builtin_mul_overflow(product, std::max<int64_t>(dim, 1), &product), "the shape ",
            shape, " is too large for 64-bit offsets");
  }
}

}  // namespace

std::span<const ShapeInference::Output> ShapeInference::run(const GraphNode& node,
                                                            const opd_value* const* inputs) {
  require(node.definition->abi.infer != nullptr, "it neither expands nor has inference");
  room_.resize(std::max(room_.size(), node.outputs.size()));
  outputs_ = std::span(room_).first(node.outputs.size());
  for (Output& result : outputs_) {
    result.type.kind = OPD_ABSENT;
    result.has_contents = false;
  }
  auto call = context<opd_infer_context>();
  call.node = node.view->abi();
  call.inputs = inputs;
  call.set_output = kThunk<&ShapeInference::set_output>;
  call.contents = kThunk<&ShapeInference::contents>;
  call.find_interface = kThunk<&ShapeInference::find_interface>;
  node_ = &node;
  inputs_ = inputs;
  queries_.clear();
  files_.clear();
  finish(node.definition->abi.infer(node.definition->abi.user, &call));

  for (size_t i = 0; i < outputs_.size(); ++i) {
    const ValueType& type = outputs_[i].type;
    require(type.kind != OPD_ABSENT, "its inference does not describe the output '",
            node.op->outputs[i], "'");
    if (!node.output_slot(i).is(OPD_SLOT_VIEW)) continue;
    require(type.kind == inputs[0]->kind && type.dtype == Tensor(inputs[0]).dtype() &&
                agree(type.shape.count(), inputs[0]->count),
            "the view ", type, " does not hold the elements of '", node.op->inputs[0], "'");
  }
  return outputs_;
}

bool describe_results(Graph& graph, const GraphNode& node, ShapeInference& inference,
                      std::span<const opd_storage> storages) {
  const ValueViews inputs(graph, node.inputs);
  const std::span<const ShapeInference::Output> results = inference.run(node, inputs.abi());
  bool has_changed = false;
  for (size_t i = 0; i < results.size(); ++i) {
    GraphValue& output = graph.values[node.outputs[i]];
    ValueType type = results[i].type;
    type.storage = static_cast<Storage>(storages[i]);
    has_changed = has_changed || type != output.type || output.has_contents();
    output.type = type;
    output.inferred_contents.clear();
    output.is_from_sizes = false;
    if (results[i].has_contents) output.inferred_contents = results[i].contents;
    if (node.output_slot(i).is(OPD_SLOT_VIEW))
      output.inferred_contents = graph.values[node.inputs[0]].inferred_contents;
  }
  return has_changed;
}

void ShapeInference::reserve(const GraphNode& node) {
  room_.resize(std::max(room_.size(), node.outputs.size()));
  for (size_t o = 0; o < node.outputs.size(); ++o)
    room_[o].contents.reserve(graph_.values[node.outputs[o]].inferred_contents.size());
}

ShapeInference::Output& ShapeInference::output(int32_t index) {
  require(index >= 0 && index < std::ssize(outputs_), "its inference describes output ", index,
          ", which the node does not have");
  return outputs_[static_cast<size_t>(index)];
}

void ShapeInference::set_output(int32_t index, const opd_value* description) {
  const opd_value given = read_struct(description, "an output's description");
  const bool is_open = given.rank == OPD_UNKNOWN_RANK;
  ValueType type{.kind = given.kind,
                 .shape = is_open ? Shape{kUnknown} : Shape(items(given.shape, given.rank)),
                 .has_open_rank = is_open};
  check_dimensions(type.shape);
  if (given.kind == OPD_OBJECT) {
    require(given.type_name != nullptr, "an object's type is missing");
    type.type_name = host_.registry().type(given.type_name).name.c_str();
    type.dtype = static_cast<DType>(given.dtype);
  } else if (given.kind == OPD_TENSOR) {
    type.dtype = static_cast<DType>(given.dtype);
    require(dtype_named(name_of(type.dtype)).has_value(), "output ", index,
            " should be a tensor, but has no valid dtype");
  } else {
    require(given.kind == OPD_STRINGS, "output ", index, " has the unknown kind ", given.kind);
  }
  output(index).type = type;
}

const void* ShapeInference::find_interface(const char* name, int32_t version) {
  static constexpr opd_files kFiles{sizeof kFiles, kThunk<&ShapeInference::read_file>};
  static constexpr opd_nested_nets kNestedNets{.struct_size = sizeof kNestedNets,
                                               .list_blobs = kThunk<&ShapeInference::list_blobs>,
                                               .infer = kThunk<&ShapeInference::infer_nested>};
  if (name == nullptr || version != 1) return nullptr;
  const std::string_view wanted = name;
  if (wanted == OPD_FILES && host_.allows_files()) return &kFiles;
  return wanted == OPD_NESTED_NETS ? &kNestedNets : nullptr;
}

void ShapeInference::list_blobs(const opd_net* net, const opd_net_binding** blobs) {
  *blobs = queries_.list_blobs(host_.registry(), net);
}

void ShapeInference::infer_nested(const opd_net* net, const opd_net_binding* binding,
                                  const opd_value* const* feeds, const opd_value** fetches) {
  queries_.infer(host_, graph_, *node_, inputs_, net, binding, feeds, fetches);
}

void ShapeInference::read_file(const char* path, const void** bytes, uint64_t* size) {
  const std::string& contents = files_.emplace_back(
      host::read_file(required_text(path, "a file's path"), host_.allocator().limit()));
  *bytes = contents.data();
  *size = contents.size();
}

void ShapeInference::contents(int32_t index, void** elements) {
  Output& result = output(index);
  require(result.type.has_fixed_size(), "output ", index, " gets contents before it has a size");
  result.contents.resize(static_cast<size_t>(result.type.byte_size()));
  *elements = result.contents.data();
  result.has_contents = true;
}

}  // namespace opdock::host
