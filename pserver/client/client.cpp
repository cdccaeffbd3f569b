#include "pserver/client/client.hpp"

#include <cmath>
#include <deque>
#include <numeric>

#include "pserver/client/courier.hpp"
#include "pserver/protocol/limits.hpp"

namespace opdock::pserver {
namespace {

void ask_all(Peers& peers, int first_server, const wire::Request& request) {
  std::deque<Peers::Pending> pending;
  for (int server = first_server; server < peers.cluster().server_count(); ++server) {
    pending.emplace_back(peers, server, request);
  }
  for (Peers::Pending& each : pending) each.finish();
}

void send_model(Peers& peers, const Layout& layout, std::span<const void* const> values,
                const wire::Model& model) {
  wire::Request request = request_of(wire::Request::DEFINE);
  *request.mutable_model() = model;
  ask_all(peers, 0, request);

  request = request_of(wire::Request::LOAD);
  request.set_term(model.term());
  std::vector<Pushed> parts;
  parts.reserve(values.size());
  for (int i = 0; i < std::ssize(values); ++i) parts.push_back({i, values[i]});
  for (int group = 0; group < peers.cluster().server_groups; ++group) {
    carry(peers, layout, group, request, parts, {});
  }

  // Those who wait ask server 0, so it commits last.
  request.set_kind(wire::Request::COMMIT);
  ask_all(peers, 1, request);
  peers.ask(0, request);
}

}  // namespace

Client::Client(Transport& transport, Cluster cluster, int worker_group)
    : peers_(std::make_unique<Peers>(transport, std::move(cluster))),
      server_group_(peers_->cluster().server_group_of(worker_group)) {}

Client::~Client() = default;

const Cluster& Client::cluster() const { return peers_->cluster(); }

bool Client::elect() {
  for (Duration pause = kPollPause / 8;; pause = std::min(2 * pause, seconds(0.2))) {
    {
      const std::lock_guard lock(election_mutex_);
      // Of two threads that share a client, the second waits like another client.
      if (own_term_ == 0) {
        wire::Request request = request_of(wire::Request::ELECT);
        request.set_client(id_);
        request.set_term(ended_term_);
        const wire::Reply reply = peers_->ask(0, request);
        if (reply.has_model()) return adopt(reply.model()), false;
        own_term_ = reply.term();
        if (own_term_ != 0) return start_heartbeat(), true;
      }
    }
    std::this_thread::sleep_for(pause);
  }
}

void Client::initialize(std::vector<ParameterSpec> parameters, std::span<const void* const> values,
                        const std::string& origin, const std::string& run) {
  const std::lock_guard lock(election_mutex_);
  require(own_term_ != 0, "only the client that has been elected can initialise the parameters");
  ended_term_ = own_term_;
  wire::Model model;
  try {
    model = model_message(parameters, ended_term_);
    model.set_origin(origin);
    model.set_run(run);
    send_model(*peers_,
               Layout(std::move(parameters), cluster().servers_per_group, cluster().server_groups),
               values, model);
  } catch (...) {
    own_term_ = 0;
    throw;
  }
  own_term_ = 0;
  adopt(model);
}

void Client::resign() {
  const std::lock_guard lock(election_mutex_);
  if (own_term_ != 0) ended_term_ = own_term_.exchange(0);
}

void Client::adopt(const wire::Model& model) {
  const std::lock_guard lock(mutex_);
  if (!layout_) {
    layout_.emplace(parameters_in(model), cluster().servers_per_group, cluster().server_groups);
    term_ = model.term();
    origin_ = model.origin();
    run_ = model.run();
  }
  require(model.term() == term_, "the servers have been initialised anew: make a new client");
}

const Layout& Client::layout() {
  {
    const std::lock_guard lock(mutex_);
    if (layout_) return *layout_;
  }
  adopt(peers_->ask(0, request_of(wire::Request::DESCRIBE)).model());
  return *layout_;
}

void Client::transfer(std::span<const Pushed> gradients, std::span<const Pulled> weights,
                      std::optional<float> rate, uint64_t turn) {
  const Layout& known = layout();
  for (const Pushed& part : gradients) {
    const ParameterSpec& parameter = known.parameters()[part.parameter];
    require(!parameter.optimizer.empty(), "'", parameter.name, "' has no optimizer");
  }
  require(!rate || (std::isfinite(*rate) && *rate >= 0), "the rate ", rate.value_or(0),
          " should be finite and not negative");

  std::unique_lock lock(mutex_);
  if (idle_lanes_.empty()) idle_lanes_.emplace_back();
  Lane lane = idle_lanes_.back();
  idle_lanes_.pop_back();
  lock.unlock();

  wire::Request pattern = request_of(wire::Request::TRANSFER);
  pattern.set_term(term_);
  pattern.set_client(lane.id);
  pattern.mutable_transfer()->set_sequence(++lane.sequence);
  pattern.mutable_transfer()->set_has_rate(rate.has_value());
  pattern.mutable_transfer()->set_rate(rate.value_or(0));
  pattern.mutable_transfer()->set_turn(turn);
  carry(*peers_, known, server_group_, pattern, gradients, weights);
  lock.lock();
  idle_lanes_.push_back(lane);
}

std::vector<ServerStatus> Client::statuses(bool wants_checksums) {
  wire::Request request = request_of(wire::Request::STATUS);
  request.set_wants_checksum(wants_checksums);
  std::deque<Peers::Pending> pending;
  for (int server = 0; server < cluster().server_count(); ++server) {
    pending.emplace_back(*peers_, server, request);
  }
  std::vector<ServerStatus> list;
  for (int server = 0; server < cluster().server_count(); ++server) {
    try {
      const wire::Status s = pending[server].finish_once().status();
      const auto number = [](uint64_t value) { return static_cast<int64_t>(value); };
      list.push_back({peers_->name_of(server), "", s.is_initialized(), s.is_settled(),
                      number(s.slices()), number(s.parameter_bytes()), number(s.memory_bytes()),
                      number(s.updates()), number(s.repeats()), number(s.exchange_bytes()),
                      s.seconds(), s.checksum()});
    } catch (const Error& error) {
      list.push_back({peers_->name_of(server), error.what()});
    }
  }
  return list;
}

std::optional<int64_t> Client::count_steps() try {
  std::vector<int64_t> steps(cluster().server_groups);
  for (int server = 0; server < cluster().server_count(); ++server) {
    const wire::Reply reply = peers_->ask_once(server, request_of(wire::Request::STATUS));
    int64_t& most = steps[server / cluster().servers_per_group];
    most = std::max(most, static_cast<int64_t>(reply.status().steps()));
  }
  return std::reduce(steps.begin(), steps.end());
} catch (const Error&) {
  return std::nullopt;
}

HeldTurns Client::turns(bool insists) {
  wire::Request request = request_of(wire::Request::TURNS);
  request.set_term(term());
  std::deque<Peers::Pending> pending;
  for (int server = 0; server < cluster().server_count(); ++server) {
    pending.emplace_back(*peers_, server, request);
  }
  HeldTurns held;
  for (int group = 0; group < cluster().server_groups; ++group) {
    TurnSet common = TurnSet::all();
    for (int i = 0; i < cluster().servers_per_group; ++i, pending.pop_front()) {
      const wire::Reply reply = insists ? pending.front().finish() : pending.front().finish_once();
      common.intersect(turns_in(reply));
      held.processes += reply.process();
    }
    held.by_any_group.add(common);
    if (group == server_group_) held.by_own_group = std::move(common);
  }
  return held;
}

// In one quiet round, a change may have moved from a server that is asked later to an earlier one.
void Client::settle() {
  layout();
  const Time deadline = Clock::now() + cluster().timeout;
  std::vector<bool> is_quiet(cluster().server_count());
  for (int quiet_rounds = 0; cluster().server_groups > 1 && quiet_rounds < 2;) {
    std::string obstacle;
    const std::vector<ServerStatus> list = statuses();
    for (size_t i = 0; i < list.size(); ++i) {
      const ServerStatus& status = list[i];
      if (status.is_settled) {
        is_quiet[i] = true;
      } else if (status.failure.empty()) {
        is_quiet.assign(list.size(), false);
        quiet_rounds = 0;
        if (obstacle.empty()) obstacle = status.name + " has changes left";
      } else {
        obstacle = concat(status.name, ": ", status.failure);
      }
    }
    if (std::ranges::count(is_quiet, false) == 0) {
      is_quiet.assign(list.size(), false);
      ++quiet_rounds;
    } else if (Clock::now() > deadline) {
      throw Unreachable(concat("the replicas did not agree in ", in_seconds(cluster().timeout),
                               " s: ", obstacle));
    } else {
      std::this_thread::sleep_for(kPollPause);
    }
  }
}

void Client::checkpoint() {
  layout();
  ask_all(*peers_, 0, request_of(wire::Request::CHECKPOINT));
}

void Client::start_heartbeat() {
  if (heartbeat_) return;
  heartbeat_.emplace([this] {
    const Time next = Clock::now() + cluster().lease / kBeatsInLease;
    renew_term();
    return next;
  });
}

void Client::renew_term() noexcept try {
  wire::Request request = request_of(wire::Request::HEARTBEAT);
  request.set_term(own_term_);
  if (request.term() != 0) peers_->ask_once(0, request);
} catch (const std::exception&) {
  return;  // the next one may get through, and otherwise the lease runs out
}

}  // namespace opdock::pserver
