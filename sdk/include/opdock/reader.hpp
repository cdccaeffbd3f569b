// Reading another program's model files. abi/reader.h has the rules.
#pragma once

#include <deque>
#include <optional>

#include "opdock/abi/reader.h"
#include "opdock/plugin.hpp"

namespace opdock {

namespace detail {

// A name comes from an untrusted file, and the ABI would cut it at a zero byte.
inline std::string terminated(std::string_view name) {
  const size_t zero = name.find('\0');
  require(zero == std::string_view::npos, "the name '", name.substr(0, zero),
          "...' holds a zero byte");
  return std::string(name);
}

inline Names terminated(const std::vector<std::string>& names) {
  Names pointers;
  pointers.reserve(names.size());
  for (const std::string& name : names) {
    terminated(name);
    pointers.push_back(name.c_str());
  }
  return pointers;
}

}  // namespace detail

// The attributes of a node that is being built. It copies all but a tensor's elements.
class AttributeList {
 public:
  AttributeList() = default;
  AttributeList(const AttributeList&) = delete;
  AttributeList& operator=(const AttributeList&) = delete;

  AttributeList& integer(std::string_view name, int64_t value) {
    return add(name, OPD_ATTRIBUTE_INT, {.ints = {value}});
  }
  AttributeList& integers(std::string_view name, std::vector<int64_t> values) {
    return add(name, OPD_ATTRIBUTE_INTS, {.ints = std::move(values)});
  }
  AttributeList& real(std::string_view name, float value) {
    return add(name, OPD_ATTRIBUTE_FLOAT, {.floats = {value}});
  }
  AttributeList& reals(std::string_view name, std::vector<float> values) {
    return add(name, OPD_ATTRIBUTE_FLOATS, {.floats = std::move(values)});
  }
  AttributeList& text(std::string_view name, std::string_view value) {
    return add(name, OPD_ATTRIBUTE_STRING, {.texts = {std::string(value)}});
  }
  AttributeList& texts(std::string_view name, std::vector<std::string> values) {
    return add(name, OPD_ATTRIBUTE_STRINGS, {.texts = std::move(values)});
  }
  AttributeList& net(std::string_view name, const opd_net* value) {
    return add(name, OPD_ATTRIBUTE_NET, {.nets = {value}});
  }
  AttributeList& nets(std::string_view name, std::vector<const opd_net*> values) {
    return add(name, OPD_ATTRIBUTE_NETS, {.nets = std::move(values)});
  }
  AttributeList& tensor(std::string_view name, DType dtype, const Shape& shape,
                        std::string_view elements) {
    require(std::ssize(elements) == dim_product(given_shape(shape).count(), size_of(dtype)),
            "the attribute '", name, "' is ", dtype, shape, ", but has ", elements.size(),
            " bytes");
    add(name, OPD_ATTRIBUTE_TENSOR, {});
    Entry& entry = entries_.back();
    entry.shape = shape;
    entry.tensor = describe_value(OPD_TENSOR, dtype, entry.shape, elements.data());
    entry.abi.tensor = &entry.tensor;
    entry.abi.count = 1;
    return *this;
  }

  std::span<const opd_attribute* const> abi() const { return pointers_; }

 private:
  // Only one of the lists is in use.
  struct Values {
    std::vector<int64_t> ints = {};
    std::vector<float> floats = {};
    std::vector<std::string> texts = {};
    std::vector<const opd_net*> nets = {};
  };
  struct Entry {
    std::string name;
    Values values;
    Names text_starts;
    std::vector<uint64_t> text_sizes;
    Shape shape;
    opd_value tensor{};
    opd_attribute abi = sized<opd_attribute>();
  };

  AttributeList& add(std::string_view name, opd_attribute_type type, Values values) {
    Entry& entry = entries_.emplace_back();
    entry.name = detail::terminated(name);
    entry.values = std::move(values);
    const auto& [ints, floats, strings, nested] = entry.values;
    for (const std::string& string : strings) {
      entry.text_starts.push_back(string.data());
      entry.text_sizes.push_back(string.size());
    }
    entry.abi.name = entry.name.c_str();
    entry.abi.type = type;
    entry.abi.count =
        std::ssize(ints) + std::ssize(floats) + std::ssize(strings) + std::ssize(nested);
    entry.abi.ints = ints.data();
    entry.abi.floats = floats.data();
    entry.abi.strings = entry.text_starts.data();
    entry.abi.string_sizes = entry.text_sizes.data();
    entry.abi.nets = nested.data();
    pointers_.push_back(&entry.abi);
    return *this;
  }

  std::deque<Entry> entries_;  // they keep their addresses
  std::vector<const opd_attribute*> pointers_;
};

// A size, or a symbol such as "batch", or neither.
struct Dimension {
  Dimension() = default;
  template <std::integral T>
  Dimension(T number) : size(number) {}
  Dimension(std::string symbol) : name(std::move(symbol)) {}
  Dimension(const char* symbol) : name(symbol) {}

  int64_t size = kUnknown;
  std::string name;
};

// What a file tells of an input or an output.
struct PortType {
  DType dtype = DType::none;
  std::optional<std::vector<Dimension>> shape = {};  // none if even the rank is unknown
  opd_kind kind = OPD_TENSOR;
};

// A net that the host holds. It is valid until the reader returns.
class NetBuilder {
 public:
  NetBuilder(const opd_read_context* context, opd_net* net) : context_(context), net_(net) {}

  // For an attribute.
  const opd_net* abi() const { return net_; }

