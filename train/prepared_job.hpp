// A job's data and nets, before anything is trained or written.
#pragma once

#include "train/job.hpp"
#include "train/team.hpp"

namespace opdock::train {

// Puts the nets on a device, unless its name is empty, and loads the plugins that they then need.
void place_model(Model& model, host::Host& host, const std::string& device);

// The host, the job and the team must outlive it, and it its replicas.
class PreparedJob {
 public:
  // The plan's fetches and seed are the job's.
  PreparedJob(host::Host& host, const Job& job, host::PlanOptions plan, Team& team);

  // With new parameters, and fed with the first batch.
  std::unique_ptr<Replica> make_replica() const;

  TrainingData data;
  // Null for large data.
  std::unique_ptr<PartCache> train_cache;
  std::unique_ptr<PartCache> validation_cache;
  int64_t steps_per_epoch = 0;
  Model model;

 private:
  host::Host& host_;
  host::PlanOptions plan_;
  Team& team_;
  Examples first_batch_;
  host::Net step_;
};

}  // namespace opdock::train
