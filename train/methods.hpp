// The optimizers' names, their operators, and how those are wired. It is a header alone, as the
// parameter server's optimizer shares it and links nothing else of the trainer.
#pragma once

#include <algorithm>

#include "host/registry/entries.hpp"
#include "opdock/shape.hpp"

namespace opdock::train {

struct Method {
  const char* name;
  const char* type;
  float rate_sign;  // most of Caffe2's operators add rate x step
  bool is_adamw = false;

  // AdamW is Adam with another attribute, and with PyTorch's defaults.
  float weight_decay() const { return is_adamw ? 0.01F : 0; }
  void complete(std::vector<host::Attribute>& settings) const {
    if (!is_adamw) return;
    for (const host::Attribute& usual :
         {host::Attribute::integer("decoupled", 1), host::Attribute::real("epsilon", 1e-8F)}) {
      if (std::ranges::count(settings, usual.name, &host::Attribute::name) == 0)
        settings.push_back(usual);
    }
  }
};

inline constexpr Method kMethods[] = {
    {"sgd", "sgd_update", 1},     {"momentum_sgd", "MomentumSGDUpdate", 1},
    {"adagrad", "Adagrad", -1},   {"adam", "Adam", -1},
    {"adadelta", "Adadelta", -1}, {"rmsprop", "rmsprop_update", 1},
    {"ftrl", "Ftrl", 1},          {"adamw", "Adam", -1, true}};

// By its name or its operator's. Null for any other.
inline const Method* find_method(std::string_view name) {
  const auto* found = std::ranges::find_if(
      kMethods, [&](const Method& method) { return name == method.name || name == method.type; });
  return found == std::end(kMethods) ? nullptr : found;
}

// Whether a row_sparse gradient leaves all other rows as they are. That is the default wherever an
// operator can do it, whatever its own default is.
inline bool is_lazy(const host::OperatorEntry& definition,
                    const std::vector<host::Attribute>& settings) {
  const auto given = std::ranges::find(settings, "lazy_update", &host::Attribute::name);
  return definition.find_attribute("lazy_update") != nullptr &&
         (given == settings.end() ||
          (given->ints != std::vector<int64_t>{0} && given->floats != std::vector<float>{0}));
}

// The blobs around the update of one tensor.
struct UpdateBlobs {
  std::string weights;
  std::string gradient;
  std::string rate;
  std::string iteration;
  std::string prefix;  // of the state, and of outputs that nobody reads
  bool may_overwrite_gradient = false;
};

struct Update {
  struct State {
    std::string blob;
    Shape shape;
  };

  host::Operator op;
  std::vector<State> state;  // float32, which must start as zeros
};

// The operator's slots say what it takes: whatever has no blob of its own is state.
inline Update wire_update(const host::OperatorEntry& definition,
                          const std::vector<host::Attribute>& settings, float weight_decay,
                          const UpdateBlobs& blobs, const Shape& shape) {
  Update update{.op = {.type = definition.full_name()}};
  host::Operator& op = update.op;
  op.attributes = settings;
  std::map<std::string, std::string> written{{"param", blobs.weights}, {"weight", blobs.weights}};
  std::map<std::string, std::string> read{{"grad", blobs.gradient},
                                          {"lr", blobs.rate},
                                          {"alpha", blobs.rate},
                                          {"iter", blobs.iteration}};
  if (blobs.may_overwrite_gradient) written.insert(read.extract("grad"));
  for (const host::Slot& slot : definition.inputs.all()) {
    if (!read.contains(slot.name) && written.emplace(slot.name, blobs.prefix + slot.name).second) {
      // Ftrl keeps two numbers for each weight in one tensor.
      update.state.push_back(
          {written.at(slot.name), slot.name == "n_z" ? Shape(shape).append(2) : shape});
    }
    op.inputs.push_back((read.contains(slot.name) ? read : written).at(slot.name));
  }
  for (const host::Slot& slot : definition.outputs.all()) {
    if (slot.is(OPD_SLOT_OPTIONAL)) continue;
    op.outputs.push_back(written.contains(slot.name) ? written.at(slot.name)
                                                     : concat(blobs.prefix, "unused/", slot.name));
  }

  const auto once = [](const std::vector<std::string>& list, const std::string& blob) {
    return std::ranges::count(list, blob) == 1;
  };
  require(once(op.inputs, blobs.weights) && once(op.inputs, blobs.gradient) &&
              once(op.inputs, blobs.rate) && once(op.outputs, blobs.weights) &&
              !definition.is(OPD_OPERATOR_SIDE_EFFECT),
          op.type,
          " is no optimizer: that takes param or weight, grad and lr, and gives the first back");
  for (const Update::State& state : update.state) {
    require(once(op.outputs, state.blob), op.type, " never gives back its state '",
            state.blob.substr(blobs.prefix.size()), "': it needs an output of that name");
  }
  if (is_lazy(definition, settings) && op.find("lazy_update") == nullptr) {
    op.set(host::Attribute::integer("lazy_update", 1));
  }
  const host::AttributeSpec* decay = definition.find_attribute("wd");
  if (decay == nullptr) decay = definition.find_attribute("weight_decay");
  require(decay != nullptr || weight_decay == 0, op.type,
          " has no attribute weight_decay or wd, so it takes no weight decay");
  // The operator's own default would otherwise decay the weights that are to be spared.
  const bool decays_by_default = decay != nullptr && decay->default_value &&
                                 decay->default_value->floats != std::vector<float>{0};
  if (weight_decay != 0 || decays_by_default)
    op.set(host::Attribute::real(decay->name, weight_decay));
  return update;
}

}  // namespace opdock::train
