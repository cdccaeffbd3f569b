#include "host/passes/nested.hpp"

#include "host/core/abi_struct.hpp"
#include "host/core/limits.hpp"
#include "host/passes/net_queries.hpp"
#include "host/passes/scopes.hpp"
#include "opdock/random.hpp"

namespace opdock::host {
namespace {

void note_writes(const Net& net, std::set<std::string>& names) {
  for (const Operator& op : net.operators) {
    names.insert(op.outputs.begin(), op.outputs.end());
    for (const Attribute& attribute : op.attributes) {
      for (const Net& inner : attribute.nets) note_writes(inner, names);
    }
  }
}

}  // namespace

void freeze_copy(Blob& blob, Allocator& allocator, const Tensor& tensor) {
  Value& value = blob.edit() = Value(allocator, tensor.dtype(), tensor.shape());
  std::copy_n(tensor.bytes(), tensor.byte_size(), value.tensor().bytes());
  blob.freeze();
}

void check_nesting(int nesting) {
  require(nesting <= kMaxNetNesting, "nets are nested deeper than the limit of ", kMaxNetNesting);
}

ValueType type_of_feed(const Host& host, const opd_value* view) {
  ValueType type = ValueType::of(Tensor(view));
  if (view->kind != OPD_OBJECT) return type;
  type.kind = OPD_OBJECT;
  type.type_name =
      host.registry().type(required_text(view->type_name, "an object's type")).name.c_str();
  return type;
}

Location location_of(const opd_value* view, Device* device) {
  if (device == nullptr || view->device == nullptr || std::string_view(view->device) == "cpu")
    return {nullptr, view->data};
  return {device, view->buffer, view->byte_offset};
}

NestedNet::NestedNet(Host& host, const Graph& graph, const GraphNode& node,
                     const opd_value* const* inputs, const opd_net* given,
                     const opd_net_binding* given_binding, const opd_value* const* given_feeds)
    : device(node.device), options(graph.options) {
  check_nesting(++options.nesting);
  auto own = std::make_shared<Net>(net_behind(given));
  if (!own->device) own->device = node.op->device ? node.op->device : graph.net->device;
  net = own;

  const opd_net_binding binding = read_struct(given_binding, "a nested net's binding");
  const auto values = items(given_feeds, binding.feed_count);
  const std::span known(inputs, node.inputs.size());
  std::set<std::string> available;
  for (const char* feed : items(binding.feeds, binding.feed_count)) {
    const std::string name = text_or_empty(feed);
    const opd_value* value = values[feeds.size()];
    require(value != nullptr, "the feed '", name, "' of a nested net is null");
    available.insert(name);
    const auto input = std::ranges::find(known, value);
    const GraphValue* planned =
        input == known.end() ? nullptr : &graph.values[node.inputs[input - known.begin()]];
    if (planned != nullptr && planned->is_constant) {
      workspace.link(name, *planned->source);
      feeds.emplace_back();
    } else if (Tensor(value).is_constant() && value->data != nullptr) {
      freeze_copy(workspace.create(name), host.allocator(), Tensor(value));
      feeds.push_back(name);
    } else {
      // While a kernel runs, its inputs have sizes that planning may not have known.
      const bool is_dense = planned == nullptr || planned->type.is_dense();
      workspace.create(name).lend_at(is_dense ? type_of_feed(host, value) : planned->type,
                                     {location_of(value, device).device});
      feeds.push_back(name);
    }
  }
  note_writes(*net, available);
  options.fetches.clear();
  for (const char* fetch : items(binding.fetches, binding.fetch_count)) {
    fetches.push_back(text_or_empty(fetch));
    if (available.contains(fetches.back())) options.fetches.push_back(fetches.back());
  }
  options.store_all = options.separate_fetches = false;
  options.fetch_to_cpu = device == nullptr;
  options.variable_inputs.clear();
  options.hides_sizes = false;
  options.net_type = NetType::simple;
  options.seed = RandomStream(options.seed).word(node.position);
}

}  // namespace opdock::host
