#include "host/model/plugin_reader.hpp"

#include <deque>

#include "host/core/limits.hpp"
#include "host/core/text.hpp"
#include "host/model/weight_files.hpp"
#include "host/net/net_proto.hpp"
#include "host/registry/call.hpp"

namespace opdock::host {
namespace {

ValueType type_from_reader(const opd_value* given) {
  const opd_value view = read_struct(given, "a type");
  const bool has_open_rank = view.rank == OPD_UNKNOWN_RANK;
  return {.kind = view.kind,
          .dtype = static_cast<DType>(view.dtype),
          .storage = static_cast<Storage>(view.storage),
          .shape = has_open_rank ? Shape{kUnknown} : Shape(items(view.shape, view.rank)),
          .has_open_rank = has_open_rank};
}

Port port_from_reader(const opd_port* given) {
  const opd_port view = read_struct(given, "a port");
  Port port{required_text(view.name, "the name of an input or an output")};
  if (view.type == nullptr) return port;
  located([&] { return concat("the type of '", port.name, "'"); },
          [&] { check_stored_type(port.type.emplace(type_from_reader(view.type))); });
  if (view.dim_names == nullptr || port.type->has_open_rank) return port;
  for (const char* name : items(view.dim_names, port.type->shape.rank())) {
    port.dim_names.push_back(text_or_empty(name));
  }
  if (std::ranges::all_of(port.dim_names, &std::string::empty)) port.dim_names.clear();
  return port;
}

int nesting_of(const Operator& op) {
  int deepest = 0;
  for (const Attribute& attribute : op.attributes) {
    for (const Net& net : attribute.nets) {
      deepest = std::max(deepest, 1);
      for (const Operator& inner : net.operators)
        deepest = std::max(deepest, 1 + nesting_of(inner));
    }
  }
  return deepest;
}

class ReadCall : public Call {
 public:
  ReadCall(Host& host, const Bytes& file) : host_(host), file_(file), files_(file) {}

  ModelContents run(const opd_reader& reader, Wanted wanted) {
    auto c = context<opd_read_context>();
    c.log = [](void* self, opd_log_level level, const char* message) noexcept {
      from<ReadCall>(self).host_.log(level, message);
    };
    c.find_interface = no_interface;
    c.bytes = file_.view.data();
    c.size = file_.view.size();
    c.open_file = kThunk<&ReadCall::open_file>;
    c.net = handle_of(contents_.net);
    c.init_net = handle_of(contents_.init);
    c.new_net = kThunk<&ReadCall::new_net>;
    c.name_net = kThunk<&ReadCall::name_net>;
    c.parse_net = kThunk<&ReadCall::parse_net>;
    c.add_node = kThunk<&ReadCall::add_node>;
    c.add_input = kThunk<&ReadCall::add_input>;
    c.add_output = kThunk<&ReadCall::add_output>;
    c.add_constant = kThunk<&ReadCall::add_constant>;
    c.allocate_constant = kThunk<&ReadCall::allocate_constant>;
    c.add_metadata = kThunk<&ReadCall::add_metadata>;
    c.weights_only = wanted == Wanted::weights ? 1 : 0;
    finish(reader.read(reader.user, &c));
    files_.settle();
    list_ports(contents_.inputs, contents_.net.inputs);
    list_ports(contents_.outputs, contents_.net.outputs);
    for (const std::vector<Port>* ports : {&contents_.inputs, &contents_.outputs}) {
      for (const Port& port : *ports) contents_.has_signature |= port.type.has_value();
    }
    return std::move(contents_);
  }

 private:
  static opd_net* handle_of(Net& net) { return reinterpret_cast<opd_net*>(&net); }
  static Net& net_at(opd_net* net) {
    require(net != nullptr, "a net is null");
    return *reinterpret_cast<Net*>(net);
  }

  // A NetDef keeps its own lists, which often hold the weights too.
  static void list_ports(const std::vector<Port>& ports, std::vector<std::string>& names) {
    if (!names.empty()) return;
    for (const Port& port : ports) names.push_back(port.name);
  }

  void open_file(const char* path, const void** bytes, uint64_t* size) {
    const std::string_view contents = files_.open(required_text(path, "a file's path"));
    *bytes = contents.data();
    *size = contents.size();
  }

