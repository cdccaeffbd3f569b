// Reverse-mode differentiation.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "host/net/net.hpp"
#include "host/registry/registry.hpp"

namespace opdock::host {

struct GradientRequest {
  // Outputs whose gradient is all ones, unless they have a seed.
  std::vector<std::string> losses;
  // Outputs, each with the blob that will be fed as its gradient.
  std::map<std::string, std::string> seeds;
  // The blobs to differentiate by, as the net first reads or writes them.
  std::vector<std::string> inputs;
  int nesting = 0;  // the nets around this one
};

struct Differentiated {
  // The forward operators, then the backward ones, which are marked as gradients.
  Net net;
  // For each requested input that a gradient reaches, a blob of its own that holds it.
  std::map<std::string, std::string> gradients;
};

Differentiated differentiate(const Net& net, const Registry& registry,
                             const GradientRequest& request);

}  // namespace opdock::host
