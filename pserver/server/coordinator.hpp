// What server 0 does beside holding slices: it elects the client that initialises the parameters,
// and knows how far each worker group has come. Both rest on leases, which heartbeats renew.
#pragma once

#include <map>
#include <optional>

#include "opdock/pserver.pb.h"
#include "pserver/protocol/clock.hpp"

namespace opdock::pserver {

// Thread-safe.
class Coordinator {
 public:
  explicit Coordinator(Duration lease) : lease_(lease) {}

  // The client's term, or 0 while another's lasts. A winner that names its term gets a new one.
  // Terms grow, also from one run of the server to the next.
  uint64_t elect(uint64_t client, uint64_t given_up, Time now);
  void renew(uint64_t term, Time now);
  // If that term still lasts, it now lasts until reopen.
  bool close(uint64_t term);
  void reopen();

  // Unless another group is at work with another recipe, which is then returned.
  std::optional<wire::Worker> note_worker(const wire::Worker& worker, Time now);
  void list_workers(Time now, wire::Reply& reply);

 private:
  struct Worker {
    int64_t step = 0;
    Time expiry;
    std::string recipe;
  };

  const Duration lease_;
  std::mutex mutex_;
  uint64_t term_ = 0;
  uint64_t winner_ = 0;
  Time expiry_;
  bool is_closed_ = false;
  std::map<uint32_t, Worker> workers_;
};

}  // namespace opdock::pserver
