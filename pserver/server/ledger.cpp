#include "pserver/server/ledger.hpp"

#include "pserver/protocol/limits.hpp"

namespace opdock::pserver {

bool PushLedger::is_new(const PushName& push) const {
  if (push.turn != 0 && turns_.has(push.turn)) return false;
  const auto found = by_client_.find(push.client);
  return found == by_client_.end() || found->second->second < push.sequence;
}

void PushLedger::record(const PushName& push) {
  if (push.turn != 0) turns_.add(push.turn);
  if (const auto found = by_client_.find(push.client); found != by_client_.end()) {
    found->second->second = std::max(found->second->second, push.sequence);
    return entries_.splice(entries_.end(), entries_, found->second);
  }
  by_client_[push.client] = entries_.emplace(entries_.end(), push.client, push.sequence);
  if (std::ssize(entries_) <= kRememberedClients) return;
  by_client_.erase(entries_.front().first);
  entries_.pop_front();
}

}  // namespace opdock::pserver
