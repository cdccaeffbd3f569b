#include "local_ranks.hpp"

#include <algorithm>
#include <utility>

#include "opdock/error.hpp"

namespace opdock::nccl {

std::shared_ptr<LocalRanks> LocalRanks::of(const std::string& id, int count,
                                           cuda::AllocationGate& gate) {
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<LocalRanks>> worlds;
  const std::scoped_lock lock(mutex);
  std::erase_if(worlds, [](const auto& world) { return world.second.expired(); });
  std::shared_ptr<LocalRanks> ranks = worlds[id].lock();
  if (!ranks) worlds[id] = ranks = std::make_shared<LocalRanks>(count, gate);
  return ranks;
}

void LocalRanks::await(int rank, int64_t collective) {
  const std::scoped_lock lock(mutex_);
  awaited_[rank] = collective;
}

bool LocalRanks::may_launch(int64_t collective) {
  if (count_ == 1) return true;
  const std::scoped_lock lock(mutex_);
  require_no_failure();
  if (collective == latest_) return true;
  const auto waits = [&](const auto& rank) { return rank.second >= collective; };
  if (missing_ > 0 || std::ranges::count_if(awaited_, waits) < count_ || !gate_.try_lock())
    return false;
  latest_ = collective;
  missing_ = count_;
  return true;
}

void LocalRanks::note_launch() {
  const std::scoped_lock lock(mutex_);
  if (missing_ == 0) return;
  if (--missing_ == 0) gate_.unlock();
}

bool LocalRanks::have_all_launched(int64_t collective) {
  const std::scoped_lock lock(mutex_);
  require_no_failure();
  return missing_ == 0 || collective < latest_;
}

void LocalRanks::note_failure() noexcept {
  const std::scoped_lock lock(mutex_);
  has_failed_ = true;
  if (std::exchange(missing_, 0) > 0) gate_.unlock();
}

void LocalRanks::require_no_failure() const {
  if (has_failed_) throw Error("another rank has failed", OPD_CANCELLED);
}

}  // namespace opdock::nccl
