#include "host/passes/net_queries.hpp"

#include <algorithm>

#include "host/passes/nested.hpp"
#include "host/passes/passes.hpp"
#include "host/passes/scopes.hpp"

namespace opdock::host {
namespace {

bool comes_from_inference(const GraphNode& writer, ValueId id) {
  const auto output = std::ranges::find(writer.outputs, id) - writer.outputs.begin();
  return writer.output_slot(static_cast<size_t>(output)).is(OPD_SLOT_INFERRED);
}

}  // namespace

const Net& net_behind(const opd_net* net) {
  static const Net kEmpty;
  return net == nullptr ? kEmpty : *reinterpret_cast<const Net*>(net);
}

const opd_net_binding* NetQueries::list_blobs(const Registry& registry, const opd_net* net) {
  const BlobUses uses = blob_uses(net_behind(net), registry);
  Listing& listing = listings_.emplace_back();
  listing.names.assign(uses.read.begin(), uses.read.end());
  listing.names.insert(listing.names.end(), uses.written.begin(), uses.written.end());
  for (const std::string& name : listing.names) listing.pointers.push_back(name.c_str());
  listing.abi = {sizeof listing.abi, listing.pointers.data(),
                 listing.pointers.data() + uses.read.size(), static_cast<int32_t>(uses.read.size()),
                 static_cast<int32_t>(uses.written.size())};
  return &listing.abi;
}

void NetQueries::infer(Host& host, const Graph& graph, const GraphNode& node,
                       const opd_value* const* inputs, const opd_net* net,
                       const opd_net_binding* binding, const opd_value* const* feeds,
                       const opd_value** fetches) {
  NestedNet nested(host, graph, node, inputs, net, binding, feeds);
  nested.options.rewrite = false;
  const Graph inner = analyse(nested.net, host, nested.workspace, nested.options, graph.evaluate);
  const std::vector<size_t> writers = inner.writers();
  for (const std::string& name : nested.fetches) {
    auto& [value, view] = descriptions_.emplace_back();
    bool is_inferred = false;
    if (const auto found = inner.final_values.find(name); found != inner.final_values.end()) {
      const ValueId id = found->second;
      value.type = inner.values[id].type;
      is_inferred = writers[id] != kNone && comes_from_inference(inner.nodes[writers[id]], id);
      if (is_inferred) value.inferred_contents = inner.values[id].inferred_contents;
    }
    view = value.abi();
    if (is_inferred) view.flags |= OPD_VALUE_CONSTANT;
    if (value.type.has_open_rank) view.rank = OPD_UNKNOWN_RANK;
    *fetches++ = &view;
  }
}

void NetQueries::clear() {
  listings_.clear();
  descriptions_.clear();
}

}  // namespace opdock::host
