// An optimizer's settings, which are JSON; docs/parameter-server.md lists the keys.
#pragma once

#include <optional>
#include <string_view>

#include "host/net/net.hpp"
#include "host/registry/registry.hpp"

namespace opdock::pserver {

struct OptimizerConfig {
  host::Operator update;  // its type and its settings, but for weight decay
  float rate = 0;
  float rate_sign = 1;  // what the operator wants of its rate
  float weight_decay = 0;
  std::optional<host::Operator> schedule;  // a LearningRate whose base is 1
  float rate_multiplier = 1;
  float decay_multiplier = 1;
};

OptimizerConfig parse_optimizer_config(std::string_view text, const host::Registry& registry);

}  // namespace opdock::pserver
