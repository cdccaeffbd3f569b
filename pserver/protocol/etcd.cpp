// Debian has no C++ client for etcd. These five calls of its version 3 API are written with their
// fields' numbers from its rpc.proto.
#include "pserver/protocol/etcd.hpp"

#include <cmath>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace opdock::pserver {
namespace {

using protozero::pbf_reader;
using protozero::pbf_tag_type;
using protozero::pbf_wire_type;

// An absent field reads as empty, or as 0.
template <class Field>
Field field_in(const std::string& reply, pbf_tag_type number, pbf_wire_type type,
               Field (pbf_reader::*get)()) {
  try {
    pbf_reader message(reply);
    return message.next(number, type) ? (message.*get)() : Field();
  } catch (const protozero::exception&) {
    fail("etcd's reply is malformed");
  }
}

std::string bytes_in(const std::string& reply, pbf_tag_type number) {
  return field_in(reply, number, pbf_wire_type::length_delimited, &pbf_reader::get_bytes);
}

int64_t integer_in(const std::string& reply, pbf_tag_type number) {
  return field_in(reply, number, pbf_wire_type::varint, &pbf_reader::get_int64);
}

// A message is its fields, one after the other.
std::string field_with(pbf_tag_type number, int64_t value) {
  std::string message;
  protozero::pbf_writer(message).add_int64(number, value);
  return message;
}

std::string field_with(pbf_tag_type number, const std::string& bytes) {
  std::string message;
  protozero::pbf_writer(message).add_bytes(number, bytes);
  return message;
}

}  // namespace

Etcd::Etcd(Transport& transport, const Cluster& cluster)
    : transport_(transport), settings_(*cluster.etcd), lease_(cluster.lease) {}

std::string Etcd::key_of(int server) const { return concat(settings_.prefix, "/servers/", server); }

std::string Etcd::call(const char* method, std::string request, bool is_stream) {
  std::unique_lock lock(mutex_);
  const Address& endpoint = settings_.endpoints[endpoint_];
  if (!channel_) channel_ = transport_.connect(endpoint, settings_.tls);
  const std::shared_ptr<Channel> channel = channel_;
  lock.unlock();
  try {
    std::string reply;
    const Outgoing message{std::make_shared<std::string>(std::move(request))};
    const Time deadline = Clock::now() + std::max(lease_ / 3, seconds(1));
    (is_stream ? channel->start_stream(method, message, deadline)
               : channel->start(method, message, deadline))
        ->finish([&](Incoming pieces) {
          for (const std::string_view piece : pieces) reply += piece;
        });
    return reply;
  } catch (const Unreachable& error) {
    lock.lock();
    if (channel_ == channel) {
      channel_.reset();
      endpoint_ = (endpoint_ + 1) % settings_.endpoints.size();
    }
    throw Unreachable(concat("etcd at ", endpoint.text(), ": ", error.what()));
  }
}

Etcd::Entry Etcd::read(const std::string& key) {
  enum { kRangeKey = 1, kPairs = 2, kModRevision = 3, kValue = 5 };
  const std::string reply = call("/etcdserverpb.KV/Range", field_with(kRangeKey, key));
  const std::string pair = bytes_in(reply, kPairs);
  return {bytes_in(pair, kValue), integer_in(pair, kModRevision)};
}

std::optional<Address> Etcd::find(int server) {
  const Entry entry = read(key_of(server));
  return entry.revision == 0 ? std::nullopt : std::optional(Address::parse(entry.value));
}

int64_t Etcd::grant_lease() {
  enum { kSeconds = 1, kGranted = 2 };
  const auto whole_seconds = static_cast<int64_t>(std::ceil(in_seconds(lease_)));
  return integer_in(call("/etcdserverpb.Lease/LeaseGrant", field_with(kSeconds, whole_seconds)),
                    kGranted);
}

// It is a stream, and etcd's proxy drops the reply if the requests end before it has come.
bool Etcd::renew(int64_t lease) {
  enum { kLease = 1, kSecondsLeft = 3 };
  return integer_in(call("/etcdserverpb.Lease/LeaseKeepAlive", field_with(kLease, lease), true),
                    kSecondsLeft) > 0;
}

void Etcd::revoke(int64_t lease) { call("/etcdserverpb.Lease/LeaseRevoke", field_with(1, lease)); }

bool Etcd::claim(int server, const Address& address, int64_t lease) {
  const std::string key = key_of(server);
  // An entry with this very address is that of a predecessor who has died.
  const Entry entry = read(key);
  if (entry.revision != 0 && entry.value != address.text()) return false;

  enum { kTarget = 2, kComparedKey = 3, kComparedRevision = 6 };
  constexpr int64_t kTargetIsRevision = 2;
  const std::string is_unchanged = field_with(kTarget, kTargetIsRevision) +
                                   field_with(kComparedKey, key) +
                                   field_with(kComparedRevision, entry.revision);
  enum { kPutKey = 1, kPutValue = 2, kPutLease = 3 };
  const std::string put = field_with(kPutKey, key) + field_with(kPutValue, address.text()) +
                          field_with(kPutLease, lease);
  enum { kIf = 1, kThen = 2, kOperationIsPut = 2, kSucceeded = 2 };
  return integer_in(
             call("/etcdserverpb.KV/Txn", field_with(kIf, is_unchanged) +
                                              field_with(kThen, field_with(kOperationIsPut, put))),
             kSucceeded) != 0;
}

Registration::Registration(Transport& transport, const Cluster& cluster, std::optional<int> server,
                           Address address)
    : etcd_(transport, cluster), address_(std::move(address)), validity_(cluster.lease * 9 / 10) {
  const Time deadline = Clock::now() + cluster.timeout;
  for (;;) {
    std::string cause = server ? concat("another server is number ", *server)
                               : concat("all ", cluster.server_count(), " servers are running");
    try {
      if (try_claim(server.value_or(0), server.value_or(cluster.server_count() - 1))) break;
    } catch (const Unreachable& error) {
      cause = error.what();
    }
    require(Clock::now() < deadline, "cannot register in ", in_seconds(cluster.timeout),
            " s: ", cause);
    std::this_thread::sleep_for(seconds(0.2));
  }
  keeper_.emplace([this, interval = cluster.lease / 4] {
    const Time next = Clock::now() + interval;
    keep();
    return next;
  });
}

bool Registration::try_claim(int first, int last) {
  const Time asked = Clock::now();
  if (lease_ == 0 || !etcd_.renew(lease_)) lease_ = etcd_.grant_lease();
  for (int server = first; server <= last; ++server) {
    if (!etcd_.claim(server, address_, lease_)) continue;
    server_ = server;
    confirm(asked);
    return true;
  }
  return false;
}

// etcd starts a lease after it was asked to, and its clock may run a little faster.
void Registration::confirm(Time asked) { valid_until_ = asked + validity_; }

void Registration::keep() {
  if (is_lost_) return;
  const Time asked = Clock::now();
  try {
    if (lease_ == 0 || !etcd_.renew(lease_)) {
      lease_ = 0;
      valid_until_ = Time();
      const int64_t lease = etcd_.grant_lease();
      is_lost_ = !etcd_.claim(server_, address_, lease);
      lease_ = lease;
    }
    if (!is_lost_) confirm(asked);
  } catch (const std::exception&) {
    return;  // the next attempt may get through
  }
}

Registration::~Registration() {
  keeper_.reset();
  try {
    if (lease_ != 0) etcd_.revoke(lease_);
  } catch (const std::exception&) {
    return;  // it runs out
  }
}

}  // namespace opdock::pserver
