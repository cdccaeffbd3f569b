// An ONNX graph while it is built, and its encoding.
#pragma once

#include <map>
#include <set>
#include <variant>

#include "opdock/writer.hpp"

namespace opdock::onnx_writer {

using Name = std::string;
using NameList = std::vector<Name>;
using Integers = std::vector<int64_t>;

// Messages that have been encoded already.
struct EncodedTensor {
  std::string bytes;
};
struct EncodedGraph {
  std::string bytes;
};

struct Attribute {
  template <std::integral T>
  Attribute(std::string key, T number) : name(std::move(key)), value(int64_t{number}) {}
  template <class T>
  Attribute(std::string key, T given) : name(std::move(key)), value(std::move(given)) {}

  std::string name;
  std::variant<int64_t, float, std::string, Integers, std::vector<float>, NameList, EncodedTensor,
               EncodedGraph>
      value;
};
using Attributes = std::vector<Attribute>;

struct GraphNode {
  std::string type;
  NameList inputs;
  NameList outputs;
  Attributes attributes;
  std::string domain;
};

// ONNX's number for a dtype; DType::none stands for strings.
int32_t element_type_of(DType dtype);

// Without the elements, unless they are strings.
std::string encode_tensor_head(const Name& name, const Tensor& tensor);
std::string encode_tensor(const Name& name, const Tensor& tensor);
// A type may be null, and so may the symbols.
std::string encode_port(const Name& name, const opd_value* type,
                        const char* const* symbols = nullptr);
// All but the initializers, which may be appended.
std::string encode_graph(std::string_view name, const std::vector<GraphNode>& nodes,
                         const std::vector<std::string>& inputs,
                         const std::vector<std::string>& outputs);

struct Model {
  int64_t opset = 21;
  std::map<std::string, int64_t> domains;  // the others, with their versions
  std::vector<std::pair<Name, Tensor>> weights;
};

// Weights that would take the file beyond protobuf's limit go to a second one beside it.
void write_files(const WriteContext& c, const Model& model, const std::string& graph);

}  // namespace opdock::onnx_writer
