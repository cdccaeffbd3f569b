// The numbers in the switches are the field numbers of onnx.proto.
#include "messages.hpp"

#include <protozero/pbf_reader.hpp>
#include <utility>

namespace opdock::onnx {
namespace {

using protozero::pbf_wire_type;

// protozero only asserts a field's wire type, so each accessor checks it.
class Fields {
 public:
  explicit Fields(Text bytes) : reader_(bytes.data(), bytes.size()) {}

  // 0 at the end. A field that nobody reads is skipped.
  uint32_t next() {
    if (std::exchange(is_unread_, true)) reader_.skip();
    return reader_.next() ? reader_.tag() : 0;
  }
  Text text() {
    const protozero::data_view view = take(pbf_wire_type::length_delimited).get_view();
    return {view.data(), view.size()};
  }
  int64_t integer() { return take(pbf_wire_type::varint).get_int64(); }
  int32_t small_integer() { return static_cast<int32_t>(integer()); }

  // A repeated number, packed or not, as its bits.
  template <class Add>
  void each_number(pbf_wire_type type, const Add& add) {
    const bool is_packed = reader_.wire_type() == pbf_wire_type::length_delimited;
    protozero::pbf_reader& field = take(is_packed ? pbf_wire_type::length_delimited : type);
    const auto add_all = [&](const auto& numbers) {
      for (const uint64_t number : numbers) add(number);
    };
    if (type == pbf_wire_type::varint)
      return is_packed ? add_all(field.get_packed_uint64()) : add(field.get_uint64());
    if (type == pbf_wire_type::fixed32)
      return is_packed ? add_all(field.get_packed_fixed32()) : add(field.get_fixed32());
    is_packed ? add_all(field.get_packed_fixed64()) : add(field.get_fixed64());
  }
  void integers(std::vector<int64_t>& list) {
    each_number(pbf_wire_type::varint,
                [&](uint64_t bits) { list.push_back(static_cast<int64_t>(bits)); });
  }
  void floats(std::vector<float>& list) {
    each_number(pbf_wire_type::fixed32, [&](uint64_t bits) {
      list.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    });
  }

 private:
  protozero::pbf_reader& take(pbf_wire_type type) {
    if (reader_.wire_type() != type) throw protozero::unknown_pbf_wire_type_exception();
    is_unread_ = false;
    return reader_;
  }

  protozero::pbf_reader reader_;
  bool is_unread_ = false;
};

// NOLINTBEGIN(bugprone-infinite-loop): it overlooks that each condition declares its variable anew
Text plain_domain(Text domain) { return domain == "ai.onnx" ? "" : domain; }

std::pair<Text, Text> parse_property(Text bytes) {
  std::pair<Text, Text> property;
  for (Fields f(bytes); const uint32_t tag = f.next();) {
    if (tag <= 2) (tag == 1 ? property.first : property.second) = f.text();
  }
  return property;
}

void add_opset(Text bytes, Opsets& opsets) {
  Text domain;
  int64_t version = 0;
  for (Fields f(bytes); const uint32_t tag = f.next();) {
    if (tag == 1) domain = plain_domain(f.text());
    if (tag == 2) version = f.integer();
  }
  opsets[domain] = std::max(opsets[domain], version);
}

// Some exporters write -1 for a size that they do not know.
Dimension parse_dimension(Text bytes) {
  Dimension dimension;
  for (Fields f(bytes); const uint32_t tag = f.next();) {
    if (tag == 1) dimension.size = std::max(f.integer(), kUnknown);
    if (tag == 2) dimension.name = f.text();
  }
  return dimension;
}

// The last such field, or nothing.
std::optional<Text> field_of(Text bytes, uint32_t wanted) {
  std::optional<Text> found;
  for (Fields f(bytes); const uint32_t tag = f.next();) {
    if (tag == wanted) found = f.text();
  }
  return found;
}

void parse_tensor_type(Text bytes, TypeProto& type) {
  for (Fields f(bytes); const uint32_t tag = f.next();) {
    if (tag == 1) type.element = f.small_integer();
    if (tag != 2) continue;
    type.shape.emplace();
    for (Fields shape(f.text()); const uint32_t field = shape.next();) {
      if (field == 1) type.shape->push_back(parse_dimension(shape.text()));
      require(std::ssize(*type.shape) <= kMaxRank, "a declared shape exceeds the limit of rank ",
              kMaxRank);
    }
  }
}

class Parser {
 public:
  ModelProto model(Text bytes) {
    ModelProto model;
    for (Fields f(bytes); const uint32_t tag = next(f);) {
      switch (tag) {
        case 2: model.metadata.emplace_back("producer_name", f.text()); break;
        case 3: model.metadata.emplace_back("producer_version", f.text()); break;
        case 7: model.graph = graph(f.text(), 0); break;
        case 8: add_opset(f.text(), model.opsets); break;
        case 14: model.metadata.push_back(parse_property(f.text())); break;
        case 25: model.functions.push_back(function(f.text())); break;
        default: break;
      }
    }
    return model;
  }

