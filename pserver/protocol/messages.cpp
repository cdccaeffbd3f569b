#include "pserver/protocol/messages.hpp"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <protozero/pbf_writer.hpp>

#include "host/core/text.hpp"
#include "pserver/optimizer/buffers.hpp"
#include "pserver/protocol/limits.hpp"

namespace opdock::pserver {
namespace {

template <class Message>
Outgoing with_payload_last(Message& message) {
  auto payload = std::make_shared<std::string>();
  payload->swap(*message.mutable_payload());
  const auto size = static_cast<int64_t>(message.ByteSizeLong() + payload->size());
  require(size < kMaxMessageBytes, "a message of ", host::byte_size_text(size),
          " is larger than the limit of ", host::byte_size_text(kMaxMessageBytes));
  auto head = std::make_shared<std::string>(message.SerializeAsString());
  if (payload->empty()) return {head};
  protozero::add_varint_to_buffer(
      head.get(), protozero::tag_and_type(Message::kPayloadFieldNumber,
                                          protozero::pbf_wire_type::length_delimited));
  protozero::add_varint_to_buffer(head.get(), payload->size());
  return {head, payload};
}

class PieceStream final : public google::protobuf::io::ZeroCopyInputStream {
 public:
  explicit PieceStream(Incoming pieces) : pieces_(pieces) {}

  bool Next(const void** data, int* size) override {
    for (; rest_.empty(); pieces_ = pieces_.subspan(1)) {
      if (pieces_.empty()) return false;
      rest_ = pieces_.front();
    }
    *data = rest_.data();
    *size = static_cast<int>(rest_.size());
    count_ += *size;
    rest_.remove_prefix(rest_.size());
    return true;
  }
  void BackUp(int count) override {
    rest_ = {rest_.data() - count, static_cast<size_t>(count)};
    count_ -= count;
  }
  bool Skip(int count) override {
    const void* data = nullptr;
    for (int size = 0; count > 0; count -= size) {
      if (!Next(&data, &size)) return false;
    }
    BackUp(-count);
    return true;
  }
  int64_t ByteCount() const override { return count_; }

 private:
  Incoming pieces_;
  std::string_view rest_;
  int64_t count_ = 0;
};

}  // namespace

Outgoing encode(wire::Request request) { return with_payload_last(request); }
Outgoing encode(wire::Reply reply) { return with_payload_last(reply); }

void decode(Incoming pieces, google::protobuf::MessageLite& message) {
  PieceStream stream(pieces);
  require(message.ParseFromZeroCopyStream(&stream), "a message is malformed");
}

wire::Model model_message(const std::vector<ParameterSpec>& parameters, uint64_t term) {
  wire::Model model;
  model.set_term(term);
  for (const ParameterSpec& spec : parameters) {
    wire::Parameter& p = *model.add_parameters();
    p.set_name(spec.name);
    p.set_dtype(static_cast<opd_dtype>(spec.dtype));
    p.mutable_shape()->Add(spec.shape.begin(), spec.shape.end());
    p.set_is_table(spec.is_table);
    p.set_optimizer(spec.optimizer);
    p.set_rate_multiplier(spec.rate_multiplier);
    p.set_decay_multiplier(spec.decay_multiplier);
  }
  return model;
}

std::vector<ParameterSpec> parameters_in(const wire::Model& model) {
  std::vector<ParameterSpec> parameters;
  for (const wire::Parameter& p : model.parameters()) {
    parameters.push_back({p.name(), known_dtype(p.dtype()),
                          checked_shape({p.shape().data(), static_cast<size_t>(p.shape_size())}),
                          p.is_table(), p.optimizer(), p.rate_multiplier(), p.decay_multiplier()});
  }
  return parameters;
}

wire::Reply reply_for_exception() {
  wire::Reply reply;
  const auto set = [&](wire::Reply::Outcome outcome, const char* cause) {
    reply.set_outcome(outcome);
    reply.set_cause(std::string(std::string_view(cause).substr(0, 4096)));
  };
  try {
    throw;
  } catch (const NotNow& error) {
    set(wire::Reply::NOT_NOW, error.what());
  } catch (const Error& error) {
    set(error.status() == OPD_CANCELLED       ? wire::Reply::DEPOSED
        : error.status() == OPD_OUT_OF_MEMORY ? wire::Reply::OUT_OF_MEMORY
                                              : wire::Reply::REFUSED,
        error.what());
  } catch (const std::bad_alloc&) {
    set(wire::Reply::OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    set(wire::Reply::REFUSED, error.what());
  }
  return reply;
}

void check_outcome(const wire::Reply& reply) {
  switch (reply.outcome()) {
    case wire::Reply::DONE: return;
    case wire::Reply::NOT_NOW: throw NotNow(reply.cause());
    case wire::Reply::DEPOSED: depose(reply.cause());
    case wire::Reply::OUT_OF_MEMORY: throw Error(reply.cause(), OPD_OUT_OF_MEMORY);
    default: throw Error(reply.cause());
  }
}

}  // namespace opdock::pserver
