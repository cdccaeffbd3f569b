// A client of a cluster of parameter servers. pserver.h has the rules.
#pragma once

#include <atomic>

#include "pserver/client/parts.hpp"
#include "pserver/client/status.hpp"
#include "pserver/protocol/cluster.hpp"
#include "pserver/protocol/layout.hpp"
#include "pserver/protocol/turn_set.hpp"

namespace opdock::pserver {

class Peers;
namespace wire {
class Model;
}  // namespace wire

// The turns that all slices of a server group have taken.
struct HeldTurns {
  TurnSet by_own_group;
  TurnSet by_any_group;
  uint64_t processes = 0;  // it changes when a server restarts
};

// Thread-safe. The transport must outlive it.
class Client {
 public:
  Client(Transport& transport, Cluster cluster, int worker_group = 0);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  const Cluster& cluster() const;

  bool elect();
  // `values` has the elements of each parameter. The servers keep the two notes for other clients.
  void initialize(std::vector<ParameterSpec> parameters, std::span<const void* const> values,
                  const std::string& origin = {}, const std::string& run = {});
  // Ends its term, so that another is elected when its lease has run out.
  void resign();
  // These wait for the initialisation, which the term names.
  const Layout& layout();
  const std::string& origin() { return layout(), origin_; }
  const std::string& run() { return layout(), run_; }
  uint64_t term() { return layout(), term_; }

  // A slice that has taken the turn ignores the gradients. 0 is no turn.
  void transfer(std::span<const Pushed> gradients, std::span<const Pulled> weights,
                std::optional<float> rate = {}, uint64_t turn = 0);

  void settle();
  void checkpoint();
  // Asks each server once.
  std::vector<ServerStatus> statuses(bool wants_checksums = false);
  // The pushes that all server groups have taken together, unless a server does not answer at once.
  std::optional<int64_t> count_steps();
  // Unless it insists, it asks each server once.
  HeldTurns turns(bool insists);

 private:
  // Pushes are numbered for each lane, and a lane carries one at a time.
  struct Lane {
    uint64_t id = random_id();
    uint64_t sequence = 0;
  };

  void start_heartbeat();
  void renew_term() noexcept;
  void adopt(const wire::Model& model);

  std::unique_ptr<Peers> peers_;
  const int server_group_;
  const uint64_t id_ = random_id();

  std::mutex election_mutex_;
  std::atomic<uint64_t> own_term_ = 0;  // while it is elected
  uint64_t ended_term_ = 0;

  std::mutex mutex_;
  std::optional<Layout> layout_;  // set once, with the next three
  uint64_t term_ = 0;
  std::string origin_;
  std::string run_;
  std::vector<Lane> idle_lanes_;

  std::optional<Repeater> heartbeat_;
};

}  // namespace opdock::pserver
