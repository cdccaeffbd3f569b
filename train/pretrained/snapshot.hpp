// A model as it is exported: with its adapters merged, and without what only training needs.
#pragma once

#include "host/model/exporter.hpp"
#include "host/model/model.hpp"
#include "train/run/replica.hpp"

namespace opdock::train {

// It borrows the replica's parameters as frozen blobs, so it is valid until the next step.
class Snapshot {
 public:
  // Of the prediction net.
  explicit Snapshot(Replica& replica);
  // Of a layer's whole file, with its own inputs, outputs and names.
  Snapshot(Replica& replica, const PretrainedPart& part);

  host::Workspace& blobs() { return blobs_; }
  const host::Net& net() const { return net_; }
  // With these inputs, unless it is a file's.
  host::ModelView view(host::ExportOptions options = {});

 private:
  void borrow(const std::string& name, const host::Value& value);
  void bake(const std::vector<std::string>& baked);

  host::Host& host_;
  const host::Model* file_ = nullptr;
  host::Net net_;
  host::Workspace blobs_;
};

}  // namespace opdock::train
