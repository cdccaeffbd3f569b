#include "pserver/optimizer/config.hpp"

#include <cmath>

#include "host/core/text.hpp"
#include "host/net/net_json.hpp"
#include "train/methods.hpp"

namespace opdock::pserver {
namespace {

constexpr size_t kLargestConfig = 1 << 16;

float amount_at(const host::JsonPath& json) {
  const auto amount = static_cast<float>(json.real());
  if (amount < 0 || !std::isfinite(amount)) {
    json.refuse("should be a finite number that is not negative");
  }
  return amount;
}

// Any member that is not among `keys` is an attribute. The config's own keys stand for `hidden`.
host::Operator operator_at(const host::JsonPath& json, const host::OperatorEntry& definition,
                           std::vector<std::string> keys, const std::vector<std::string>& hidden) {
  host::Operator op;
  for (const host::AttributeSpec& spec : definition.attributes) {
    if (std::ranges::count(keys, spec.name) + std::ranges::count(hidden, spec.name) > 0) continue;
    keys.push_back(spec.name);
    if (json.has(spec.name)) op.set(host::attribute_from_json(spec.name, json[spec.name]));
  }
  json.allow_only(keys);
  return op;
}

OptimizerConfig config_at(const host::JsonPath& json, const host::Registry& registry) {
  OptimizerConfig config;
  std::string type = json["type"].text();
  const train::Method* method = train::find_method(type);
  if (method != nullptr) {
    type = method->type;
    config.rate_sign = method->rate_sign;
  }
  config.update = operator_at(json, registry.at(type), {"type", "rate", "weight_decay", "schedule"},
                              {"lr", "alpha", "wd"});
  config.update.type = type;
  if (method != nullptr) {
    method->complete(config.update.attributes);
    config.weight_decay = method->weight_decay();
  }
  config.rate = amount_at(json["rate"]);
  if (json.has("weight_decay")) config.weight_decay = amount_at(json["weight_decay"]);
  if (json.has("schedule")) {
    config.schedule = operator_at(json["schedule"], registry.at("LearningRate"), {}, {"base_lr"});
    config.schedule->type = "LearningRate";
    config.schedule->set(host::Attribute::real("base_lr", 1));
  }
  return config;
}

}  // namespace

OptimizerConfig parse_optimizer_config(std::string_view text, const host::Registry& registry) {
  require(text.size() <= kLargestConfig, "the optimizer's config is longer than ", kLargestConfig,
          " bytes");
  return host::located([] { return "the optimizer's config"; },
                       [&] { return config_at(host::JsonPath(host::parse_json(text)), registry); });
}

}  // namespace opdock::pserver
