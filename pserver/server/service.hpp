// A server's answers to requests, with no network in sight.
#pragma once

#include "pserver/protocol/cluster.hpp"
#include "pserver/server/coordinator.hpp"
#include "pserver/server/fence.hpp"
#include "pserver/server/shard.hpp"

namespace opdock::pserver {

// Thread-safe. The host must outlive it.
class Service {
 public:
  // Starts from its checkpoint, if there is one. The fence, if any, must outlive it.
  Service(host::Host& host, const Cluster& cluster, int server, const Fence* fence);

  const Seat& seat() const { return seat_; }
  // Throws; see reply_for_exception.
  wire::Reply answer(const wire::Request& request);

  // Null until the parameters have been initialised.
  std::shared_ptr<Shard> shard();
  // Does nothing without a folder, or if the last one is up to date.
  void checkpoint();
  void count_exchange(int64_t bytes) { exchange_bytes_ += bytes; }

 private:
  void check_addressee(const wire::Request& request) const;
  void coordinate(const wire::Request& request, wire::Reply& reply);
  void define(const wire::Request& request);
  void load(const wire::Request& request);
  void commit(uint64_t term);
  std::shared_ptr<Shard> draft_of(uint64_t term);
  std::shared_ptr<Shard> shard_of(uint64_t term);
  wire::Status status(bool wants_checksum);

  host::Host& host_;
  const Seat seat_;
  const Fence* const fence_;
  const uint64_t process_ = random_id();
  const Time start_ = Clock::now();
  std::string checkpoint_path_;
  Coordinator coordinator_;

  std::mutex slow_mutex_;  // for defining, committing and checkpoints; it is taken first
  uint64_t saved_version_ = 0;
  std::mutex mutex_;
  std::shared_ptr<Shard> shard_;
  bool is_committed_ = false;

  std::atomic<uint64_t> updates_ = 0;
  std::atomic<uint64_t> repeats_ = 0;
  std::atomic<uint64_t> exchange_bytes_ = 0;
};

}  // namespace opdock::pserver
