// What `bench` and `inspect` look at: a model's net, or a job's training step.
#pragma once

#include "cli/setup.hpp"
#include "train/prepared_job.hpp"

namespace opdock::cli {

class Subject {
 public:
  // A job is fed with its first batch. No file is written.
  Subject(const Arguments& arguments, LoadedModel::Use use);

  host::Host& host() { return model_ ? *model_->host : *host_; }
  host::Session& session() { return model_ ? model_->ready->session : replica_->backward(); }

 private:
  std::optional<LoadedModel> model_;
  // Or else these.
  std::unique_ptr<host::Host> host_;
  train::Job job_;
  train::Team alone_;
  std::optional<train::PreparedJob> prepared_;
  std::unique_ptr<train::Replica> replica_;
};

}  // namespace opdock::cli
