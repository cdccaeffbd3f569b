// A running parameter server: it listens, registers, exchanges with other groups and checkpoints.
#pragma once

#include <atomic>
#include <list>

#include "host/host.hpp"
#include "pserver/protocol/cluster.hpp"

namespace opdock::pserver {

class Fence;
class Link;
class Peers;
class Registration;
class Service;

struct ServerOptions {
  std::optional<int> number;         // by default the only one, or the first that is free in etcd
  std::optional<Address> listen;     // by default its own in the cluster's list, or else loopback
  std::optional<Address> advertise;  // in etcd; by default where it listens. Port 0 is its own
  bool is_insecure = false;          // without TLS, admits other users and other machines
  int threads = 2;
};

// The host and the transport must outlive it. Destroying it is like a crash: nothing is saved.
class Server {
 public:
  Server(host::Host& host, Transport& transport, const Cluster& cluster, ServerOptions options);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  int number() const;
  const Address& address() const { return address_; }
  bool is_restored() const { return is_restored_; }
  // Another server has taken its number in etcd, so it should stop.
  bool is_replaced() const;
  // Ends its work, and then writes a checkpoint that lacks nothing.
  void stop();

 private:
  Outgoing answer(Incoming pieces) noexcept;
  bool may_answer() const;
  void start_background_work(Transport& transport, const Cluster& cluster);

  host::Host& host_;
  Address address_;
  bool is_restored_ = false;
  std::unique_ptr<Registration> registration_;
  std::unique_ptr<Fence> fence_;
  std::unique_ptr<Service> service_;
  std::atomic<bool> is_ready_ = false;
  std::unique_ptr<Peers> peers_;
  std::vector<std::unique_ptr<Link>> links_;
  std::list<Repeater> background_;
  std::unique_ptr<Listener> listener_;
};

}  // namespace opdock::pserver
