#include "pserver/transport/local_users.hpp"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <charconv>

#include "opdock/error.hpp"

namespace opdock::pserver {
namespace {

// Describes the peer's socket. gRPC writes "ipv4:127.0.0.1:5000", or "ipv6:[::1]:5000" with the
// brackets escaped in some versions.
bool describe_socket(std::string_view peer, const Address& server, inet_diag_req_v2& query) {
  const size_t colon = peer.rfind(':');
  if (colon == std::string_view::npos) return false;
  uint16_t port = 0;
  std::from_chars(peer.data() + colon + 1, peer.data() + peer.size(), port);
  peer = peer.substr(0, colon);
  const bool is_ipv6 = peer == "ipv6:[::1]" || peer == "ipv6:%5B::1%5D";
  if (!is_ipv6 && !peer.starts_with("ipv4:")) return false;
  const std::string from(is_ipv6 ? "::1" : peer.substr(5));
  const char* localhost = is_ipv6 ? "::1" : "127.0.0.1";
  const char* to = server.kind == Address::Kind::name ? localhost : server.host.c_str();

  query.sdiag_family = is_ipv6 ? AF_INET6 : AF_INET;
  query.sdiag_protocol = IPPROTO_TCP;
  query.id.idiag_sport = htons(port);
  query.id.idiag_dport = htons(static_cast<uint16_t>(server.port));
  query.id.idiag_cookie[0] = query.id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  return inet_pton(query.sdiag_family, from.c_str(), query.id.idiag_src) == 1 &&
         inet_pton(query.sdiag_family, to, query.id.idiag_dst) == 1;
}

}  // namespace

LocalUsers::LocalUsers()
    : socket_(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG)) {
  if (socket_ >= 0) return;
  fail("this system does not tell which user is calling (", std::generic_category().message(errno),
       "): give the cluster file 'tls', or pass --insecure");
}

LocalUsers::~LocalUsers() { close(socket_); }

bool LocalUsers::is_own(std::string_view peer, const Address& server) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 query;
  } request{};
  request.header = {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST};
  if (!describe_socket(peer, server, request.query)) return false;
  struct {
    nlmsghdr header;
    inet_diag_msg found;
  } reply{};
  const std::lock_guard lock(mutex_);
  // The kernel has answered when send returns. It gives a closed socket's user as root.
  return send(socket_, &request, sizeof request, 0) == sizeof request &&
         recv(socket_, &reply, sizeof reply, MSG_DONTWAIT) == sizeof reply &&
         reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
         reply.found.idiag_state == TCP_ESTABLISHED && reply.found.idiag_uid == geteuid();
}

}  // namespace opdock::pserver
