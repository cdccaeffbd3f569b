#include "pserver/server/coordinator.hpp"

#include "opdock/error.hpp"
#include "pserver/protocol/limits.hpp"

namespace opdock::pserver {

uint64_t Coordinator::elect(uint64_t client, uint64_t given_up, Time now) {
  const std::lock_guard lock(mutex_);
  const bool is_winner = term_ != 0 && client == winner_;
  if (is_closed_ || (!is_winner && term_ != 0 && now < expiry_)) return 0;
  if (!is_winner || given_up == term_) {
    const auto date = std::chrono::system_clock::now().time_since_epoch();
    term_ = std::max<uint64_t>(term_ + 1, date / std::chrono::microseconds(1));
    winner_ = client;
  }
  expiry_ = now + lease_;
  return term_;
}

void Coordinator::renew(uint64_t term, Time now) {
  const std::lock_guard lock(mutex_);
  if (term == term_) expiry_ = now + lease_;
}

bool Coordinator::close(uint64_t term) {
  const std::lock_guard lock(mutex_);
  if (term != term_) return false;
  return is_closed_ = true;
}

void Coordinator::reopen() {
  const std::lock_guard lock(mutex_);
  is_closed_ = false;
}

std::optional<wire::Worker> Coordinator::note_worker(const wire::Worker& worker, Time now) {
  require(worker.group() < kMaxWorkerGroups, "there is no worker group ", worker.group());
  const std::lock_guard lock(mutex_);
  for (const auto& [group, other] : workers_) {
    if (group == worker.group() || now >= other.expiry || other.recipe == worker.recipe()) continue;
    wire::Worker rival;
    rival.set_group(group);
    rival.set_recipe(other.recipe);
    return rival;
  }
  Worker& known = workers_[worker.group()];
  known = {std::max(known.step, worker.step()), worker.is_gone() ? now : now + lease_,
           worker.recipe()};
  return std::nullopt;
}

void Coordinator::list_workers(Time now, wire::Reply& reply) {
  const std::lock_guard lock(mutex_);
  for (const auto& [group, known] : workers_) {
    wire::Worker& worker = *reply.add_workers();
    worker.set_group(group);
    worker.set_step(known.step);
    worker.set_is_gone(now >= known.expiry);
  }
}

}  // namespace opdock::pserver
