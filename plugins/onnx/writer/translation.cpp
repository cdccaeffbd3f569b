#include "translation.hpp"

#include <sstream>

#include "opdock/standard/cast.hpp"

namespace opdock::onnx_writer {

// What all graphs of a model share.
struct Export {
  explicit Export(const WriteContext& context) : c(context) {}

  Name fresh(const Name& wish) {
    Name name = wish;
    while (name.empty() || !taken.insert(name).second) name = concat(wish, "_", ++serial);
    return name;
  }
  bool has_short_floats() const {
    const auto is_short = [](DType dtype) { return is_floating(dtype) && size_of(dtype) == 2; };
    return has_short_casts ||
           std::ranges::any_of(
               model.weights,
               [&](const auto& weight) { return is_short(weight.second.dtype()); }) ||
           std::ranges::any_of(c.inputs(), [&](const opd_port* port) {
             return is_short(Tensor(port->type).dtype());
           });
  }

  const WriteContext& c;
  Model model;
  std::set<Name> taken;
  int64_t serial = 0;
  bool has_short_casts = false;
  std::map<std::string, int64_t> refusals;  // and how many nodes each is for
};

// One graph. In the model's own, blobs keep their names.
class Scope {
 public:
  Scope(Export& state, bool is_outermost) : shared(state), is_main(is_outermost) {}

  Name name_of(const char* blob) {
    if (*blob == '\0') return "";
    if (const auto found = names.find(blob); found != names.end()) return found->second;
    const std::optional<Tensor> weight = is_main ? shared.c.value(blob) : std::nullopt;
    require(weight && weight->is_constant(), "ONNX's operator has no counterpart of '", blob, "'");
    shared.model.weights.emplace_back(blob, *weight);
    return typed[blob] = *weight, names[blob] = blob;
  }

  Name declare(const char* blob) {
    const Name& name = names[blob] = is_main ? blob : shared.fresh(blob);
    if (const std::optional<Tensor> type = is_main ? shared.c.value(blob) : std::nullopt)
      typed[name] = *type;
    return name;
  }

  void translate(const opd_net* net) {
    for (const Node& node : shared.c.nodes(net)) {
      try {
        const Translate* translate = all_operators().find(node);
        require(translate != nullptr, "ONNX has no such operator");
        Translation translation(*this, node);
        (*translate)(translation);
      } catch (const Error& error) {
        ++shared.refusals[concat(node.type(), ": ", error.what())];
        for (int o = 0; o < node.output_count(); ++o) declare(node.output_name(o));
      }
    }
  }

