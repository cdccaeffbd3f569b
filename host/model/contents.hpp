// What model files hold, whatever their format.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "host/core/value.hpp"
#include "host/model/front.hpp"

namespace opdock::host {

// An input or an output of a model.
struct Port {
  std::string name;
  // Where the files tell it. The dtype may be none, and dimensions may be unknown.
  std::optional<ValueType> type;
  // None, or one for each dimension: its symbol, such as "batch", or an empty one.
  std::vector<std::string> dim_names;
};

// "float32[batch, 3]", or as much of that as is known.
std::string type_text(const Port& port);

// Throws unless a type that a file gives is one of a tensor, in which anything may be unknown.
void check_stored_type(const ValueType& type);
// The same, but nothing may be unknown.
void check_weight_type(const ValueType& type);
// Throws for a bool that is neither 0 nor 1.
void check_elements(DType dtype, std::string_view bytes);

using Metadata = std::map<std::string, std::string, std::less<>>;

// A plugin that a model needed when it was exported.
struct PluginNeed {
  std::string name;
  std::string version;
  std::set<std::string> operators;  // that the net names, and that it defines
  // Others that a plan needed it for: those that expansions emit, and those that only its kernels
  // take.
  std::set<std::string> serves;
};

struct ModelContents {
  std::map<std::string, Value> weights;
  Net init;  // runs on the weights
  Net net;
  Front front;
  // Empty unless the format declares them.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  // The file lists all inputs, and their types are rules, not those of a sample.
  bool has_signature = false;
  Metadata metadata;
  // For messages.
  std::vector<PluginNeed> plugins;
  std::string init_origin;
  std::string net_origin;
};

}  // namespace opdock::host