 private:
  uint32_t next(Fields& fields) {
    require(++count_ <= kMaxMessages,
            "the model has more nodes, attributes and names than the limit of ", kMaxMessages);
    return fields.next();
  }

  static ValueInfoProto value_info(Text bytes) {
    return {field_of(bytes, 1).value_or(""), parse_type(field_of(bytes, 2).value_or(""))};
  }

  void note_property(Text bytes, Text wanted, Text& found) {
    const auto [key, value] = parse_property(bytes);
    if (key == wanted) found = value;
  }

  GraphProto graph(Text bytes, int depth) {
    require(depth <= kMaxGraphNesting, "graphs are nested deeper than the limit of ",
            kMaxGraphNesting);
    GraphProto graph;
    for (Fields f(bytes); const uint32_t tag = next(f);) {
      switch (tag) {
        case 1: graph.nodes.push_back(node(f.text(), depth)); break;
        case 16:
          note_property(f.text(), "pkg.torch.export.ExportedProgram.graph_signature",
                        graph.torch_signature);
          break;
        case 2: graph.name = f.text(); break;
        case 5: graph.initializers.push_back(parse_tensor(f.text())); break;
        case 11: graph.inputs.push_back(value_info(f.text())); break;
        case 12: graph.outputs.push_back(value_info(f.text())); break;
        case 15: graph.sparse_initializers.push_back(parse_sparse_tensor(f.text())); break;
        default: break;
      }
    }
    return graph;
  }

  NodeProto node(Text bytes, int depth) {
    NodeProto node;
    for (Fields f(bytes); const uint32_t tag = next(f);) {
      switch (tag) {
        case 1: node.inputs.push_back(f.text()); break;
        case 9: note_property(f.text(), "pkg.torch.onnx.fx_node", node.torch_call); break;
        case 2: node.outputs.push_back(f.text()); break;
        case 3: node.name = f.text(); break;
        case 4: node.type = f.text(); break;
        case 5: node.attributes.push_back(attribute(f.text(), depth)); break;
        case 7: node.domain = plain_domain(f.text()); break;
        case 8: node.overload = f.text(); break;
        default: break;
      }
    }
    return node;
  }

  AttributeProto attribute(Text bytes, int depth) {
    AttributeProto attribute{.message = bytes};
    for (Fields f(bytes); const uint32_t tag = f.next();) {
      switch (tag) {
        case 1: attribute.name = f.text(); break;
        case 2:
        case 7: f.floats(attribute.floats); break;
        case 3:
        case 8: f.integers(attribute.ints); break;
        case 4:
        case 9: attribute.strings.push_back(f.text()); break;
        case 5:
        case 14:
        case 22: attribute.nested = f.text(); break;
        case 6: attribute.graph = std::make_shared<GraphProto>(graph(f.text(), depth + 1)); break;
        case 20: attribute.type = f.small_integer(); break;
        case 21: attribute.reference = f.text(); break;
        default: break;
      }
    }
    // A writer may leave out a value that is protobuf's default.
    if (attribute.type == AttributeProto::kFloat) attribute.floats.resize(1);
    if (attribute.type == AttributeProto::kInt) attribute.ints.resize(1);
    if (attribute.type == AttributeProto::kString) attribute.strings.resize(1, "");
    return attribute;
  }

