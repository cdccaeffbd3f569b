// The numbers are those of the fields in onnx.proto.
#include "graph.hpp"

#include <deque>
#include <protozero/pbf_writer.hpp>

namespace opdock::onnx_writer {
namespace {

using protozero::pbf_writer;

constexpr int kRawData = 9;
constexpr int kInitializer = 5;
constexpr int kGraph = 7;

void add_attribute(pbf_writer& node, const Attribute& attribute) {
  pbf_writer message(node, 5);
  message.add_string(1, attribute.name);
  const auto& value = attribute.value;
  if (const auto* number = std::get_if<int64_t>(&value)) message.add_int64(3, *number);
  if (const auto* number = std::get_if<float>(&value)) message.add_float(2, *number);
  if (const auto* text = std::get_if<std::string>(&value)) message.add_bytes(4, *text);
  if (const auto* list = std::get_if<Integers>(&value))
    message.add_packed_int64(8, list->begin(), list->end());
  if (const auto* list = std::get_if<std::vector<float>>(&value))
    message.add_packed_float(7, list->begin(), list->end());
  if (const auto* list = std::get_if<NameList>(&value)) {
    for (const std::string& text : *list) message.add_bytes(9, text);
  }
  if (const auto* tensor = std::get_if<EncodedTensor>(&value))
    message.add_message(5, tensor->bytes);
  if (const auto* graph = std::get_if<EncodedGraph>(&value)) message.add_message(6, graph->bytes);
  constexpr int32_t kTypes[] = {2, 1, 3, 7, 6, 8, 4, 5};  // in the variant's order
  message.add_enum(20, kTypes[value.index()]);
}

void add_pair(pbf_writer& parent, int field, const std::string& key, const std::string& value) {
  pbf_writer entry(parent, field);
  entry.add_string(1, key);
  entry.add_string(2, value);
}

// What comes before so many bytes of a field.
std::string field_start(int field, size_t size) {
  std::string start;
  protozero::add_varint_to_buffer(&start, static_cast<uint64_t>(field) << 3U | 2U);
  protozero::add_varint_to_buffer(&start, size);
  return start;
}

std::string_view elements_of(const Tensor& tensor) {
  if (tensor.holds_strings()) return {};
  return {reinterpret_cast<const char*>(tensor.bytes()), static_cast<size_t>(tensor.byte_size())};
}

std::string encode_model_head(const WriteContext& c, const Model& model) {
  std::string bytes;
  pbf_writer message(bytes);
  message.add_int64(1, model.opset > 22 ? 11 : 10);
  message.add_string(2, "opdock");
  message.add_string(3, OPDOCK_VERSION);
  std::map<std::string, int64_t> versions = model.domains;
  versions[""] = model.opset;
  for (const auto& [domain, version] : versions) {
    pbf_writer opset(message, 8);
    opset.add_string(1, domain);
    opset.add_int64(2, version);
  }
  for (size_t i = 0; i < c.metadata().size(); i += 2)
    add_pair(message, 14, c.metadata()[i], c.metadata()[i + 1]);
  return bytes;
}

}  // namespace

int32_t element_type_of(DType dtype) {
  using enum DType;
  constexpr DType kNumbered[] = {float32, uint8,   int8,    uint16,  int16,  int32, int64,
                                 none,    boolean, float16, float64, uint32, uint64};
  constexpr int32_t kBFloat16 = 16;
  return dtype == bfloat16
             ? kBFloat16
             : static_cast<int32_t>(std::ranges::find(kNumbered, dtype) - std::begin(kNumbered)) +
                   1;
}

std::string encode_tensor_head(const Name& name, const Tensor& tensor) {
  std::string bytes;
  pbf_writer message(bytes);
  for (const int64_t dim : tensor.shape()) message.add_int64(1, dim);
  message.add_int32(2, element_type_of(tensor.dtype()));
  for (int64_t i = 0; tensor.holds_strings() && i < tensor.count(); ++i)
    message.add_bytes(6, std::string(tensor.text(i)));
  message.add_string(8, name);
  return bytes;
}

std::string encode_tensor(const Name& name, const Tensor& tensor) {
  const std::string_view elements = elements_of(tensor);
  return concat(encode_tensor_head(name, tensor),
                elements.empty() ? "" : field_start(kRawData, elements.size()), elements);
}

std::string encode_port(const Name& name, const opd_value* type, const char* const* symbols) {
  std::string bytes;
  pbf_writer(bytes).add_string(1, name);
  if (type == nullptr) return bytes;
  std::string dims;
  for (int axis = 0; axis < type->rank; ++axis) {
    std::string dim;
    if (type->shape[axis] != kUnknown) {
      pbf_writer(dim).add_int64(1, type->shape[axis]);
    } else if (symbols != nullptr && symbols[axis] != nullptr) {
      pbf_writer(dim).add_string(2, symbols[axis]);
    }
    dims += field_start(1, dim.size()) + dim;
  }
  // An empty shape is that of a scalar, so it must be there.
  std::string tensor;
  pbf_writer(tensor).add_int32(1, element_type_of(static_cast<DType>(type->dtype)));
  tensor += field_start(2, dims.size()) + dims;
  tensor.insert(0, field_start(1, tensor.size()));
  return bytes + field_start(2, tensor.size()) + tensor;
}

std::string encode_graph(std::string_view name, const std::vector<GraphNode>& nodes,
                         const std::vector<std::string>& inputs,
                         const std::vector<std::string>& outputs) {
  std::string bytes;
  pbf_writer graph(bytes);
  for (const GraphNode& node : nodes) {
    pbf_writer message(graph, 1);
    for (const Name& input : node.inputs) message.add_string(1, input);
    for (const Name& output : node.outputs) message.add_string(2, output);
    message.add_string(4, node.type);
    for (const Attribute& attribute : node.attributes) add_attribute(message, attribute);
    if (!node.domain.empty()) message.add_string(7, node.domain);
  }
  graph.add_string(2, std::string(name.empty() ? "model" : name));
  for (const std::string& port : inputs) graph.add_message(11, port);
  for (const std::string& port : outputs) graph.add_message(12, port);
  return bytes;
}

void write_files(const WriteContext& c, const Model& model, const std::string& graph) {
  constexpr size_t kLargestFile = (size_t{1} << 31U) - (size_t{1} << 20U);
  constexpr size_t kLeastOutside = 1024;
  constexpr size_t kAlignment = 4096;
  constexpr const char* kSuffix = ".data";
  static constexpr char kPadding[kAlignment] = {};
  size_t total = graph.size();
  for (const auto& [name, tensor] : model.weights)
    total += name.size() + 64 + elements_of(tensor).size();

  std::deque<std::string> kept;
  std::vector<std::string_view> parts{graph};
  std::vector<std::string_view> outside;
  size_t offset = 0;
  for (const auto& [name, tensor] : model.weights) {
    std::string_view elements = elements_of(tensor);
    std::string head = encode_tensor_head(name, tensor);
    if (total > kLargestFile && elements.size() >= kLeastOutside) {
      pbf_writer message(head);
      add_pair(message, 13, "location", concat(c.file_name(), kSuffix));
      add_pair(message, 13, "offset", concat(offset));
      add_pair(message, 13, "length", concat(elements.size()));
      message.add_enum(14, 1);
      const size_t padding = -elements.size() % kAlignment;
      offset += elements.size() + padding;
      outside.insert(outside.end(), {std::exchange(elements, {}), {kPadding, padding}});
    }
    if (!elements.empty()) head += field_start(kRawData, elements.size());
    parts.emplace_back(
        kept.emplace_back(field_start(kInitializer, head.size() + elements.size()) + head));
    parts.push_back(elements);
  }
  size_t size = 0;
  for (const std::string_view part : parts) size += part.size();
  require(size <= kLargestFile, "it would exceed 2 GiB even without its large weights");
  parts.insert(parts.begin(),
               kept.emplace_back(encode_model_head(c, model) + field_start(kGraph, size)));
  if (!outside.empty()) c.write_file(kSuffix, outside);
  c.write_file("", parts);
}

}  // namespace opdock::onnx_writer
