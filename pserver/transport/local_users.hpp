// Asks Linux which user is at the other end of a TCP connection on loopback.
#pragma once

#include <mutex>
#include <string_view>

#include "pserver/protocol/address.hpp"

namespace opdock::pserver {

// Thread-safe.
class LocalUsers {
 public:
  LocalUsers();
  LocalUsers(const LocalUsers&) = delete;
  LocalUsers& operator=(const LocalUsers&) = delete;
  ~LocalUsers();

  // Whether this process's user has an open connection from `peer`, as gRPC names it, to `server`.
  bool is_own(std::string_view peer, const Address& server);

 private:
  std::mutex mutex_;
  int socket_;
};

}  // namespace opdock::pserver
