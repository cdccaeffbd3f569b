// Calls with one message each way. gRPC stands behind this interface, and in tests a network in
// memory.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/core/function_ref.hpp"
#include "opdock/error.hpp"
#include "pserver/protocol/address.hpp"
#include "pserver/protocol/clock.hpp"

namespace opdock::pserver {

// A message is its pieces in a row. A transport may hold on to them after the call.
using Outgoing = std::vector<std::shared_ptr<const std::string>>;
using Incoming = std::span<const std::string_view>;

// A call failed on its way, so it may or may not have had its effect.
class Unreachable : public Error {
 public:
  using Error::Error;
};

// Files in PEM format. Each side accepts only a certificate that this authority has signed.
struct TlsFiles {
  std::string authority;
  std::string certificate;
  std::string key;
};

// Destroying a call cancels it.
class Call {
 public:
  virtual ~Call() = default;
  // Waits for the reply, or throws Unreachable.
  virtual void finish(host::FunctionRef<void(Incoming)> read) = 0;
};

// One connection, made when it is first needed. Thread-safe, and may be destroyed before its calls.
class Channel {
 public:
  virtual ~Channel() = default;
  virtual std::unique_ptr<Call> start(const char* method, const Outgoing& request,
                                      Time deadline) = 0;
  // The same for a method that takes a stream of requests, which stays open until the first reply.
  virtual std::unique_ptr<Call> start_stream(const char* method, const Outgoing& request,
                                             Time deadline) {
    return start(method, request, deadline);
  }
};

// Destroying a listener cancels its calls, and waits for its handlers.
class Listener {
 public:
  virtual ~Listener() = default;
  virtual int port() const = 0;
};

struct ListenOptions {
  Address address;  // port 0 takes a free one
  std::optional<TlsFiles> tls;
  int threads = 1;
  const char* method = nullptr;
  std::function<Outgoing(Incoming)> handler;  // called from those threads; must not throw
  bool admits_only_own_user = false;          // for an address on loopback
};

class Transport {
 public:
  virtual ~Transport() = default;
  virtual std::shared_ptr<Channel> connect(const Address& address,
                                           const std::optional<TlsFiles>& tls) = 0;
  virtual std::unique_ptr<Listener> listen(ListenOptions options) = 0;
};

// Starts gRPC on first use.
Transport& grpc_transport();

}  // namespace opdock::pserver