  Export& shared;
  std::vector<GraphNode> nodes;
  std::map<std::string, Name, std::less<>> names;  // of the net's blobs
  std::map<Name, std::optional<Tensor>> typed;
  std::map<std::string, Name> constants;  // by their encoding
  bool is_main;
};

Translation::Translation(Scope& scope, const Node& node)
    : Node(node), scope_(scope), first_node_(scope.nodes.size()) {
  for (int i = 0; i < input_count(); ++i) inputs_.push_back(scope.name_of(input_name(i)));
}

std::optional<Tensor> Translation::value(int input) const {
  const auto found = scope_.typed.find(in(input));
  return found == scope_.typed.end() ? std::nullopt : found->second;
}

int Translation::rank(int input) const {
  const std::optional<Tensor> type = value(input);
  if (!type) fail("it needs the rank of its input, which is not known inside a branch or a loop");
  return type->rank();
}

DType Translation::dtype(int input) const {
  const std::optional<Tensor> type = value(input);
  if (!type) fail("it needs the dtype of its input, which is not known inside a branch or a loop");
  return type->dtype();
}

DType Translation::result_dtype() const {
  const std::optional<Tensor> type =
      scope_.is_main ? scope_.shared.c.value(output_name(0)) : std::nullopt;
  if (!type) fail("it needs the dtype of its result, which is not known inside a branch or a loop");
  return type->dtype();
}

bool Translation::may_meet_short_floats() const { return scope_.shared.has_short_floats(); }

namespace {

std::optional<Attribute> copy_of(const opd_attribute& given, const std::string& name) {
  if (given.count == 0) return std::nullopt;
  const auto text = [&](int64_t i) { return std::string(given.strings[i], given.string_sizes[i]); };
  switch (given.type) {
    case OPD_ATTRIBUTE_INT: return Attribute(name, *given.ints);
    case OPD_ATTRIBUTE_FLOAT: return Attribute(name, *given.floats);
    case OPD_ATTRIBUTE_STRING: return Attribute(name, text(0));
    case OPD_ATTRIBUTE_INTS: return Attribute(name, Integers(given.ints, given.ints + given.count));
    case OPD_ATTRIBUTE_FLOATS:
      return Attribute(name, std::vector(given.floats, given.floats + given.count));
    case OPD_ATTRIBUTE_TENSOR:
      return Attribute(name, EncodedTensor{encode_tensor("", Tensor(given.tensor))});
    case OPD_ATTRIBUTE_STRINGS: {
      NameList texts;
      for (int64_t i = 0; i < given.count; ++i) texts.push_back(text(i));
      return Attribute(name, std::move(texts));
    }
    default: fail("its attribute '", given.name, "' holds nets");
  }
}

}  // namespace

Attributes Translation::pass(std::string_view names, Attributes more) const {
  std::istringstream words{std::string(names)};
  for (std::string word; words >> word;) {
    const size_t colon = word.find(':');
    const opd_attribute* given = find(word.substr(0, colon));
    if (given == nullptr) continue;
    if (std::optional<Attribute> copy = copy_of(*given, word.substr(colon + 1)))
      more.push_back(std::move(*copy));
  }
  return more;
}

Attributes Translation::all_attributes() const {
  Attributes all;
  for (const opd_attribute* given : std::span(abi()->attributes, abi()->attribute_count)) {
    if (std::optional<Attribute> copy = copy_of(*given, given->name))
      all.push_back(std::move(*copy));
  }
  return all;
}

NameList Translation::emit(std::string_view type, NameList inputs, int count,
                           Attributes attributes) {
  while (!inputs.empty() && inputs.back().empty()) inputs.pop_back();
  const size_t colons = type.rfind("::");
  GraphNode node{std::string(type.substr(colons == std::string_view::npos ? 0 : colons + 2)),
                 std::move(inputs),
                 {},
                 std::move(attributes)};
  if (colons != std::string_view::npos) node.domain = type.substr(0, colons);
  while (std::ssize(node.outputs) < count) node.outputs.push_back(scope_.shared.fresh(node.type));
  if (type == "Cast") {
    const int64_t to = std::get<int64_t>(node.attributes.at(0).value);
    scope_.shared.has_short_casts |=
        to == element_type_of(DType::float16) || to == element_type_of(DType::bfloat16);
  }
  return scope_.nodes.emplace_back(std::move(node)).outputs;
}

void Translation::need_opset(int64_t version) {
  scope_.shared.model.opset = std::max(scope_.shared.model.opset, version);
}

void Translation::need_domain(const std::string& domain, int64_t version) {
  int64_t& known = scope_.shared.model.domains[domain];
  known = std::max(known, version);
}

EncodedGraph Translation::graph(const char* net, std::span<const char* const> fetches,
                                const std::vector<const opd_value*>& ports) {
  Scope inner(scope_.shared, false);
  const std::span feeds = texts("feeds");
  std::vector<std::string> inputs;
  for (size_t i = 0; i < feeds.size(); ++i) {
    if (i < ports.size()) {
      inputs.push_back(encode_port(inner.declare(feeds[i]), ports[i]));
      continue;
    }
    const int input = input_count() - static_cast<int>(feeds.size() - i);
    inner.typed[inner.names[feeds[i]] = in(input)] = value(input);
  }
  inner.translate(*find(net)->nets);
  std::vector<std::string> outputs;
  for (const char* fetch : fetches) {
    // A graph must itself write what it gives.
    const Name copy = scope_.shared.fresh(fetch);
    inner.nodes.push_back({"Identity", {inner.name_of(fetch)}, {copy}});
    outputs.push_back(encode_port(copy, nullptr));
  }
  return {encode_graph(scope_.shared.fresh(net), inner.nodes, inputs, outputs)};
}

Name Translation::constant(DType dtype, const Shape& shape, const void* elements) {
  opd_value tensor = describe_value(OPD_TENSOR, dtype, shape, elements);
  tensor.count = shape.count();
  const auto [known, is_new] = scope_.constants.try_emplace(encode_tensor("", Tensor(&tensor)));
  if (is_new) known->second = op("Constant", {}, {{"value", EncodedTensor{known->first}}});
  return known->second;
}

Name Translation::like(double number, const Name& model) {
  return op("CastLike", {constant(DType::float64, {}, &number), model});
}

Name Translation::integers_at(int input) {
  const std::optional<Tensor> type = value(input);
  return in(input).empty() || (type && type->dtype() == DType::int64)
             ? in(input)
             : cast(in(input), DType::int64);
}

Name Translation::scalar_at(int input) {
  const std::optional<Tensor> type = value(input);
  return in(input).empty() || (type && type->rank() == 0) ? in(input)
                                                          : reshape(in(input), {list({})});
}

// What has been made here takes the output's name. Constants are shared, and so keep theirs.
void Translation::out(int index, const Name& blob) {
  if (index >= output_count()) return;
  const std::span own = std::span(scope_.nodes).subspan(first_node_);
  const bool is_own = std::ranges::any_of(own, [&](const GraphNode& node) {
    return node.type != "Constant" && std::ranges::count(node.outputs, blob) > 0;
  });
  const Name name = scope_.declare(output_name(index));
  if (!is_own) return scope_.nodes.push_back({"Identity", {blob}, {name}});
  for (GraphNode& node : own) {
    std::ranges::replace(node.inputs, blob, name);
    std::ranges::replace(node.outputs, blob, name);
  }
}

void Translation::out(const NameList& blobs) {
  for (size_t o = 0; o < blobs.size(); ++o) out(static_cast<int>(o), blobs[o]);
}

void Operators::same(const std::string& type, const std::string& onnx_type,
                     const char* attributes) {
  add(type, [=](Translation& t) {
    t.out(t.emit(onnx_type, t.inputs(), t.output_count(), t.pass(attributes)));
  });
}

const Translate* Operators::find(const Node& node) const {
  static const Translate kOwnDomain = [](Translation& t) {
    const std::string_view type = t.type().substr(0, t.type().find('@'));
    int64_t version = 1;
    if (type != t.type()) std::from_chars(type.end() + 1, t.type().end(), version);
    t.need_domain(std::string(type.substr(0, type.rfind("::"))), version);
    t.out(t.emit(type, t.inputs(), t.output_count(), t.all_attributes()));
  };
  // The bundled plugins' own domains are for what their rewrites make.
  if (node.type().find("::") != std::string_view::npos)
    return node.type().starts_with("cpu::") || node.type().starts_with("cuda::") ? nullptr
                                                                                 : &kOwnDomain;
  const auto found = entries_.find(node.type());
  if (found == entries_.end() || (found->second.suits != nullptr && !found->second.suits(node)))
    return nullptr;
  return &found->second.translate;
}

const Operators& all_operators() {
  static const Operators table = [] {
    Operators made;
    for (const auto add : {add_arithmetic, add_shapes, add_images, add_sequences}) add(made);
    return made;
  }();
  return table;
}

void write_model(const WriteContext& c) {
  Export shared(c);
  for (const Node& node : c.nodes()) {
    shared.taken.insert(node.abi()->inputs, node.abi()->inputs + node.input_count());
    shared.taken.insert(node.abi()->outputs, node.abi()->outputs + node.output_count());
  }
  Scope scope(shared, true);
  const auto encode = [&](const opd_port* port) {
    const Tensor type(port->type);
    if (type.storage() != Storage::dense ||
        (port->type->kind != OPD_TENSOR && !type.holds_strings()))
      ++shared.refusals[concat("'", port->name, "': it is no dense tensor")];
    if (type.rank() == OPD_UNKNOWN_RANK)
      ++shared.refusals[concat("'", port->name, "': its rank is not fixed")];
    return encode_port(port->name, port->type, port->dim_names);
  };
  std::vector<std::string> inputs;
  for (const opd_port* port : c.inputs()) {
    shared.taken.insert(scope.declare(port->name));
    inputs.push_back(encode(port));
  }
  scope.translate(nullptr);
  std::vector<std::string> outputs;
  for (const opd_port* port : c.outputs()) outputs.push_back(encode(port));
  std::string list;
  for (const auto& [refusal, count] : shared.refusals)
    list += concat("\n  ", refusal, count > 1 ? concat(" (", count, " nodes)") : "");
  require(list.empty(), "ONNX cannot express these:", list);
  for (const opd_port* port : c.outputs()) scope.name_of(port->name);
  write_files(c, shared.model, encode_graph(c.name(), scope.nodes, inputs, outputs));
}

}  // namespace opdock::onnx_writer
