// What a descriptor of the graph API points to.
#pragma once

#include <map>

#include "descriptors.hpp"

namespace opdock::emulator {

// The heuristics rank them in this order. The first fails if it is run, and the second rounds
// float32 factors to TF32.
enum class Engine { unrepeatable, tensor_cores, plain, count };

struct BackendPart {
  cudnnBackendDescriptorType_t type;
  bool is_final = false;
  std::map<int, std::vector<int64_t>> numbers;  // addresses and enums too
  std::map<int, std::vector<BackendPart>> parts;
  Engine engine = Engine::plain;

  int64_t number(int name) const { return numbers.at(name).at(0); }
  const BackendPart& part(int name) const { return parts.at(name).at(0); }
};

// These throw std::out_of_range where an attribute is missing.
cudnnStatus_t check_graph(const BackendPart& graph);
cudnnStatus_t check_support(const BackendPart& graph, Engine engine);
int64_t workspace_of(const BackendPart& graph);
cudnnStatus_t run_graph(cudnnHandle_t handle, const BackendPart& graph, Engine engine,
                        const BackendPart& pack);

}  // namespace opdock::emulator
