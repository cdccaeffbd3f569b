#include "host/model/typed_model.hpp"

#include "host/model/exporter.hpp"
#include "host/run/session.hpp"

namespace opdock::host {
namespace {

// Without a signature the type is that of a sample, whose first axis is the batch unless its
// dimensions have names.
Port with_open_dims(Port port, bool has_signature) {
  require(port.type && !port.type->has_open_rank, "the files do not tell the shape of the input '",
          port.name, "', so give a sample of it");
  ValueType& type = *port.type;
  if (type.kind == OPD_TENSOR && type.dtype == DType::none) type.dtype = DType::float32;
  const bool has_names = !port.dim_names.empty();
  port.dim_names.resize(static_cast<size_t>(type.shape.rank()));
  if (!has_signature && !has_names && type.shape.rank() > 0) port.dim_names[0] = "batch";
  for (int axis = 0; axis < type.shape.rank(); ++axis) {
    if (!port.dim_names[axis].empty()) type.shape[axis] = kUnknown;
  }
  return port;
}

}  // namespace

TypedModel::TypedModel(Host& host, const ModelView& model,
                       FunctionRef<bool(const GraphNode&)> is_wanted)
    : host_(host), model_(model) {
  for (const auto& [name, value] : model.weights) {
    Value& own = weights_.create(name).edit();
    if (value->type().is_dense() && value->device() == nullptr) {
      own.describe(value->type());
      own.borrow(value->location());
    } else if (value->type().kind == OPD_TENSOR) {
      own = dense_on_cpu(host.allocator(), *value);
    } else {
      own.assign(host.allocator(), *value);
    }
  }
  weights_.freeze_all();
  for (const Port& port : model.inputs) {
    if (weights_.find(port.name) == nullptr)
      inputs_.push_back(with_open_dims(port, model.has_signature));
  }
  // Small sizes suit most models, and large ones those that shrink their images many times.
  std::unique_ptr<Sample> other;
  std::string fault;
  for (const int64_t size : {2, 3, 1, 64, 96, 256, 512}) {
    try {
      (sample_ == nullptr ? sample_ : other) = infer_at(size);
    } catch (const Error& error) {
      if (fault.empty()) fault = error.what();
    }
    if (other != nullptr) break;
  }
  if (sample_ == nullptr && !model.has_signature) {
    // Its first axis is no batch, so it serves the sample's sizes.
    for (Port& port : inputs_) {
      port.type->shape = std::ranges::find(model.inputs, port.name, &Port::name)->type->shape;
      port.dim_names.clear();
    }
    sample_ = infer_at(1);
  }
  require(sample_ != nullptr, "its types cannot be inferred: ", fault);
  for (const GraphNode& node : graph().nodes) {
    if (node.definition->abi.expand == nullptr || is_wanted(node)) continue;
    for (const KernelEntry* kernel : host.registry().kernels_for(*node.definition)) {
      if (std::ranges::count(disabled_, kernel) == 0) disabled_.push_back(kernel);
    }
  }
  if (!disabled_.empty()) sample_ = infer_at(sample_->size);
  for (const Port& port : model.outputs) outputs_.push_back(describe_output(port, other.get()));
}

std::unique_ptr<TypedModel::Sample> TypedModel::infer_at(int64_t size) {
  auto sample = std::make_unique<Sample>();
  sample->size = size;
  for (const std::string& name : weights_.names()) sample->blobs.link(name, weights_.at(name));
  for (const Port& port : inputs_) {
    ValueType type = *port.type;
    // A decoder's cache adds to the new positions, so only an empty one fits any other size.
    bool is_cache = false;
    for (int axis = 0; axis < type.shape.rank(); ++axis) {
      if (type.shape[axis] != kUnknown) continue;
      type.shape[axis] = is_cache ? 0 : size;
      is_cache = port.name.starts_with("past");
    }
    sample->blobs.create(port.name).edit().describe(type);
  }
  sample->graph = open_graph({std::shared_ptr<const Net>(), &model_.net}, host_, sample->blobs,
                             {.fetches = model_.net.outputs,
                              .device = "cpu",
                              .rewrite = false,
                              .disabled_kernels = disabled_},
                             evaluate_operator);
  infer(sample->graph, host_, {.serves_all_inputs = true, .expanded = &sample->expanded});
  return sample;
}

// A dimension is a number only where the file says so, or where two samples agree on it and only
// the batch or a length that has a name can vary.
Port TypedModel::describe_output(const Port& declared, const Sample* other) const {
  const auto type_in = [&](const Sample& sample) -> const ValueType& {
    return sample.graph.values[sample.graph.final_values.at(declared.name)].type;
  };
  if (model_.has_signature && declared.type && !declared.type->has_open_rank &&
      declared.type->dtype != DType::none)
    return declared;
  Port port{declared.name, type_in(*sample_)};
  if (port.type->has_open_rank) return port;
  Shape& shape = port.type->shape;
  port.dim_names.resize(static_cast<size_t>(shape.rank()));
  const bool has_free_sizes = std::ranges::any_of(inputs_, [&](const Port& input) {
    return std::ranges::count(input.type->shape, kUnknown) > 2;
  });
  const bool can_compare = other != nullptr && type_in(*other).shape.rank() == shape.rank();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t second = can_compare ? type_in(*other).shape[axis] : kUnknown;
    if (shape[axis] == second && !has_free_sizes) continue;
    const bool follows_sizes = can_compare && shape[axis] == sample_->size && second == other->size;
    shape[axis] = kUnknown;
    // Where the inputs have several symbols, only the batch is told from the others.
    for (const Port& input : inputs_) {
      for (const std::string& symbol : input.dim_names) {
        if (follows_sizes && symbol.starts_with("batch") &&
            std::ranges::count(type_in(*sample_).shape, sample_->size) == 1)
          port.dim_names[axis] = symbol;
      }
    }
  }
  return port;
}

}  // namespace opdock::host
