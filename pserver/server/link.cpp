#include "pserver/server/link.hpp"

namespace opdock::pserver {
namespace {

int64_t bytes_per_unit(const Slice& slice) {
  return slice.units().width * int64_t{sizeof(float)} + int64_t{sizeof(uint32_t)};
}

}  // namespace

Link::Link(host::Host& host, Service& service, Peers& peers, int master_group)
    : host_(host),
      service_(service),
      peers_(peers),
      master_group_(master_group),
      master_(master_group * service.seat().servers_per_group + service.seat().index()),
      budget_(peers.cluster()) {}

int64_t Link::room_in(const Slice& slice) const {
  return std::clamp<int64_t>(budget_.message_bytes() / bytes_per_unit(slice), 1,
                             slice.units().count());
}

void Link::begin_round(Shard& shard) {
  for (const auto& [position, slice] : shard.slices()) {
    if (!slice.is_replica() || slice.spec().master != master_group_) continue;
    round_.push_back({position, ceil_div(slice.units().count(), room_in(slice))});
  }
}

void Link::exchange(Shard& shard, int64_t& bytes) {
  wire::Request request = request_of(wire::Request::EXCHANGE);
  request.set_term(shard.model().term());
  request.set_group(shard.seat().group());
  int64_t room_left = budget_.message_bytes();
  for (const Visit& visit : round_) {
    Slice& slice = shard.slice(visit.slice);
    room_left -= std::min(room_in(slice) * bytes_per_unit(slice), slice.spec().bytes);
    if (room_left < 0 && request.changes_size() > 0) break;
    wire::Change& change = *request.add_changes();
    change = slice.offer(room_in(slice));
    change.set_slice(visit.slice);
  }
  const int count = request.changes_size();
  bytes += static_cast<int64_t>(request.ByteSizeLong());
  const wire::Reply reply = peers_.ask_once(master_, std::move(request));
  bytes += static_cast<int64_t>(reply.ByteSizeLong());

  require(reply.changes_size() == count, "its reply lacks slices");
  std::vector<Visit> unfinished;
  for (const wire::Change& change : reply.changes()) {
    Visit visit = round_.front();
    round_.pop_front();
    Slice& slice = shard.slice(visit.slice);
    const bool has_more = slice.accept(change);
    if (change.units_size() > 0) shard.note_change();
    if (slice.is_recovering() || (has_more && --visit.messages_left > 0))
      unfinished.push_back(visit);
  }
  // One slice after the other, since both sides hold its differences until they are complete.
  round_.insert(round_.begin(), unfinished.begin(), unfinished.end());
}

// Servers start and restart at their own pace, so a short silence is no news.
void Link::note_trouble(const std::string& cause) {
  if (has_complained_ || Clock::now() - last_success_ < peers_.cluster().lease) return;
  has_complained_ = true;
  host_.log(OPD_LOG_WARNING,
            concat("server ", service_.seat().server, " cannot exchange with ",
                   peers_.name_of(master_), ", and keeps its changes meanwhile: ", cause));
}

Time Link::step() noexcept {
  const Time began = Clock::now();
  const std::shared_ptr<Shard> shard = service_.shard();
  int64_t bytes = 0;
  try {
    if (!shard) round_.clear();
    if (round_.empty()) {
      next_round_ = began + peers_.cluster().poll_interval;
      if (shard) begin_round(*shard);
    }
    if (!round_.empty()) exchange(*shard, bytes);
    service_.count_exchange(bytes);
    last_success_ = Clock::now();
    has_complained_ = false;
  } catch (const std::exception& error) {
    round_.clear();
    // After a restart, pushes wait for the first exchange.
    next_round_ = std::min(next_round_, began + seconds(0.1));
    note_trouble(error.what());
  }
  const Time affordable = budget_.spend(began, bytes);
  return round_.empty() ? std::max(affordable, next_round_) : affordable;
}

}  // namespace opdock::pserver
