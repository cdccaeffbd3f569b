#include "pserver/server/service.hpp"

#include <unistd.h>

#include "host/files/file.hpp"
#include "host/files/replacement.hpp"
#include "pserver/protocol/limits.hpp"
#include "pserver/protocol/messages.hpp"
#include "pserver/server/checkpoint.hpp"

namespace opdock::pserver {

Service::Service(host::Host& host, const Cluster& cluster, int server, const Fence* fence)
    : host_(host),
      seat_{server, cluster.server_groups, cluster.servers_per_group},
      fence_(fence),
      coordinator_(cluster.lease) {
  if (cluster.checkpoint_folder.empty()) return;
  host::create_folder(cluster.checkpoint_folder);
  host::remove_unfinished_files(cluster.checkpoint_folder);
  checkpoint_path_ = cluster.checkpoint_path(server);
  if (access(checkpoint_path_.c_str(), F_OK) != 0) return;
  shard_ = read_checkpoint(host, seat_, checkpoint_path_);
  saved_version_ = shard_->version();
  is_committed_ = true;
}

void Service::check_addressee(const wire::Request& request) const {
  require(request.version() == kProtocolVersion, "the request has version ", request.version(),
          " of the protocol, and this server speaks ", kProtocolVersion);
  const Seat meant{static_cast<int>(request.server()), static_cast<int>(request.server_groups()),
                   static_cast<int>(request.servers_per_group())};
  if (meant == seat_) return;
  const std::string cause = concat("the request is for ", meant, ", and this is ", seat_);
  // The sender may have an address from before a restart.
  if (Seat{seat_.server, meant.server_groups, meant.servers_per_group} == seat_)
    throw NotNow(cause);
  fail(cause, ": both need the same cluster file");
}

wire::Reply Service::answer(const wire::Request& request) {
  check_addressee(request);
  wire::Reply reply;
  switch (request.kind()) {
    case wire::Request::STATUS: *reply.mutable_status() = status(request.wants_checksum()); break;
    case wire::Request::ELECT:
    case wire::Request::HEARTBEAT:
    case wire::Request::DESCRIBE: coordinate(request, reply); break;
    case wire::Request::DEFINE: define(request); break;
    case wire::Request::LOAD: load(request); break;
    case wire::Request::COMMIT: commit(request.term()); break;
    case wire::Request::TRANSFER: {
      const Shard::Applied applied = shard_of(request.term())->transfer(request, reply);
      updates_ += applied.updates;
      repeats_ += applied.repeats;
      break;
    }
    case wire::Request::EXCHANGE: {
      const std::shared_ptr<Shard> held = shard();
      if (!held || held->model().term() != request.term()) {
        throw NotNow("it does not hold these parameters");
      }
      held->exchange(request, reply);
      break;
    }
    case wire::Request::TURNS:
      put_turns(shard_of(request.term())->turns(), reply);
      reply.set_process(process_);
      break;
    case wire::Request::CHECKPOINT:
      require(!checkpoint_path_.empty(), "it has no folder for checkpoints");
      checkpoint();
      break;
    default: fail("the kind of request ", static_cast<int>(request.kind()), " is unknown");
  }
  return reply;
}

void Service::coordinate(const wire::Request& request, wire::Reply& reply) {
  require(seat_.server == 0, "only server 0 coordinates");
  const Time now = Clock::now();
  if (request.kind() == wire::Request::HEARTBEAT) {
    if (!request.has_worker()) return coordinator_.renew(request.term(), now);
    if (std::optional<wire::Worker> rival = coordinator_.note_worker(request.worker(), now)) {
      *reply.mutable_rival() = *std::move(rival);
    }
    return coordinator_.list_workers(now, reply);
  }
  if (const std::shared_ptr<Shard> held = shard()) {
    *reply.mutable_model() = held->model();
  } else if (request.kind() == wire::Request::ELECT) {
    reply.set_term(coordinator_.elect(request.client(), request.term(), now));
  } else {
    throw NotNow("nobody has initialised the parameters");
  }
}

void Service::define(const wire::Request& request) {
  const uint64_t term = request.model().term();
  const std::lock_guard slow_lock(slow_mutex_);
  {
    const std::lock_guard lock(mutex_);
    if (shard_) {
      if (term == shard_->model().term()) return;
      if (term < shard_->model().term() || (is_committed_ && seat_.server == 0)) {
        depose("another client has taken over the initialisation");
      }
      require(shard_->version() == 0,
              "it holds trained parameters, but server 0 has none: restore that server's "
              "checkpoint, or start every server afresh");
    }
    shard_.reset();  // the next one needs its memory
    is_committed_ = false;
  }
  auto made = std::make_shared<Shard>(host_, seat_, request.model());
  const std::lock_guard lock(mutex_);
  shard_ = std::move(made);
}

std::shared_ptr<Shard> Service::draft_of(uint64_t term) {
  const std::lock_guard lock(mutex_);
  if (!shard_ || shard_->model().term() != term) {
    depose("the initialisation was interrupted, or another client has taken it over");
  }
  return shard_;
}

void Service::load(const wire::Request& request) {
  const std::shared_ptr<Shard> draft = draft_of(request.term());
  std::string_view rest = request.payload();
  for (const wire::Part& part : request.transfer().gradients()) {
    Slice& slice = draft->slice(part.slice());
    slice.load(rest.substr(0, slice.spec().bytes));
    rest.remove_prefix(slice.spec().bytes);
  }
}

void Service::commit(uint64_t term) {
  const std::lock_guard slow_lock(slow_mutex_);
  const std::shared_ptr<Shard> draft = draft_of(term);
  if (shard()) return;
  for (auto& [position, slice] : draft->slices()) {
    require(slice.is_loaded(), "the slice ", position, " has not been loaded");
  }
  if (seat_.server == 0 && !coordinator_.close(term)) {
    depose("another client has taken over the initialisation");
  }
  try {
    if (!checkpoint_path_.empty()) write_checkpoint(*draft, checkpoint_path_, fence_);
  } catch (...) {
    coordinator_.reopen();
    throw;
  }
  saved_version_ = 0;
  const std::lock_guard lock(mutex_);
  is_committed_ = true;
}

std::shared_ptr<Shard> Service::shard() {
  const std::lock_guard lock(mutex_);
  return is_committed_ ? shard_ : nullptr;
}

std::shared_ptr<Shard> Service::shard_of(uint64_t term) {
  std::shared_ptr<Shard> held = shard();
  require(held != nullptr, "it has lost its parameters: it was restarted without a checkpoint");
  require(held->model().term() == term, "it holds the parameters of another run");
  return held;
}

void Service::checkpoint() {
  const std::lock_guard slow_lock(slow_mutex_);
  const std::shared_ptr<Shard> held = shard();
  if (!held || checkpoint_path_.empty() || held->version() == saved_version_) return;
  const uint64_t version = held->version();
  write_checkpoint(*held, checkpoint_path_, fence_);
  saved_version_ = version;
}

wire::Status Service::status(bool wants_checksum) {
  wire::Status status;
  status.set_memory_bytes(host_.allocator().statistics().in_use);
  status.set_updates(updates_);
  status.set_repeats(repeats_);
  status.set_exchange_bytes(exchange_bytes_);
  status.set_seconds(in_seconds(Clock::now() - start_));
  const std::shared_ptr<Shard> held = shard();
  if (!held) return status;
  status.set_is_initialized(true);
  status.set_slices(held->slices().size());
  status.set_is_settled(true);
  for (auto& [position, slice] : held->slices()) {
    status.set_parameter_bytes(status.parameter_bytes() + slice.spec().bytes);
    status.set_steps(std::max(status.steps(), slice.steps()));
    if (!slice.is_settled()) status.set_is_settled(false);
    if (wants_checksum) status.set_checksum(slice.checksum(status.checksum()));
  }
  return status;
}

}  // namespace opdock::pserver
