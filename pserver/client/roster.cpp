#include "pserver/client/roster.hpp"

#include "pserver/protocol/limits.hpp"
#include "pserver/protocol/peers.hpp"

namespace opdock::pserver {

Roster::Roster(Transport& transport, const Cluster& cluster, int group)
    : peers_(std::make_unique<Peers>(transport, cluster)),
      group_(group),
      members_(cluster.worker_groups) {}

Roster::~Roster() { leave(); }

void Roster::ask(bool insists) {
  // One at a time, so that none overtakes the farewell.
  const std::lock_guard in_order(beat_mutex_);
  wire::Request request = request_of(wire::Request::HEARTBEAT);
  request.mutable_worker()->set_group(group_);
  request.mutable_worker()->set_step(step_);
  request.mutable_worker()->set_is_gone(has_left_);
  request.mutable_worker()->set_recipe(recipe_);
  const wire::Reply reply = insists ? peers_->ask(0, request) : peers_->ask_once(0, request);
  const std::lock_guard lock(mutex_);
  rival_.reset();
  if (reply.has_rival()) rival_ = {static_cast<int>(reply.rival().group()), reply.rival().recipe()};
  // A restarted server 0 has forgotten the groups, and those that live call it within a lease.
  const Time now = Clock::now();
  for (Member& member : members_) {
    if (member.trusted_until > now + peers_->cluster().lease)
      member.trusted_until = now + peers_->cluster().lease;
  }
  for (const wire::Worker& worker : reply.workers()) {
    if (worker.group() >= members_.size()) continue;
    members_[worker.group()] = {worker.step(), worker.is_gone(), now + peers_->cluster().timeout};
  }
}

void Roster::beat() noexcept try { ask(false); } catch (const std::exception&) {
  return;  // the next one may get through, and otherwise the lease runs out
}

int64_t Roster::join(int64_t step, std::string recipe, bool is_patient, bool is_new_run) {
  const Duration lease = peers_->cluster().lease;
  recipe_ = std::move(recipe);
  reach(step);
  ask(true);
  for (const Time deadline = Clock::now() + lease + lease / kBeatsInLease; rival(); ask(true)) {
    if (!is_patient || Clock::now() > deadline) return step;
    std::this_thread::sleep_for(kPollPause);
  }
  // A group's first news counts: what it does afterwards leaves this one's turns alone.
  std::vector<bool> is_met(members_.size());
  bool counts = true;
  for (const Time deadline = Clock::now() + lease;; beat()) {
    for (size_t group = 0; group < members_.size(); ++group) {
      if (is_met[group] || !members_[group].trusted_until) continue;
      is_met[group] = true;
      if (counts) step = std::max(step, members_[group].step);
    }
    // In a new run, one that comes later has seen this one, however far it has got since.
    counts = !is_new_run;
    if (std::ranges::count(is_met, false) == 0 || Clock::now() > deadline) break;
    std::this_thread::sleep_for(kPollPause);
  }
  reach(step);
  heartbeat_.emplace([this, lease] {
    const Time next = Clock::now() + lease / kBeatsInLease;
    beat();
    // Without a pause, beats that time out would keep the mutex from the farewell for ever.
    return std::max<Time>(next, Clock::now() + kPollPause);
  });
  return step;
}

void Roster::leave() {
  if (heartbeat_ && !has_left_.exchange(true)) beat();
}

std::optional<Roster::Rival> Roster::rival() {
  const std::lock_guard lock(mutex_);
  return rival_;
}

bool Roster::is_at_work(const Member& member) const {
  return !member.is_gone && member.trusted_until > Clock::now();
}

int Roster::owner_of(int64_t step) {
  const Cluster& cluster = peers_->cluster();
  const std::lock_guard lock(mutex_);
  for (int64_t turn = step < cluster.warmup_steps ? 0 : step;; ++turn) {
    const auto group = static_cast<int>(turn % cluster.worker_groups);
    if (group == group_ || members_[group].step > step || is_at_work(members_[group])) return group;
  }
}

bool Roster::is_before(int group, int64_t step) {
  const std::lock_guard lock(mutex_);
  return group != group_ && members_[group].step < step && is_at_work(members_[group]);
}

int64_t Roster::furthest_step() {
  const std::lock_guard lock(mutex_);
  return std::ranges::max(members_, {}, &Member::step).step;
}

std::optional<int64_t> Roster::slowest_step() {
  const std::lock_guard lock(mutex_);
  std::optional<int64_t> slowest;
  for (int group = 0; group < std::ssize(members_); ++group) {
    if (group == group_ || !is_at_work(members_[group])) continue;
    slowest = std::min(slowest.value_or(INT64_MAX), members_[group].step);
  }
  return slowest;
}

}  // namespace opdock::pserver
