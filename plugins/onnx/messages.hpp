// The messages of onnx.proto, as far as running a model needs them. Text and bytes point into the
// file.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "opdock/reader.hpp"

namespace opdock::onnx {

inline constexpr int kMaxGraphNesting = 16;
// Of nodes, attributes, names and tensors together, so that a small file cannot take much memory.
inline constexpr int64_t kMaxMessages = 10'000'000;

using Text = std::string_view;
using Properties = std::vector<std::pair<Text, Text>>;

struct TensorProto {
  Text name;
  int32_t type = 0;
  std::vector<int64_t> dims;
  std::optional<Text> raw;
  Properties external;
  bool is_external = false;
  // The whole message. Elements in its typed fields are read when they are needed.
  Text message;
};

struct SparseTensorProto {
  TensorProto values;
  TensorProto indices;
  std::vector<int64_t> dims;
};

struct TypeProto {
  enum class Kind { unknown, tensor, sequence, other } kind = Kind::unknown;
  bool is_optional = false;
  int32_t element = 0;  // of the tensor, or of those in the sequence
  std::optional<std::vector<Dimension>> shape;
};

struct ValueInfoProto {
  Text name;
  TypeProto type;
};

struct GraphProto;

struct AttributeProto {
  enum Type {
    kFloat = 1,
    kInt,
    kString,
    kTensor,
    kGraph,
    kFloats,
    kInts,
    kStrings,
    kSparseTensor = 11,
    kType = 13
  };

  Text name;
  Text reference;  // to an attribute of the function around it
  int32_t type = 0;
  // A single value is a list of one.
  std::vector<float> floats;
  std::vector<int64_t> ints;
  std::vector<Text> strings;
  std::shared_ptr<GraphProto> graph;
  Text nested;  // a tensor, a sparse tensor or a type
  Text message;
};

struct NodeProto {
  Text name;
  Text type;
  Text domain;
  Text overload;
  std::vector<Text> inputs;
  std::vector<Text> outputs;
  std::vector<AttributeProto> attributes;
  Text torch_call;               // the line of PyTorch's own graph that it comes from
  bool names_parameter = false;  // an Identity from restore_parameters
};

struct GraphProto {
  Text name;
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<SparseTensorProto> sparse_initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  Text torch_signature;  // it lists the parameters of the module
};

using Opsets = std::map<Text, int64_t>;  // by domain; the default one is ""

struct FunctionProto {
  Text name;
  Text domain;
  Text overload;
  GraphProto body;
  std::vector<AttributeProto> defaults;
  Opsets opsets;
};

struct ModelProto {
  std::optional<GraphProto> graph;
  Opsets opsets;
  std::vector<FunctionProto> functions;
  Properties metadata;
};

// These throw protozero's exceptions for bytes that are no protobuf.
ModelProto parse_model(Text bytes);
TensorProto parse_tensor(Text bytes);
SparseTensorProto parse_sparse_tensor(Text bytes);
TypeProto parse_type(Text bytes);

// The elements in a tensor's typed fields. A number is its bits.
std::vector<uint64_t> listed_numbers(const TensorProto& tensor);
std::vector<Text> listed_strings(const TensorProto& tensor);

}  // namespace opdock::onnx
