// What a worker group knows of the others, from the heartbeats that all of them send to server 0.
#pragma once

#include <atomic>

#include "pserver/protocol/cluster.hpp"

namespace opdock::pserver {

class Peers;

// One thread at a time may use it. The transport must outlive it.
class Roster {
 public:
  // A group that is at work with another recipe. This one does not count meanwhile.
  struct Rival {
    int group = 0;
    std::string recipe;
  };

  Roster(Transport& transport, const Cluster& cluster, int group);
  Roster(const Roster&) = delete;
  Roster& operator=(const Roster&) = delete;
  ~Roster();

  // Gives the others one lease to turn up. Returns the step to begin with: this one, or the
  // furthest that any group had reached. The recipe describes the job. A patient group gives
  // a rival one lease to go, as that may be a dead one from before the job was changed.
  // In a new run, the servers had taken no step when this group came.
  int64_t join(int64_t step, std::string recipe = {}, bool is_patient = false,
               bool is_new_run = false);
  // This group has pushed what it has trained of all earlier steps. The next heartbeat says so.
  void reach(int64_t step) { step_ = step; }
  void leave();
  // As of the last heartbeat.
  std::optional<Rival> rival();
  // Sends one now, unless server 0 is out of reach.
  void beat() noexcept;

  // The groups take turns after the warm-up, and the next stands in for one that is gone.
  int owner_of(int64_t step);
  // Whether that group is at work, and has not reached the step.
  bool is_before(int group, int64_t step);
  int64_t furthest_step();
  // Of the other groups that are at work, if there are any.
  std::optional<int64_t> slowest_step();

 private:
  struct Member {
    int64_t step = 0;
    bool is_gone = true;
    std::optional<Time> trusted_until;  // without further news
  };

  void ask(bool insists);
  bool is_at_work(const Member& member) const;

  std::unique_ptr<Peers> peers_;
  const int group_;
  std::string recipe_;
  std::atomic<int64_t> step_ = 0;
  std::atomic<bool> has_left_ = false;
  std::mutex beat_mutex_;
  std::mutex mutex_;
  std::vector<Member> members_;
  std::optional<Rival> rival_;
  std::optional<Repeater> heartbeat_;
};

}  // namespace opdock::pserver
