// Calls an operator's inference, at planning or before a kernel whose shapes were not known then.
#pragma once

#include <vector>

#include "host/passes/graph.hpp"
#include "host/registry/abi_struct.hpp"

namespace opdock::host {

// Allocates nothing once it has seen a node, so that a run can keep one.
class ShapeInference : Call {
 public:
  struct Output {
    ValueType type;  // dense: storage is inferred separately
    bool has_contents = false;
    std::vector<std::byte> contents;
  };

  explicit ShapeInference(const Registry& registry) : registry_(registry) {}

  // The result is valid until the next call.
  const std::vector<Output>& run(const GraphNode& node, const opd_value* const* inputs);

 private:
  friend class Call;
  Output& output(int32_t index);
  void set_output(int32_t index, const opd_value* description);
  void contents(int32_t index, void** elements);

  const Registry& registry_;
  std::vector<Output> outputs_;
};

}  // namespace opdock::host
