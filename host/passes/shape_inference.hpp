// Calls an operator's inference, in a pass, at binding, or before a kernel whose shapes were not
// known then.
#pragma once

#include <vector>

#include "host/host.hpp"
#include "host/passes/graph.hpp"
#include "host/passes/net_queries.hpp"
#include "host/registry/call.hpp"

namespace opdock::host {

// Allocates nothing once it has seen a node, so that a run can keep one.
class ShapeInference : Call {
 public:
  struct Output {
    ValueType type;  // dense: storage is inferred separately
    bool has_contents = false;
    std::vector<std::byte> contents;
  };

  ShapeInference(Host& host, const Graph& graph) : host_(host), graph_(graph) {}

  // Makes room for the results that the graph has for this node, as seeing it would.
  void reserve(const GraphNode& node);
  // The result is valid until the next call.
  std::span<const Output> run(const GraphNode& node, const opd_value* const* inputs);

 private:
  friend class Call;
  Output& output(int32_t index);
  void set_output(int32_t index, const opd_value* description);
  void contents(int32_t index, void** elements);
  void read_file(const char* path, const void** bytes, uint64_t* size);
  const void* find_interface(const char* name, int32_t version);
  void list_blobs(const opd_net* net, const opd_net_binding** blobs);
  void infer_nested(const opd_net* net, const opd_net_binding* binding,
                    const opd_value* const* feeds, const opd_value** fetches);

  Host& host_;
  const Graph& graph_;
  // The call in progress, and the descriptions that it has been given.
  const GraphNode* node_ = nullptr;
  const opd_value* const* inputs_ = nullptr;
  NetQueries queries_;
  std::list<std::string> files_;
  std::vector<Output> room_;  // only grows
  std::span<Output> outputs_;
};

// Infers a node, and writes the results into the graph. Returns whether readers of its outputs may
// now come to other results.
bool describe_results(Graph& graph, const GraphNode& node, ShapeInference& inference,
                      std::span<const opd_storage> storages);

}  // namespace opdock::host
