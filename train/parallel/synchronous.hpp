// Data parallelism: each rank takes a slice of every batch, and all make the same update.
#pragma once

#include "train/job.hpp"
#include "train/parallel/exchange.hpp"
#include "train/parallel/ranks.hpp"
#include "train/team.hpp"

namespace opdock::train {

class SynchronousTeam final : public Team {
 public:
  // The job must outlive it.
  SynchronousTeam(const Job& job, std::unique_ptr<Ranks> ranks)
      : job_(job), ranks_(std::move(ranks)), exchange_{.ranks = ranks_->size()} {}

  Ranks& ranks() { return *ranks_; }
  // Before the job, on all ranks: lets gradients go from GPU to GPU, if NCCL can join their
  // devices.
  void use_nccl_if_possible(host::Host& host, const host::PlanOptions& plan);
  // Makes the step that is under way fail soon. Any thread may call it.
  void cancel_step();

  Shard shard() const override { return {ranks_->rank(), ranks_->size(), true}; }
  host::Net arrange(Model& model, const TrainingStep& step) override;
  void equip(Replica& replica) override;
  void expect(const Course& course, int64_t steps) override;
  void start(Replica& replica, std::string& position) override;
  Tally step(Replica& replica, const Batch& batch) override;
  bool agree_to_stop(bool is_asked) override;

 private:
  Tally train_cancellably(Replica& replica);

  const Job& job_;
  const Model* model_ = nullptr;
  std::unique_ptr<Ranks> ranks_;
  Exchange exchange_;
  host::Blob* share_ = nullptr;
  bool is_asked_to_stop_ = false;
  bool is_any_asked_to_stop_ = false;
  std::mutex running_mutex_;
  host::Session* running_ = nullptr;
};

}  // namespace opdock::train
