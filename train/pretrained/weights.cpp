// Which of a file's constants are weights. No format says so, but their use and their values do.
#include <cmath>
#include <cstring>
#include <unordered_map>

#include "host/passes/passes.hpp"
#include "train/pretrained/model_file.hpp"

namespace opdock::train {
namespace {

using host::Operator;

bool is_among(const Operator& op, std::initializer_list<std::string_view> types) {
  return std::ranges::count(types, op.type) > 0;
}

double element(const Tensor& tensor, int64_t position) {
  double number = 0;
  visit_among<float, double, Half, BFloat16>(
      tensor.dtype(), [&]<class T>(T) { number = convert<double>(tensor.data<T>()[position]); });
  return number;
}

// Masks hide with huge numbers, or are matrices of zeros and ones.
bool looks_like_mask(const Tensor& tensor) {
  constexpr double kHiding = 1e4;
  int64_t ones = 0;
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const double number = element(tensor, i);
    if (!(std::abs(number) < kHiding)) return true;
    if (number != 0 && number != 1) return false;
    ones += number == 1 ? 1 : 0;
  }
  return tensor.rank() >= 2 && ones > 0 && ones < tensor.count();
}

// Rotary and sinusoidal embeddings start each row with the sine or the cosine of its position.
bool looks_like_angles(const Tensor& tensor) {
  constexpr int64_t kRowsTried = 4;
  if (tensor.rank() < 2 || tensor.dim(-2) < kRowsTried) return false;
  const auto follows = [&](double (*wave)(double)) {
    for (int64_t row = 0; row < kRowsTried; ++row) {
      if (std::abs(element(tensor, row * tensor.dim(-1)) - wave(static_cast<double>(row))) > 0.005)
        return false;
    }
    return true;
  };
  return follows([](double x) { return std::sin(x); }) ||
         follows([](double x) { return std::cos(x); });
}

// It holds one value throughout.
bool is_uniform(const Tensor& tensor) {
  const int64_t size = size_of(tensor.dtype());
  return std::memcmp(tensor.bytes(), tensor.bytes() + size, tensor.byte_size() - size) == 0;
}

// What is known of a blob.
struct Facts {
  bool is_data = false;     // it depends on the elements of the model's inputs
  bool is_real = false;     // on those of floats, or on a weight
  bool is_learned = false;  // on a weight
  bool follows_sizes = false;
  bool is_integer_sum = false;  // still to be multiplied by its quantizer's scales
  bool is_one_column = false;   // of a product, so that one number is its bias
  // Of a blob that is no data: the constants that it comes from.
  std::vector<std::string> origins;
};

class WeightSearch {
 public:
  WeightSearch(const ModelFile& source, const host::Registry& registry)
      : source_(source),
        graph_(host::validate(source.shared_net(), registry)),
        facts_(graph_.values.size()),
        is_angle_(graph_.values.size()) {
    for (host::ValueId id = 0; id < facts_.size(); ++id) {
      if (graph_.values[id].is_external) facts_[id] = facts_of(graph_.values[id].name);
    }
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      const bool makes_angles = is_among(*node->op, {"Sin@2", "Cos@2"}) ||
                                (!node->outputs.empty() && is_angle_[node->outputs[0]]);
      for (size_t i = 0; i < node->inputs.size(); ++i) {
        if (makes_angles && node->reads_elements(i)) is_angle_[node->inputs[i]] = true;
      }
    }
    for (const host::GraphNode& node : graph_.nodes) visit(node);
  }

  std::vector<Weight> take() { return std::move(found_); }

 private:
  Facts facts_of(const std::string& name) const {
    const host::Blob* blob = source_.constant(name);
    if (blob == nullptr) {
      const auto port = std::ranges::find(source_.model().inputs(), name, &host::Port::name);
      const DType dtype =
          port != source_.model().inputs().end() && port->type ? port->type->dtype : DType::none;
      return {.is_data = true, .is_real = dtype == DType::none || is_floating(dtype)};
    }
    const host::ValueType& type = blob->value().type();
    if (!type.is_dense() || !is_floating(type.dtype) || type.shape.rank() == 0 ||
        type.shape.count() == 0 || looks_like_mask(blob->value().tensor()) ||
        looks_like_angles(blob->value().tensor()))
      return {};
    return {.origins = {name}};
  }

  // Whether that input can hold weights, where the operator also reads data.
  bool takes_weights(const host::GraphNode& node, size_t input, const Facts& data,
                     const std::string& origin) const {
    const Operator& op = *node.op;
    const Tensor values = source_.constant(origin)->value().tensor();
    // Exporters fill the slots that a layer does not use with ones or zeros.
    const bool has_spare_slots =
        is_among(op, {"InstanceNorm@2", "LayerNorm@2", "RMSNorm@2", "BatchNorm@2"}) ||
        (input > 3 && is_among(op, {"LSTM@2", "GRU@2", "RNN@2"}));
    if (has_spare_slots && is_made_up(origin) && is_uniform(values)) return false;
    if (is_angle_[node.outputs.at(0)] && !data.is_real) return false;
    // Raw inputs are shifted by a mean for each channel, or get an embedding for each position.
    if (op.type == "Add" && data.is_real && !data.is_learned && !is_made_up(origin) &&
        values.rank() <= 3 &&
        std::ranges::count_if(values.shape(), [](int64_t size) { return size > 1; }) == 2)
      return true;
    if (is_among(op, {"Add", "Sum", "Concat", "Mul"}))
      return data.is_learned && !data.is_integer_sum;
    if (is_among(op, {"BatchNorm@2", "SpatialBN", "Attention@2"})) return input < 3;
    if (op.type == "MatMulNBits@2") return input == 4;
    return !is_among(
        op, {"Sub", "Div", "Pow", "Pow@2", "Clip@2", "Maximum@2", "Minimum@2", "Where@2", "Pad@2",
             "Resize@2", "ResizeNearest", "RotaryEmbedding@2", "GridSample@2"});
  }

