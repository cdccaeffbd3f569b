#include "host/model/plugin_writer.hpp"

#include <filesystem>
#include <unordered_set>

#include "host/core/text.hpp"
#include "host/files/extensions.hpp"
#include "host/files/file.hpp"
#include "host/files/file_set.hpp"
#include "host/model/typed_model.hpp"
#include "host/passes/net_queries.hpp"
#include "host/registry/call.hpp"

namespace opdock::host {
namespace {

// An input or an output as plugins see it. It borrows the port.
struct PortView {
  explicit PortView(const Port& port) : type(port.type->abi()) {
    for (const std::string& name : port.dim_names)
      symbols.push_back(name.empty() ? nullptr : name.c_str());
    if (port.type->has_open_rank) type.rank = OPD_UNKNOWN_RANK;
    abi = {sizeof abi, port.name.c_str(), &type, symbols.empty() ? nullptr : symbols.data()};
  }

  opd_value type;
  std::vector<const char*> symbols;
  opd_port abi{};
};

class WriteCall : public Call {
 public:
  WriteCall(const opd_model_writer& writer, Host& host, const ModelView& model)
      : writer_(writer),
        host_(host),
        model_(model),
        typed_(host, model, [&](const GraphNode& node) { return is_expressed(node); }),
        graph_(typed_.graph()) {
    name_values();
    choose_nodes();
  }

  void run(const std::string& draft, const std::string& file_name) {
    stem_ = concat(draft, "/", file_name);
    std::deque<PortView> views;
    std::vector<const opd_port*> ports;
    for (const std::vector<Port>* list : {&typed_.inputs(), &typed_.outputs()}) {
      for (const Port& port : *list) ports.push_back(&views.emplace_back(port).abi);
    }
    std::vector<const char*> metadata;
    for (const auto& [key, value] : model_.metadata)
      metadata.insert(metadata.end(), {key.c_str(), value.c_str()});
    auto c = context<opd_write_context>();
    c.find_interface = no_interface;
    c.name = model_.net.name.c_str();
    c.file_name = file_name.c_str();
    c.inputs = ports.data();
    c.input_count = std::ssize(typed_.inputs());
    c.outputs = ports.data() + c.input_count;
    c.output_count = std::ssize(typed_.outputs());
    c.metadata = metadata.data();
    c.metadata_count = std::ssize(model_.metadata);
    c.nodes = kThunk<&WriteCall::nodes>;
    c.value = kThunk<&WriteCall::value>;
    c.write_file = kThunk<&WriteCall::write_file>;
    finish(writer_.write(writer_.user, &c));
  }

 private:
  // The inputs and the outputs keep their names. Other values do where nothing else has taken them.
  void name_values() {
    names_.resize(graph_.values.size());
    for (const Port& port : typed_.inputs()) ids_[port.name] = kNone;
    for (const bool is_port : {true, false}) {
      for (ValueId id = 0; id < names_.size(); ++id) {
        const GraphValue& value = graph_.values[id];
        if (value.is_absent() || is_port != (value.is_external || value.is_fetched)) continue;
        require(!value.is_fetched || value.is_external || !ids_.contains(value.name),
                "the net overwrites its input or weight '", value.name,
                "', which is also an output");
        names_[id] = value.name.substr(0, is_port ? std::string::npos : value.name.find(" ("));
        while (!is_port && (names_[id].empty() || ids_.contains(names_[id])))
          names_[id] += concat("_", id);
        ids_[names_[id]] = id;
      }
    }
  }

  static opd_node versioned(const GraphNode& node) {
    opd_node view = *node.view->abi();
    view.type = node.view->versioned_type();
    return view;
  }

  bool is_expressed(const GraphNode& node) const {
    const opd_node view = versioned(node);
    return writer_.expresses(writer_.user, &view) != 0;
  }

