#include "train/parallel/synchronous.hpp"

#include "host/core/text.hpp"
#include "train/accumulation.hpp"
#include "train/parallel/recipe.hpp"

namespace opdock::train {

void SynchronousTeam::use_nccl_if_possible(host::Host& host, const host::PlanOptions& plan) {
  const std::string name = plan.device.empty() ? "cpu" : plan.device;
  host.load_device_plugin(name);
  host.device(name);
  const host::DeviceOption device = host::DeviceOption::named(name);
  const std::optional<std::string> refusal = ranks_->join_gpus(name);
  if (!refusal) exchange_.gpu = device;
  // Other kinds of device have no better way.
  if (!refusal || !device.kind.ends_with("cuda")) return;
  const std::string fallback = "gradients go through the host's memory: " + *refusal;
  require(plan.fallback != host::FallbackPolicy::fail,
          "the fallback policy is 'fail', and this is one: ", fallback);
  if (plan.fallback == host::FallbackPolicy::warn && is_first()) {
    host.log(OPD_LOG_WARNING, fallback);
  }
}

host::Net SynchronousTeam::arrange(Model& model, const TrainingStep& step) {
  model_ = &model;
  scale_gradients(model.accumulation, kShareBlob);
  host::Net net = with_exchange(step, exchange_);
  // The name keys the random streams, and the ranks are not to drop out alike.
  if (!is_first()) net.name += concat("_rank", ranks_->rank());
  return net;
}

void SynchronousTeam::equip(Replica& replica) {
  ranks_->lend_worlds(replica.workspace());
  share_ = &replica.workspace().create(kShareBlob);
  share_->edit() = host::Value(replica.host().allocator(), DType::float32, {});
}

// Each process has read files of its own.
void SynchronousTeam::expect(const Course& course, int64_t /*steps*/) {
  for (const RecipePart& part : recipe_of(job_, *model_, course)) {
    ranks_->require_same(part.name, part.text);
  }
}

void SynchronousTeam::start(Replica& replica, std::string& position) {
  std::string types;
  for (const std::string& blob : replica.state()) {
    types += concat(blob, " ", replica.workspace().get(blob).type(), "\n");
  }
  ranks_->require_same("model or optimizer", types);
  for (const std::string& blob : replica.state()) {
    host::located([&] { return concat("sending '", blob, "' to all ranks"); },
                  [&] { ranks_->broadcast(replica.workspace().at(blob).edit()); });
  }
  ranks_->broadcast(position);
}

Tally SynchronousTeam::step(Replica& replica, const Batch& batch) {
  *share_->edit().data<float>() = static_cast<float>(static_cast<double>(batch.weight) /
                                                     static_cast<double>(batch.whole_weight));
  replica.feed(batch.examples);
  Tally own = train_cancellably(replica);
  if (batch.weight == 0) own = {};
  double sums[] = {own.weight, own.loss, own.score, is_asked_to_stop_ ? 1.0 : 0.0};
  ranks_->sum(sums);
  is_any_asked_to_stop_ = sums[3] > 0;
  return {sums[0], sums[1], sums[2]};
}

// The request travels with the next step's metrics, which saves a round trip in every step.
bool SynchronousTeam::agree_to_stop(bool is_asked) {
  is_asked_to_stop_ = is_asked;
  return is_any_asked_to_stop_;
}

Tally SynchronousTeam::train_cancellably(Replica& replica) {
  const auto announce = [this](host::Session* session) {
    const std::lock_guard lock(running_mutex_);
    running_ = session;
  };
  announce(&replica.training());
  try {
    const Tally tally = replica.train();
    announce(nullptr);
    return tally;
  } catch (...) {
    announce(nullptr);
    throw;
  }
}

void SynchronousTeam::cancel_step() {
  const std::lock_guard lock(running_mutex_);
  if (running_ != nullptr) running_->cancel();
}

}  // namespace opdock::train
