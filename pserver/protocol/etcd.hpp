// The servers' addresses in etcd, each under a lease: PREFIX/servers/NUMBER holds HOST:PORT.
#pragma once

#include <atomic>

#include "pserver/protocol/cluster.hpp"

namespace opdock::pserver {

// Thread-safe. A call that fails throws Unreachable, and the next tries another endpoint.
class Etcd {
 public:
  Etcd(Transport& transport, const Cluster& cluster);

  std::optional<Address> find(int server);

  int64_t grant_lease();
  // False if it has run out.
  bool renew(int64_t lease);
  void revoke(int64_t lease);
  // False if a server at another address has that number.
  bool claim(int server, const Address& address, int64_t lease);

 private:
  struct Entry {
    std::string value;
    int64_t revision = 0;  // 0 if there is none
  };

  std::string key_of(int server) const;
  Entry read(const std::string& key);
  std::string call(const char* method, std::string request, bool is_stream = false);

  Transport& transport_;
  EtcdSettings settings_;
  Duration lease_;
  std::mutex mutex_;
  size_t endpoint_ = 0;
  std::shared_ptr<Channel> channel_;
};

// Holds a server's number for as long as it lives.
class Registration {
 public:
  // Waits until that number is free, or without one until any is.
  Registration(Transport& transport, const Cluster& cluster, std::optional<int> server,
               Address address);
  ~Registration();

  int server() const { return server_; }
  // Its lease ran out, and another server has taken its place.
  bool is_lost() const { return is_lost_; }
  // Its lease cannot have run out.
  bool is_valid() const { return Clock::now() < valid_until_.load(); }

 private:
  bool try_claim(int first, int last);
  void keep();
  void confirm(Time asked);

  Etcd etcd_;
  Address address_;
  Duration validity_;
  int server_ = 0;
  int64_t lease_ = 0;
  std::atomic<bool> is_lost_ = false;
  std::atomic<Time> valid_until_{};
  std::optional<Repeater> keeper_;
};

}  // namespace opdock::pserver
