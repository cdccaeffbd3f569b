// One copy of a model that is being trained: its workspace and sessions.
#pragma once

#include "host/run/session.hpp"
#include "train/model/model.hpp"
#include "train/run/metrics.hpp"
#include "train/stage_times.hpp"

namespace opdock::train {

// The host and the model must outlive it.
class Replica {
 public:
  // Runs the init net. `step` has the outputs of the model's forward net, and perhaps more.
  Replica(host::Host& host, const Model& model, host::Net step, host::PlanOptions options);

  host::Host& host() { return host_; }
  const Model& model() const { return model_; }
  const host::PlanOptions& options() const { return options_; }
  host::Workspace& workspace() { return workspace_; }
  host::Session& training() { return training_; }
  // The one that holds the backward pass.
  host::Session& backward() { return accumulation_ ? *accumulation_ : training_; }
  const host::Session& evaluation() const { return evaluation_; }
  // All that the init net creates.
  const std::vector<std::string>& state() const { return state_; }
  uint64_t& training_runs() { return workspace_.run_counter(step_->name); }
  uint64_t& evaluation_runs() { return workspace_.run_counter(model_.evaluate.name); }

  void feed(const Examples& examples);
  // The time that feeding has taken since the last call.
  double take_feed_seconds() { return std::exchange(feed_seconds_, 0); }
  // Fails now where a later run would. It needs some examples to be fed.
  void plan();
  // These take the examples that have been fed, of which there must be some.
  Tally train();
  Tally evaluate();
  // In place of train, where a device may work on one step while the next is fed and begun. Until
  // each has been ended, oldest first, only `feed` may touch the workspace.
  bool can_overlap() const { return !accumulation_ && !options_.device.empty(); }
  void begin_step();
  Tally end_step();
  // Adds the gradients of what the workspace holds to the sums, as that part of the next step.
  Tally accumulate(float share, int64_t part);
  // Trains too, and names the first operator that gives NaN or infinity, if one does.
  std::optional<std::string> train_and_inspect();

 private:
  void feed_part(int64_t first, int64_t count);
  const host::Value* label_weights();
  Tally tally_of(const host::Session& session) {
    return tally_of(session, workspace_.get(kLabelBlob), label_weights());
  }
  Tally tally_of(const host::Session& session, const host::Value& labels,
                 const host::Value* label_weights) const;

  host::Host& host_;
  const Model& model_;
  std::shared_ptr<const host::Net> step_;
  host::PlanOptions options_;
  std::vector<std::string> state_;
  host::Workspace workspace_;
  host::Session training_;
  host::Session evaluation_;
  // With accumulation, a copy of the examples that have been fed is kept.
  std::optional<host::Session> accumulation_;
  Examples whole_;
  Examples part_;
  std::deque<Tally> finished_;  // of steps that have been begun
  double feed_seconds_ = 0;
};

// Of a value on the CPU.
bool is_finite(const host::Value& value);

}  // namespace opdock::train
