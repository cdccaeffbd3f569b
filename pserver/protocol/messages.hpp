// Requests and replies as bytes, and models as messages.
#pragma once

#include "opdock/pserver.pb.h"
#include "pserver/protocol/layout.hpp"
#include "pserver/protocol/transport.hpp"
#include "pserver/protocol/turn_set.hpp"

namespace opdock::pserver {

inline constexpr const char* kCallMethod = "/opdock.pserver.wire.ParameterServer/Call";

// The payload is moved, not copied.
Outgoing encode(wire::Request request);
Outgoing encode(wire::Reply reply);
void decode(Incoming pieces, google::protobuf::MessageLite& message);

wire::Model model_message(const std::vector<ParameterSpec>& parameters, uint64_t term);
std::vector<ParameterSpec> parameters_in(const wire::Model& model);

template <class Message>
TurnSet turns_in(const Message& message) {
  return TurnSet({message.turns().data(), static_cast<size_t>(message.turns_size())});
}

template <class Message>
void put_turns(const TurnSet& turns, Message& message) {
  message.mutable_turns()->Assign(turns.bounds().begin(), turns.bounds().end());
}

// What a server throws for a request that is in order but comes too early, or at the wrong server.
class NotNow : public Error {
 public:
  using Error::Error;
};

// For one who was elected to initialise the parameters, and no longer is.
[[noreturn]] inline void depose(const std::string& cause) { throw Error(cause, OPD_CANCELLED); }

// Call inside a catch block.
wire::Reply reply_for_exception();
// Throws what reply_for_exception caught.
void check_outcome(const wire::Reply& reply);

}  // namespace opdock::pserver
