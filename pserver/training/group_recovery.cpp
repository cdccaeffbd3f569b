// How the first worker group finds the batches that the servers lack, and trains them again.
#include <cmath>

#include "pserver/training/group_team.hpp"

namespace opdock::pserver {

void GroupTeam::train_lacking(train::Replica& replica, const TurnSet& taken, int64_t end) {
  const auto next = [&](int64_t step) { return run_.next_lacking(taken, step); };
  int64_t count = 0;
  for (int64_t step = next(run_.first_step); step < end; step = next(step + 1)) ++count;
  // What a group that was far ahead has lost turns up epoch by epoch, and is one piece of news.
  const bool is_news = !std::exchange(lacked_last_time_, count > 0);
  if (count == 0 || is_stopped()) return;
  if (is_news) {
    replica.host().log(OPD_LOG_WARNING,
                       concat("training ", count,
                              " batches that the servers lack: a worker group has missed its "
                              "turns, or a server went back to its checkpoint"));
  }
  for (int64_t step = next(run_.first_step); step < end && !is_stopped();) {
    const std::unique_ptr<train::BatchStream> stream = batches_from_(step);
    for (int64_t at = step; step < end && !is_stopped(); ++at) {
      const train::Batch* batch = stream->next();
      if (batch == nullptr) break;
      if (at < step) continue;
      require(std::isfinite(train_on(replica, *batch, step).loss),
              "the loss is NaN or infinite at step ", step + 1, " of the job; try a lower rate");
      step = next(step + 1);
    }
  }
  transfer({});
}

// It does not wait for a server that is away, and then leaves it alone for a while.
void GroupTeam::catch_up(train::Replica& replica, int64_t step) {
  if (Clock::now() < quiet_until_) return;
  transfer({});
  // A group that is at work may still take the turns that it has not reached.
  const int64_t end = std::min(step, roster_.slowest_step().value_or(step));
  const Time began = Clock::now();
  std::optional<HeldTurns> held;
  try {
    held = client_.turns(false);
  } catch (const Error&) {
    quiet_until_ = Clock::now() + 10 * (Clock::now() - began);
  }
  if (held) {
    train_lacking(replica, held->by_any_group, end);
    first_in_doubt_ = run_.next_lacking(held->by_own_group, run_.first_step);
  }
  next_catch_up_ = Clock::now() + client_.cluster().lease;
}

// The weights count only if no server has restarted between the check and their arrival.
bool GroupTeam::fetch_complete_weights(train::Replica& replica) {
  constexpr int kMostAttempts = 10;
  for (int attempt = 0; !is_stopped(); ++attempt) {
    require(attempt < kMostAttempts, "the servers have lost batches ", attempt,
            " times in a row; once they stay up, --resume trains those again");
    const uint64_t processes = client_.turns(true).processes;
    client_.settle();
    const HeldTurns held = client_.turns(true);
    if (held.processes != processes) continue;
    first_in_doubt_ = run_.next_lacking(held.by_own_group, run_.first_step);
    if (first_in_doubt_ < steps_) {
      train_lacking(replica, held.by_own_group, steps_);
      continue;
    }
    fetch_weights();
    if (client_.turns(true).processes == processes) return true;
  }
  return false;
}

}  // namespace opdock::pserver
