// Fine-tuning a model file on batches that the caller brings. docs/fine-tuning.md has the settings.
#pragma once

#include "train/job.hpp"
#include "train/pretrained/model_layer.hpp"
#include "train/pretrained/snapshot.hpp"

namespace opdock::train {

// One thread at a time may use it. The host must outlive it. Its nets are built for the first batch
// that has labels, and then serve batches of any size.
class Tuner {
 public:
  struct Input {
    std::string name;  // one of the file's inputs, or "label"
    Tensor tensor;
  };
  using Batch = std::span<const Input>;
  using Results = std::map<std::string, host::Value>;

  Tuner(host::Host& host, const std::string& path, std::string_view settings,
        host::PlanOptions options);

  // The file's weights that train, and its adapters.
  const std::vector<Parameter>& trained() const { return tuning_.parameters(); }
  int64_t steps() const { return steps_; }

  // Throws unless a batch may have it.
  void require_input(const std::string& name) const;

  // These two return the mean loss.
  float step(Batch batch);
  float evaluate(Batch batch);
  Results predict(Batch batch);
  // Of the mean loss, by the names of the weights, all dense. It changes nothing.
  Results gradients(Batch batch);

  void save(const std::string& path);
  void save_checkpoint(const std::string& path);
  void load_checkpoint(const std::string& path);

 private:
  struct Predictor;

  void feed(Batch batch, host::Workspace& workspace) const;
  void prepare(Batch batch);
  void build(host::Workspace& batch, std::vector<host::Port> inputs);
  Replica& replica(const char* wish);
  bool is_whole_file() const { return layers_.empty() && layer_.pool == Pool::none; }
  void require_finite_weights() const;
  std::vector<std::string> saved_blobs() const;
  std::string identity() const;

  host::Host& host_;
  host::PlanOptions options_;
  host::Json settings_;
  ModelLayerSettings layer_;
  Tuning tuning_;
  LayerSpec first_;
  std::vector<LayerSpec> layers_;  // after it
  host::Operator loss_;
  OptimizerSpec optimizer_;
  Schedule schedule_;
  int64_t planned_steps_ = 0;
  int64_t last_update_ = INT64_MAX;  // after which the rate is 0

  // Of the first batch.
  std::vector<host::Port> inputs_;
  host::ValueType label_type_;
  Model model_;
  TrainingStep step_;
  std::unique_ptr<Replica> replica_;
  std::shared_ptr<Predictor> predictor_;  // until the next step
  int64_t steps_ = 0;
};

}  // namespace opdock::train
