// From a live workspace and net to model files.
#pragma once

#include "host/core/workspace.hpp"
#include "host/host.hpp"
#include "host/model/bundle.hpp"
#include "host/passes/options.hpp"

namespace opdock::host {

struct ExportOptions {
  // Blobs that are not weights, though the workspace holds them. What it lacks is an input anyway.
  // One that is frozen is stored too, and serves when it is not fed.
  std::vector<Port> inputs;
  std::vector<std::string> outputs;  // by default the net's
  Metadata metadata;
  std::optional<NetType> net_type;  // by default the net's
  bool has_signature = false;       // the inputs keep their types, whatever is fed
};

// The operators and weights that the outputs need, with no device named. It borrows from the
// workspace, whose blobs may be on any device.
ModelView extract_model(Host& host, Workspace& workspace, const Net& net,
                        const ExportOptions& options);

// Without inputs to infer them from, outputs keep the types that they were loaded with.
void keep_declared_outputs(ModelView& model, const std::vector<Port>& declared);

// Adds the part of a front that makes the model's inputs, and borrows the weights that it reads.
void add_front(ModelView& model, const Front& front, Workspace& weights);

// A copy of a tensor of any storage, from any device.
Value dense_on_cpu(Allocator& allocator, const Value& given);

// Sparse weights become dense, and float16 ones float32 where the outputs keep their types.
Net init_net_of(Host& host, const ModelView& model);

inline constexpr const char* kInitNetFile = "init_net.pb";
inline constexpr const char* kPredictNetFile = "predict_net.pb";

// A model as Caffe2 loads it, which has no place for metadata.
struct TwoNets {
  // Throws if they cannot hold the weights.
  TwoNets(Host& host, const ModelView& model);
  // For the draft of replace_files.
  void write_into(const std::string& folder) const;

  std::string init;
  std::string predict;
};

// Replaces both files at once.
void write_two_nets(Host& host, const ModelView& model, const std::string& folder);

}  // namespace opdock::host