  void new_net(opd_net** net) { *net = handle_of(nested_.emplace_back()); }
  void name_net(opd_net* net, const char* name) { net_at(net).name = text_or_empty(name); }
  void parse_net(opd_net* net, const void* bytes, uint64_t size) {
    net_at(net) = parse_binary_net({static_cast<const char*>(bytes), size});
  }

  void add_node(opd_net* net, const opd_node* node, const char* origin) {
    std::vector<Operator>& operators = net_at(net).operators;
    const std::string name = text_or_empty(origin);
    const auto place = [&] {
      return name.empty() ? concat("operator ", operators.size()) : concat("the node '", name, "'");
    };
    located(place, [&] {
      require(std::ssize(operators) < kMaxOperatorsPerNet,
              "the net has more operators than the limit of ", kMaxOperatorsPerNet);
      Operator op = Operator::from_abi(node);
      require(nesting_of(op) <= kMaxNetNesting, "nets are nested deeper than the limit of ",
              kMaxNetNesting);
      op.name = name;
      operators.push_back(std::move(op));
    });
  }

  void add_input(opd_net* net, const opd_port* given) {
    Port port = port_from_reader(given);
    if (&net_at(net) != &contents_.net) return net_at(net).inputs.push_back(port.name);
    contents_.inputs.push_back(std::move(port));
  }
  void add_output(opd_net* net, const opd_port* given) {
    Port port = port_from_reader(given);
    if (&net_at(net) != &contents_.net) return net_at(net).outputs.push_back(port.name);
    contents_.outputs.push_back(std::move(port));
  }

  // `fill` gives the described value its memory.
  template <class Fill>
  const Value& add_weight(const char* given_name, const opd_value* given_type, const Fill& fill) {
    const std::string name = required_text(given_name, "a weight's name");
    Value value;
    located([&] { return concat("the weight '", name, "'"); },
            [&] {
              require(!contents_.weights.contains(name), "it is stored twice");
              const ValueType type = type_from_reader(given_type);
              check_weight_type(type);
              value.describe(type);
              fill(value);
            });
    return contents_.weights[name] = std::move(value);
  }

  void add_constant(const char* name, const opd_value* type, const void* bytes, uint64_t size) {
    add_weight(name, type, [&](Value& value) {
      require(value.type().is_dense(), "only a dense tensor can be given as bytes");
      require(size == static_cast<uint64_t>(value.type().byte_size()), "it is ", value.type(),
              ", which takes ", value.type().byte_size(), " bytes, but it has ", size);
      require(bytes != nullptr || size == 0, "its elements are null");
      const std::string_view elements(static_cast<const char*>(bytes), size);
      check_elements(value.type().dtype, elements);
      files_.take(elements, host_.allocator(), value);
    });
  }

  void allocate_constant(const char* name, const opd_value* type, int64_t stored,
                         const opd_value** result) {
    const auto allocate = [&](Value& value) { value.allocate(host_.allocator(), stored); };
    *result = add_weight(name, type, allocate).abi();
  }

  void add_metadata(const char* key, const char* value, uint64_t size) {
    contents_.metadata[text_or_empty(key)] = std::string_view(value, size);
  }

  Host& host_;
  const Bytes& file_;
  WeightFiles files_;
  ModelContents contents_;
  std::deque<Net> nested_;
};

}  // namespace

const ReaderEntry* find_reader(const Registry& registry, std::string_view file) {
  const ReaderEntry* found = nullptr;
  for (const ReaderEntry* reader : registry.readers()) {
    if (found != nullptr && reader->abi.priority < found->abi.priority) break;
    if (reader->abi.recognizes(reader->abi.user, file.data(), file.size()) == 0) continue;
    if (found != nullptr) {
      fail("the plugin '", found->plugin->name(), "' takes it for ", found->name,
           ", and the plugin '", reader->plugin->name(), "' for ", reader->name,
           ", with the same priority");
    }
    found = reader;
  }
  return found;
}

ModelContents read_with(const ReaderEntry& reader, Host& host, const Bytes& file, Wanted wanted) {
  return ReadCall(host, file).run(reader.abi, wanted);
}

}  // namespace opdock::host
