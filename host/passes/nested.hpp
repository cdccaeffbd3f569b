// A net in a node's attribute, made ready to be analysed or planned.
#pragma once

#include "host/host.hpp"
#include "host/passes/graph.hpp"
#include "opdock/abi/nested.h"

namespace opdock::host {

// Nets that are given as text get past the readers' own check.
void check_nesting(int nesting);

// Where a view's elements are: on the CPU, or else on `device`.
Location location_of(const opd_value* view, Device* device);

// Of a dense tensor or an object that a plugin describes.
ValueType type_of_feed(const Host& host, const opd_value* view);

// For a feed that a plugin calls constant.
void freeze_copy(Blob& blob, Allocator& allocator, const Tensor& tensor);

struct NestedNet {
  // `inputs` are the node's as the plugin was shown them. A feed that is one of its constants is
  // shared.
  NestedNet(Host& host, const Graph& graph, const GraphNode& node, const opd_value* const* inputs,
            const opd_net* given, const opd_net_binding* binding, const opd_value* const* feeds);

  std::shared_ptr<const Net> net;
  Device* device;                  // the node's
  Workspace workspace;             // the feeds, read-only; all but the constants lack contents
  std::vector<std::string> feeds;  // an empty name for one of the node's constants
  std::vector<std::string> fetches;
  PlanOptions options;  // its fetches are those of the above that are fed or written
};

}  // namespace opdock::host