  static bool carries(const host::GraphNode& node, size_t input) {
    return node.reads_elements(input) && node.definition->abi.gradient != OPD_GRADIENT_NONE &&
           !(input > 0 && is_among(*node.op, {"QuantizeLinear@2", "DequantizeLinear@2"}));
  }

  void visit(const host::GraphNode& node) {
    const Operator& op = *node.op;
    Facts result;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Facts& input = facts_[node.inputs[i]];
      result.follows_sizes |= input.follows_sizes || (input.is_data && !node.reads_elements(i));
      if (!node.reads_elements(i)) continue;
      result.is_data |= input.is_data;
      result.is_real |= input.is_real;
      result.is_learned |= input.is_learned;
      result.is_integer_sum |= input.is_integer_sum && only_converts(op);
      result.is_one_column |= input.is_one_column;
    }
    // Position embeddings are looked up by sizes alone.
    const bool is_lookup = op.type == "Gather" && facts_[node.inputs[1]].follows_sizes;
    const Facts data = result;
    result.is_one_column &= only_converts(op);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!carries(node, i)) continue;
      for (const std::string& origin : facts_[node.inputs[i]].origins) {
        if (!data.is_data && !is_lookup) {
          if (!is_among(op, {"Sin@2", "Cos@2"})) result.origins.push_back(origin);
        } else if (takes_weights(node, i, data, origin) && accept(origin, node, data)) {
          result.is_real = result.is_learned = true;
          result.is_one_column |=
              op.type == "MatMul@2" && std::ranges::count(found_.back().shape, 1) > 0;
        }
      }
    }
    result.is_integer_sum |= is_among(op, {"MatMulInteger@2", "ConvInteger@2"});
    result.is_learned |= result.is_data && (result.is_integer_sum ||
                                            is_among(op, {"MatMulNBits@2", "MatMul@2", "Conv@2"}));
    for (size_t o = 0; o < node.outputs.size(); ++o) {
      Facts& facts = facts_[node.outputs[o]] = result;
      if (o > 0 && op.type == "DynamicQuantizeLinear@2") facts.is_learned = false;
    }
  }

  // One number is a scale or an epsilon, unless the operator has a slot for a weight there.
  bool accept(const std::string& blob, const host::GraphNode& node, const Facts& data) {
    const Shape& shape = source_.constant(blob)->value().shape();
    const bool is_open = is_among(*node.op, {"Add", "Sum", "Concat", "Mul", "If@2", "Loop@2"});
    if (shape.count() == 1 && is_open && !(node.op->type == "Add" && data.is_one_column))
      return false;
    if (!seen_.insert(blob).second) return true;
    std::string name = readable_name(source_, blob, node.position);
    if (name != blob && (source_.constant(name) != nullptr || !seen_.insert(name).second))
      name = blob;
    found_.push_back({blob, name, shape});
    return true;
  }

  const ModelFile& source_;
  host::Graph graph_;
  std::vector<Facts> facts_;
  std::vector<bool> is_angle_;  // it leads to a sine or a cosine
  std::set<std::string> seen_;
  std::vector<Weight> found_;
};

bool is_copy(const Tensor& table, const Tensor& other, bool is_transposed) {
  const int64_t rows = table.dim(0);
  const int64_t columns = table.dim(1);
  if (other.dtype() != table.dtype() ||
      other.shape() != (is_transposed ? Shape{columns, rows} : table.shape()))
    return false;
  const int64_t size = size_of(table.dtype());
  constexpr int64_t kStrip = 64;
  for (int64_t first = 0; first < rows; first += kStrip) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = first; row < std::min(first + kStrip, rows); ++row) {
        const int64_t at = row * columns + column;
        if (std::memcmp(table.bytes() + at * size,
                        other.bytes() + (is_transposed ? column * rows + row : at) * size,
                        size) != 0)
          return false;
      }
    }
  }
  return !is_uniform(table);  // or else they have only been initialised alike
}

void join_copies_of(const ModelFile& source, Weight& weight, bool is_transposed,
                    std::vector<Weight>& weights) {
  if (weight.blob.empty() || weight.shape.rank() != 2) return;
  const Tensor rows = source.constant(weight.blob)->value().tensor();
  for (Weight& other : weights) {
    if (&other != &weight && !other.blob.empty() && other.copies.empty() &&
        is_copy(rows, source.constant(other.blob)->value().tensor(), is_transposed))
      weight.copies.push_back({std::exchange(other.blob, ""), other.name, is_transposed});
  }
}

// Equal matrices may be layers that have been cloned, unless one is a table.
void join_copies(const ModelFile& source, std::vector<Weight>& weights) {
  for (const Operator& op : source.net().operators) {
    const auto table = op.type == "Gather" ? std::ranges::find(weights, op.inputs[0], &Weight::blob)
                                           : weights.end();
    if (table == weights.end()) continue;
    for (const bool is_transposed : {true, false})
      join_copies_of(source, *table, is_transposed, weights);
  }
  for (const bool has_own_name : {true, false}) {
    for (Weight& weight : weights) {
      if (is_made_up(weight.blob) != has_own_name) join_copies_of(source, weight, true, weights);
    }
  }
  std::erase_if(weights, [](const Weight& weight) { return weight.blob.empty(); });
}

}  // namespace

std::vector<Weight> find_weights(const ModelFile& source, const host::Registry& registry) {
  std::vector<Weight> weights = WeightSearch(source, registry).take();
  join_copies(source, weights);
  return weights;
}

}  // namespace opdock::train
