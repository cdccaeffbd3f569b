// Keeps two servers from being the same number at once. etcd cannot do that alone: a server that is
// cut off from it cannot tell whether etcd is down, or has given its number away. But a successor
// needs the checkpoints' folder, so the two settle it there, in a file beside the checkpoint.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "pserver/protocol/cluster.hpp"

namespace opdock::pserver {

// Thread-safe.
class Fence {
 public:
  // Asks the predecessor to leave. Waits until it has, or has been silent for too long to answer.
  Fence(const Cluster& cluster, int server);
  Fence(const Fence&) = delete;
  Fence& operator=(const Fence&) = delete;
  ~Fence();

  // No successor can have begun.
  bool may_answer() const { return Clock::now() < valid_until_.load(); }
  // A successor waits for this server to save its checkpoint and end.
  bool is_asked_to_leave() const { return is_asked_to_leave_; }
  // No successor has read the checkpoint.
  bool may_save() const { return read(kHolder) == id_; }

 private:
  // The file's 64-bit words. The holder keeps changing the pulse, and leaves it at 0.
  enum Word { kClaimant, kHolder, kPulse };

  uint64_t read(Word word) const;
  void write(Word word, uint64_t value) const;
  void wait_for_predecessor(Duration timeout) const;
  void renew() noexcept;

  const std::string path_;
  const Duration validity_;  // of one look at the file
  const uint64_t id_ = random_id();
  std::atomic<Time> valid_until_{};
  std::atomic<bool> is_asked_to_leave_ = false;
  std::optional<Repeater> keeper_;
};

}  // namespace opdock::pserver
