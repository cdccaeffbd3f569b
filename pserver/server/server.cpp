#include "pserver/server/server.hpp"

#include "pserver/server/link.hpp"

namespace opdock::pserver {
namespace {

Address listening_address(const Cluster& cluster, const ServerOptions& options) {
  if (options.listen) return *options.listen;
  if (!cluster.servers.empty()) return cluster.servers[*options.number];
  if (cluster.hostfile.empty()) return Address::parse("127.0.0.1:0");
  return read_hostfile(cluster.hostfile, cluster.server_count())[*options.number];
}

}  // namespace

Server::Server(host::Host& host, Transport& transport, const Cluster& cluster,
               ServerOptions options)
    : host_(host) {
  if (cluster.server_count() == 1 && !options.number) options.number = 0;
  require(options.number || cluster.etcd, "the cluster has ", cluster.server_count(),
          " servers: say which this is with --server, or start them all with --local");
  require(options.number.value_or(0) >= 0 && options.number.value_or(0) < cluster.server_count(),
          "there is no server ", options.number.value_or(0), ": the cluster has ",
          cluster.server_count(), ", counted from 0");
  address_ = listening_address(cluster, options);
  require(address_.is_loopback() || cluster.tls || options.is_insecure, "anyone who can reach ",
          address_.text(),
          " could read and change the parameters: give the cluster file 'tls', or pass --insecure");
  Address advertised = options.advertise.value_or(address_);
  require(!cluster.etcd || !advertised.is_wildcard(), "clients cannot connect to ", advertised.host,
          ": name this machine with --advertise");

  listener_ = transport.listen({address_, cluster.tls, options.threads, kCallMethod,
                                [this](Incoming pieces) { return answer(pieces); },
                                !cluster.tls && !options.is_insecure});
  address_.port = listener_->port();
  if (cluster.etcd) {
    if (advertised.port == 0) advertised.port = address_.port;
    registration_ = std::make_unique<Registration>(transport, cluster, options.number, advertised);
    options.number = registration_->server();
    if (!cluster.checkpoint_folder.empty())
      fence_ = std::make_unique<Fence>(cluster, *options.number);
  }
  service_ = std::make_unique<Service>(host, cluster, *options.number, fence_.get());
  is_restored_ = service_->shard() != nullptr;
  is_ready_ = true;
  start_background_work(transport, cluster);
}

Server::~Server() = default;

void Server::start_background_work(Transport& transport, const Cluster& cluster) {
  if (cluster.server_groups > 1) peers_ = std::make_unique<Peers>(transport, cluster);
  for (int group = 0; group < cluster.server_groups; ++group) {
    if (group == service_->seat().group()) continue;
    Link* link =
        links_.emplace_back(std::make_unique<Link>(host_, *service_, *peers_, group)).get();
    background_.emplace_back(
        [this, link] { return may_answer() ? link->step() : Clock::now() + kPollPause; });
  }
  if (cluster.checkpoint_folder.empty()) return;
  background_.emplace_back([this, interval = cluster.checkpoint_interval] {
    try {
      if (may_answer()) service_->checkpoint();
    } catch (const std::exception& error) {
      host_.log(OPD_LOG_WARNING, error.what());
    }
    return Clock::now() + interval;
  });
}

Outgoing Server::answer(Incoming pieces) noexcept {
  try {
    if (!is_ready_) throw NotNow("it is starting");
    const auto require_office = [this] {
      if (!may_answer()) throw NotNow("its lease has run out, so it may have been replaced");
    };
    require_office();
    wire::Request request;
    decode(pieces, request);
    wire::Reply reply = service_->answer(request);
    require_office();  // the process may have stood still meanwhile
    return encode(std::move(reply));
  } catch (const std::exception&) {
    return encode(reply_for_exception());
  }
}

int Server::number() const { return service_->seat().server; }

bool Server::is_replaced() const {
  return (registration_ && registration_->is_lost()) || (fence_ && fence_->is_asked_to_leave());
}

bool Server::may_answer() const {
  if (!registration_) return true;
  return !is_replaced() && (fence_ ? fence_->may_answer() : registration_->is_valid());
}

void Server::stop() {
  listener_.reset();
  background_.clear();
  service_->checkpoint();
}

}  // namespace opdock::pserver