  FunctionProto function(Text bytes) {
    FunctionProto function;
    for (Fields f(bytes); const uint32_t tag = next(f);) {
      switch (tag) {
        case 1: function.name = f.text(); break;
        case 4: function.body.inputs.push_back({f.text()}); break;
        case 5: function.body.outputs.push_back({f.text()}); break;
        case 7: function.body.nodes.push_back(node(f.text(), 0)); break;
        case 9: add_opset(f.text(), function.opsets); break;
        case 10: function.domain = plain_domain(f.text()); break;
        case 11: function.defaults.push_back(attribute(f.text(), 0)); break;
        case 13: function.overload = f.text(); break;
        default: break;
      }
    }
    return function;
  }

  int64_t count_ = 0;
};

}  // namespace

ModelProto parse_model(Text bytes) { return Parser().model(bytes); }

TensorProto parse_tensor(Text bytes) {
  TensorProto tensor{.message = bytes};
  for (Fields f(bytes); const uint32_t tag = f.next();) {
    switch (tag) {
      case 1: f.integers(tensor.dims); break;
      case 2: tensor.type = f.small_integer(); break;
      case 8: tensor.name = f.text(); break;
      case 9: tensor.raw = f.text(); break;
      case 13: tensor.external.push_back(parse_property(f.text())); break;
      case 14: tensor.is_external = f.integer() == 1; break;
      default: break;
    }
  }
  return tensor;
}

SparseTensorProto parse_sparse_tensor(Text bytes) {
  SparseTensorProto sparse;
  for (Fields f(bytes); const uint32_t tag = f.next();) {
    if (tag <= 2) (tag == 1 ? sparse.values : sparse.indices) = parse_tensor(f.text());
    if (tag == 3) f.integers(sparse.dims);
  }
  return sparse;
}

TypeProto parse_type(Text bytes) {
  TypeProto type;
  const auto unwrap = [&](uint32_t field) {
    const std::optional<Text> wrapper = field_of(bytes, field);
    if (wrapper) bytes = field_of(*wrapper, 1).value_or("");
    return wrapper.has_value();
  };
  type.is_optional = unwrap(9);
  const bool is_sequence = unwrap(4);
  if (const std::optional<Text> tensor = field_of(bytes, 1)) {
    type.kind = is_sequence ? TypeProto::Kind::sequence : TypeProto::Kind::tensor;
    parse_tensor_type(*tensor, type);
  } else if (!bytes.empty()) {
    type.kind = TypeProto::Kind::other;
  }
  return type;
}

std::vector<uint64_t> listed_numbers(const TensorProto& tensor) {
  std::vector<uint64_t> numbers;
  const auto add = [&](uint64_t bits) { numbers.push_back(bits); };
  for (Fields f(tensor.message); const uint32_t tag = f.next();) {
    if (tag == 4) f.each_number(pbf_wire_type::fixed32, add);
    if (tag == 10) f.each_number(pbf_wire_type::fixed64, add);
    if (tag == 5 || tag == 7 || tag == 11) f.each_number(pbf_wire_type::varint, add);
  }
  return numbers;
}

std::vector<Text> listed_strings(const TensorProto& tensor) {
  std::vector<Text> strings;
  for (Fields f(tensor.message); const uint32_t tag = f.next();) {
    if (tag == 6) strings.push_back(f.text());
  }
  return strings;
}
// NOLINTEND(bugprone-infinite-loop)

}  // namespace opdock::onnx