  // Each value comes from the outermost node that the format has, or else from its expansion.
  void choose_nodes() {
    std::vector<const GraphNode*> writers(graph_.values.size());
    for (const GraphNode& node : graph_.nodes) {
      for (const ValueId id : node.outputs) writers[id] = &node;
    }
    for (const GraphNode& node : typed_.expanded()) {
      // An expansion may pass an input on, or find a constant.
      const auto is_made = [&](ValueId id) {
        return writers[id] != nullptr && writers[id]->position == node.position &&
               std::ranges::count(node.inputs, id) == 0 &&
               std::ranges::count(node.outputs, id) == 1;
      };
      if (!std::ranges::all_of(node.outputs, is_made) || !is_expressed(node)) continue;
      for (const ValueId id : node.outputs) writers[id] = &node;
    }
    std::unordered_set<const GraphNode*> seen;
    std::vector<std::pair<const GraphNode*, size_t>> path;
    const auto reach = [&](ValueId id) {
      if (writers[id] != nullptr && seen.insert(writers[id]).second)
        path.emplace_back(writers[id], 0);
    };
    for (const Port& port : typed_.outputs()) {
      for (reach(graph_.final_values.at(port.name)); !path.empty();) {
        const GraphNode& node = *path.back().first;
        if (const size_t next = path.back().second++; next < node.inputs.size()) {
          reach(node.inputs[next]);
          continue;
        }
        add_node(node);
        path.pop_back();
      }
    }
  }

  void add_node(const GraphNode& node) {
    std::vector<const char*>& names = blob_lists_.emplace_back();
    for (const std::vector<ValueId>* ids : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *ids) names.push_back(names_[id].c_str());
    }
    opd_node& view = views_.emplace_back(node.view->renamed(names));
    view.type = node.view->versioned_type();
    lists_[nullptr].push_back(&view);
  }

  void nodes(const opd_net* net, const opd_node* const** nodes, int64_t* count) {
    const auto [list, is_new] = lists_.try_emplace(net);
    if (is_new && net != nullptr) {
      const Graph& inner = nested_.emplace_back(
          validate({std::shared_ptr<const Net>(), &net_behind(net)}, host_.registry()));
      for (const GraphNode& node : inner.nodes)
        list->second.push_back(&views_.emplace_back(versioned(node)));
    }
    *nodes = list->second.data();
    *count = std::ssize(list->second);
  }

  const opd_value* value(const char* blob) {
    const auto found = ids_.find(text_or_empty(blob));
    if (found == ids_.end() || found->second == kNone) return nullptr;
    const GraphValue& value = graph_.values[found->second];
    if (value.is_constant) return &values_.emplace_back(value.abi());
    if (value.type.has_open_rank) return nullptr;
    ValueType& type = types_.emplace_back(value.type);
    type.shape = Shape::filled(type.shape.rank(), kUnknown);
    return &values_.emplace_back(type.abi());
  }

  void write_file(const char* suffix, const void* const* starts, const uint64_t* sizes,
                  int64_t count) {
    require(text_or_empty(suffix).find('/') == std::string::npos, "a file's suffix has a slash");
    std::vector<std::string_view> parts;
    parts.reserve(static_cast<size_t>(std::max<int64_t>(count, 0)));
    for (int64_t i = 0; i < count; ++i)
      parts.emplace_back(static_cast<const char*>(starts[i]), sizes[i]);
    host::write_file(stem_ + text_or_empty(suffix), parts);
  }

  const opd_model_writer& writer_;
  Host& host_;
  const ModelView& model_;
  TypedModel typed_;
  const Graph& graph_;
  std::vector<std::string> names_;  // by value
  std::unordered_map<std::string, ValueId> ids_;
  std::string stem_;
  // What the plugin has been shown, which must stay in place.
  std::map<const opd_net*, std::vector<const opd_node*>> lists_;
  std::deque<Graph> nested_;
  std::deque<std::vector<const char*>> blob_lists_;
  std::deque<opd_node> views_;
  std::deque<ValueType> types_;
  std::deque<opd_value> values_;
};

}  // namespace

void write_with(const WriterEntry& writer, Host& host, const ModelView& model,
                const std::string& path) {
  located([&] { return concat("cannot write ", path, " as ", writer.name); },
          [&] {
            WriteCall call(writer.abi, host, model);
            const std::filesystem::path file = std::filesystem::absolute(path);
            require(std::filesystem::is_directory(file.parent_path()), "its folder does not exist");
            replace_files(file.parent_path(),
                          [&](const std::string& draft) { call.run(draft, file.filename()); });
          });
}

void write_model(Host& host, const ModelView& model, const std::string& path) {
  if (extension_of(path) != ".onnx") return write_bundle(host.allocator(), model, path);
  write_with(host.registry().writer(kOnnxFormat), host, model, path);
}

}  // namespace opdock::host
