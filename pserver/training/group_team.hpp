// Trains a job as one worker group of a cluster.
#pragma once

#include "pserver/client/client.hpp"
#include "pserver/client/roster.hpp"
#include "pserver/training/local_weights.hpp"
#include "pserver/training/run_note.hpp"
#include "train/run/position.hpp"
#include "train/trainer.hpp"

namespace opdock::pserver {

// Every group sees all batches, and trains on those whose turn it is, so the job's batch size and
// schedule keep their meaning. The first trains again what the servers lose. The job and the
// options must outlive it.
class GroupTeam : public train::Team {
 public:
  GroupTeam(const train::Job& job, const train::TrainOptions& options, const Cluster& cluster,
            int group);

  bool is_first() const override { return group_ == 0; }
  host::Net arrange(train::Model& model, const train::TrainingStep& step) override;
  void lend_batches(const train::BatchSource& source) override { batches_from_ = source; }
  void expect(const train::Course& course, int64_t steps) override;
  void start(train::Replica& replica, std::string& position) override;
  train::Tally step(train::Replica& replica, const train::Batch& batch) override;
  bool can_stop_early() const override { return false; }
  bool finish(train::Replica& replica) override;
  void settle(train::Replica& replica) override;
  uint64_t outside_state() override { return client_.term(); }
  int64_t steps_in_doubt() override { return std::max<int64_t>(step_ - first_in_doubt_, 0); }
  void doubt(int64_t steps) override { doubted_at_start_ = steps; }

 protected:
  // The term of the servers with which that position was saved, or 0.
  uint64_t term_in(const std::string& position) const;

 private:
  void initialize_servers(const std::string& origin);
  void check_servers(const std::string& position);
  bool is_stopped() const { return options_.stop != nullptr && *options_.stop; }
  void read_run_note();
  void refuse_rival();
  train::Tally train_on(train::Replica& replica, const train::Batch& batch, int64_t step);
  void fetch_weights();
  void transfer(std::span<const Pulled> weights);
  void wait_for(int group, int64_t step);
  void let_replicas_agree(host::Host& host);

  // The first group's, in group_recovery.cpp. They deal with the steps before the given one.
  void train_lacking(train::Replica& replica, const TurnSet& taken, int64_t end);
  void catch_up(train::Replica& replica, int64_t step);
  // False if it has been stopped.
  bool fetch_complete_weights(train::Replica& replica);

  const train::Job& job_;
  const train::TrainOptions& options_;
  const int group_;
  Client client_;
  Roster roster_;
  std::optional<SharedModel> model_;
  std::optional<Workers> workers_;
  std::deque<LocalWeights> weights_;
  const train::Model* whole_model_ = nullptr;
  train::BatchSource batches_from_;
  train::Course course_;
  std::string recipe_;
  RunNote run_;
  int64_t steps_ = 0;        // of the whole job
  int64_t origin_step_ = 0;  // at which the servers were initialised
  int64_t step_ = 0;         // of the job
  int64_t first_step_ = 0;
  // The last batch's gradients travel with the request for the next one's weights.
  std::vector<Pushed> gradients_;
  int64_t step_of_gradients_ = 0;
  train::Tally last_tally_;

  int64_t doubted_at_start_ = 0;
  int64_t first_in_doubt_ = 0;  // the servers had all earlier batches when they were last asked
  bool lacked_last_time_ = false;
  Time next_catch_up_;
  Time quiet_until_;
  bool has_nothing_left_ = false;  // when it started, and has not finished since
  bool is_complete_ = false;       // the replica has the weights after all batches
};

}  // namespace opdock::pserver
