#include "pserver/server/shard.hpp"

#include "host/core/text.hpp"
#include "pserver/protocol/limits.hpp"
#include "pserver/protocol/messages.hpp"

namespace opdock::pserver {
namespace {

std::optional<OptimizerConfig> config_of(const ParameterSpec& parameter, const host::Host& host) {
  if (parameter.optimizer.empty()) return std::nullopt;
  OptimizerConfig config = parse_optimizer_config(parameter.optimizer, host.registry());
  config.rate_multiplier = parameter.rate_multiplier;
  config.decay_multiplier = parameter.decay_multiplier;
  return config;
}

void require_reply_fits(int64_t bytes) {
  require(bytes < kMaxMessageBytes, "the reply would be larger than the limit of ",
          host::byte_size_text(kMaxMessageBytes));
}

// Until then it would not know a push that it had passed on before it died.
void require_recovered(Slice& slice) {
  if (!slice.is_recovering()) return;
  throw NotNow(
      concat("it has restarted, and has not yet heard from server group ", slice.spec().master));
}

}  // namespace

void append_to(std::string& text, const Seat& seat) {
  text += concat("server ", seat.server, " of ", seat.server_groups, " x ", seat.servers_per_group);
}

Shard::Shard(host::Host& host, Seat seat, wire::Model model)
    : seat_(seat),
      model_(std::move(model)),
      layout_(parameters_in(model_), seat.servers_per_group, seat.server_groups) {
  int64_t bytes = 0;
  for (const SliceSpec& spec : layout_.slices()) {
    if (spec.server == seat.index()) bytes += spec.bytes;
  }
  host.allocator().require_room(bytes);
  for (uint32_t at = 0; at < layout_.slices().size(); ++at) {
    const SliceSpec& spec = layout_.slices()[at];
    if (spec.server != seat.index()) continue;
    const ParameterSpec& parameter = layout_.parameters()[spec.parameter];
    host::located([&] { return concat("'", parameter.name, "'"); },
                  [&] {
                    slices_.try_emplace(at, host, parameter, spec, config_of(parameter, host),
                                        seat.group(), seat.server_groups);
                  });
  }
}

Slice& Shard::slice(uint32_t position) {
  const auto found = slices_.find(position);
  require(found != slices_.end(), "this server does not hold the slice ", position);
  return found->second;
}

int64_t Shard::bytes_of(const google::protobuf::RepeatedPtrField<wire::Part>& parts) {
  int64_t bytes = 0;
  int64_t last = -1;
  for (const wire::Part& part : parts) {
    require(std::exchange(last, part.slice()) < part.slice(), "slices should be ascending");
    bytes += slice(part.slice()).bytes_of(part);
  }
  return bytes;
}

Shard::Applied Shard::transfer(const wire::Request& request, wire::Reply& reply) {
  const wire::Transfer& transfer = request.transfer();
  const int64_t pushed = bytes_of(transfer.gradients());
  require(pushed == std::ssize(request.payload()), "the gradients should have ", pushed,
          " bytes, not ", request.payload().size());
  for (const wire::Part& part : transfer.gradients()) {
    Slice& target = slice(part.slice());
    require(target.is_trained(), "'", layout_.parameters()[target.spec().parameter].name,
            "' has no optimizer");
    require_recovered(target);
  }
  const int64_t pulled = bytes_of(transfer.weights());
  require_reply_fits(pulled);

  Applied applied;
  const auto rate = transfer.has_rate() ? std::optional(transfer.rate()) : std::nullopt;
  const auto* gradient = reinterpret_cast<const float*>(request.payload().data());
  for (const wire::Part& part : transfer.gradients()) {
    Slice& target = slice(part.slice());
    const bool is_new =
        target.push({request.client(), transfer.sequence(), transfer.turn()}, part, gradient, rate);
    ++(is_new ? applied.updates : applied.repeats);
    if (is_new) note_change();
    gradient += target.bytes_of(part) / sizeof(float);
  }
  reply.mutable_payload()->reserve(pulled);
  for (const wire::Part& part : transfer.weights()) {
    slice(part.slice()).pull(part, *reply.mutable_payload());
  }
  return applied;
}

TurnSet Shard::turns() {
  TurnSet common = TurnSet::all();
  for (auto& [position, held] : slices_) {
    require_recovered(held);
    if (held.is_trained()) common.intersect(held.turns());
  }
  return common;
}

void Shard::exchange(const wire::Request& request, wire::Reply& reply) {
  int64_t bytes = 0;
  for (const wire::Change& change : request.changes()) {
    wire::Change& answer = *reply.add_changes();
    answer = slice(change.slice()).merge(request.group(), change);
    answer.set_slice(change.slice());
    if (change.sequence() > 0) note_change();
    require_reply_fits(bytes += std::ssize(answer.values()));
  }
}

}  // namespace opdock::pserver