  void set_name(std::string_view name) const {
    check(context_->name_net(context_->host, net_, detail::terminated(name).c_str()));
  }
  // Replaces all that it holds by a binary NetDef.
  void parse(std::string_view netdef) const {
    check(context_->parse_net(context_->host, net_, netdef.data(), netdef.size()));
  }

  // `origin` is what the file calls the node that this operator comes from. Errors show it.
  void add(std::string_view type, const std::vector<std::string>& inputs,
           const std::vector<std::string>& outputs, const AttributeList& attributes = {},
           std::string_view origin = {}) const {
    const std::string type_text = detail::terminated(type);
    const Names input_names = detail::terminated(inputs);
    const Names output_names = detail::terminated(outputs);
    const opd_node node = make_node(type_text.c_str(), input_names, output_names, attributes.abi());
    check(context_->add_node(context_->host, net_, &node, detail::terminated(origin).c_str()));
  }

  void input(std::string_view name, const PortType& type = {}) const {
    declare(context_->add_input, name, type);
  }
  void output(std::string_view name, const PortType& type = {}) const {
    declare(context_->add_output, name, type);
  }

 private:
  void declare(decltype(opd_read_context::add_input) add_port, std::string_view name,
               const PortType& type) const {
    Shape shape;
    std::vector<std::string> symbols;
    for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
      shape.append((*type.shape)[axis].size);
      symbols.push_back((*type.shape)[axis].name);
    }
    opd_value value = describe_value(type.kind, type.dtype, shape);
    if (!type.shape) value.rank = OPD_UNKNOWN_RANK;
    const bool is_told = type.shape || type.dtype != DType::none || type.kind != OPD_TENSOR;
    const std::string name_text = detail::terminated(name);
    const Names dim_names = detail::terminated(symbols);
    auto port = sized<opd_port>();
    port.name = name_text.c_str();
    port.type = is_told ? &value : nullptr;
    port.dim_names = dim_names.data();
    check(add_port(context_->host, net_, &port));
  }

  const opd_read_context* context_;
  opd_net* net_;
};

// It, and all that it gives, is valid until the reader returns.
class ReadContext {
 public:
  explicit ReadContext(const opd_read_context* context) : context_(context) {}

  const opd_read_context* abi() const { return context_; }
  std::string_view file() const {
    return {static_cast<const char*>(context_->bytes), context_->size};
  }
  // A further file, by its path from the model's folder.
  std::string_view open_file(std::string_view path) const {
    const void* bytes = nullptr;
    uint64_t size = 0;
    check(context_->open_file(context_->host, detail::terminated(path).c_str(), &bytes, &size));
    return {static_cast<const char*>(bytes), size};
  }
  // Whether only the constants will be used.
  bool weights_only() const { return context_->weights_only != 0; }

  NetBuilder net() const { return {context_, context_->net}; }
  // It runs once, on the constants.
  NetBuilder init_net() const { return {context_, context_->init_net}; }
  // An empty net, for an attribute.
  NetBuilder new_net() const {
    opd_net* made = nullptr;
    check(context_->new_net(context_->host, &made));
    return {context_, made};
  }

  // Aligned elements that lie in one of the model's files are not copied.
  void constant(std::string_view name, DType dtype, const Shape& shape,
                std::string_view elements) const {
    const opd_value type = describe_value(OPD_TENSOR, dtype, shape);
    check(context_->add_constant(context_->host, detail::terminated(name).c_str(), &type,
                                 elements.data(), elements.size()));
  }
  // These give a constant for the reader to fill whole.
  MutableTensor allocate(std::string_view name, DType dtype, const Shape& shape) const {
    return allocate(name, describe_value(OPD_TENSOR, dtype, shape), 0);
  }
  MutableTensor allocate_strings(std::string_view name, const Shape& shape, int64_t bytes) const {
    return allocate(name, describe_value(OPD_STRINGS, DType::none, shape), bytes);
  }

  void metadata(std::string_view key, std::string_view value) const {
    check(context_->add_metadata(context_->host, detail::terminated(key).c_str(), value.data(),
                                 value.size()));
  }
  template <class... Pieces>
  void warn(const Pieces&... pieces) const {
    context_->log(context_->host, OPD_LOG_WARNING, concat(pieces...).c_str());
  }

 private:
  MutableTensor allocate(std::string_view name, const opd_value& type, int64_t stored) const {
    const opd_value* value = nullptr;
    check(context_->allocate_constant(context_->host, detail::terminated(name).c_str(), &type,
                                      stored, &value));
    return MutableTensor(value);
  }

  const opd_read_context* context_;
};

template <bool (*Recognizes)(std::string_view), void (*Read)(const ReadContext&)>
void Registry::reader(const char* name, const char* doc, int priority) {
  require(registrar_->struct_size > offsetof(opd_registrar, add_reader),
          "this opdock is too old for the reader of ", name);
  auto entry = sized<opd_reader>();
  entry.name = name;
  entry.doc = doc;
  entry.priority = priority;
  entry.recognizes = [](void*, const void* bytes, uint64_t size) -> int32_t {
    try {
      return Recognizes({static_cast<const char*>(bytes), size}) ? 1 : 0;
    } catch (...) {
      return 0;  // a parser has stumbled over another format
    }
  };
  entry.read = [](void*, const opd_read_context* context) {
    return guarded(context, [&] { Read(ReadContext(context)); });
  };
  check(registrar_->add_reader(registrar_->host, &entry));
}

}  // namespace opdock
