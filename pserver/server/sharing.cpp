#include "pserver/server/sharing.hpp"

#include <algorithm>
#include <bit>

#include "opdock/error.hpp"
#include "pserver/protocol/clock.hpp"

namespace opdock::pserver {
namespace {

int64_t elements_in(const Units& geometry, Rows units) {
  if (units.empty()) return 0;
  return (std::ssize(units) - 1) * geometry.width + geometry.size_of(units.back());
}

const float* values_in(const wire::Change& change) {
  return reinterpret_cast<const float*>(change.values().data());
}

const float* checked_values(const Units& geometry, const wire::Change& change) {
  const Rows units = rows_in(change.units());
  check_rows(units, geometry.count());
  const size_t size = elements_in(geometry, units) * sizeof(float);
  require(change.values().size() == size, "a change of ", units.size(), " units should have ", size,
          " bytes, not ", change.values().size());
  return values_in(change);
}

float* make_values(const Units& geometry, Rows units, wire::Change& change) {
  change.mutable_units()->Add(units.begin(), units.end());
  change.mutable_values()->resize(elements_in(geometry, units) * sizeof(float));
  return reinterpret_cast<float*>(change.mutable_values()->data());
}

// Calls body(position in the slice, position in the message, count) for each unit.
template <class Body>
void for_each_unit(const Units& geometry, Rows units, const Body& body) {
  int64_t packed = 0;
  for (const uint32_t unit : units) {
    body(unit * geometry.width, packed, geometry.size_of(unit));
    packed += geometry.width;
  }
}

}  // namespace

void check_rows(Rows rows, int64_t bound) {
  require(std::adjacent_find(rows.begin(), rows.end(), std::greater_equal()) == rows.end() &&
              (rows.empty() || rows.back() < bound),
          "rows should be ascending, unique and below ", bound);
}

void UnitSet::add(Rows units) {
  for (const uint32_t unit : units) {
    const uint64_t bit = uint64_t{1} << (unit % 64);
    size_ += (words_[unit / 64] & bit) == 0 ? 1 : 0;
    words_[unit / 64] |= bit;
  }
}

void UnitSet::add_all() {
  std::fill(words_.begin(), words_.end(), ~uint64_t{0});
  if (bound_ % 64 != 0) words_.back() >>= 64 - bound_ % 64;
  size_ = bound_;
}

void UnitSet::clear() {
  std::fill(words_.begin(), words_.end(), 0);
  size_ = 0;
}

std::vector<uint32_t> UnitSet::take(int64_t most) {
  std::vector<uint32_t> taken;
  taken.reserve(std::min(most, size_));
  while (size_ > 0 && std::ssize(taken) < most) {
    if (cursor_ >= bound_) cursor_ = 0;
    uint64_t& word = words_[cursor_ / 64];
    const uint64_t ahead = word >> (cursor_ % 64);
    if (ahead == 0) {
      cursor_ += 64 - cursor_ % 64;
      continue;
    }
    cursor_ += std::countr_zero(ahead);
    word &= ~(uint64_t{1} << (cursor_ % 64));
    --size_;
    taken.push_back(static_cast<uint32_t>(cursor_++));
  }
  std::rotate(taken.begin(), std::is_sorted_until(taken.begin(), taken.end()), taken.end());
  return taken;
}

Replica::Replica(host::Allocator& allocator, Units units)
    : units_(units),
      base_(allocator.allocate(units.elements * int64_t{sizeof(float)})),
      changed_(units.count()) {}

void Replica::start_from(std::span<const float> weights) {
  std::copy(weights.begin(), weights.end(), base());
}

// All that has changed since the last ones.
wire::Change Replica::next_differences(std::span<const float> weights) const {
  const std::vector<uint32_t> units = UnitSet(changed_).take(units_.count());
  wire::Change change;
  change.set_sequence(sequence_ + 1);
  fresh_.write_to(change);
  float* values = make_values(units_, units, change);
  const float* old = base();
  for_each_unit(units_, units, [&](int64_t at, int64_t packed, int64_t count) {
    for (int64_t i = 0; i < count; ++i) values[packed + i] = weights[at + i] - old[at + i];
  });
  return change;
}

wire::Change Replica::next_piece(int64_t room) const {
  const wire::Change& whole = outbox_.front();
  const Rows rest = rows_in(whole.units()).subspan(delivered_);
  const Rows units = rest.first(std::min(room, std::ssize(rest)));
  wire::Change piece;
  std::copy_n(values_in(whole) + delivered_ * units_.width, elements_in(units_, units),
              make_values(units_, units, piece));
  piece.set_sequence(whole.sequence());
  piece.set_sender(sender_);
  piece.set_offset(static_cast<uint32_t>(delivered_));
  piece.set_is_partial(units.size() < rest.size());
  if (piece.is_partial()) return piece;
  *piece.mutable_clients() = whole.clients();
  *piece.mutable_sequences() = whole.sequences();
  *piece.mutable_turns() = whole.turns();
  return piece;
}

wire::Change Replica::offer(std::span<const float> weights, int64_t room) {
  if (outbox_.empty() && !fresh_.empty()) {
    const wire::Change& change = outbox_.emplace_back(next_differences(weights));
    sequence_ = change.sequence();
    changed_.clear();
    fresh_ = {};
    for_each_unit(units_, rows_in(change.units()), [&](int64_t at, int64_t, int64_t count) {
      std::copy_n(&weights[at], count, base() + at);
    });
  }
  wire::Change request = outbox_.empty() ? wire::Change() : next_piece(room);
  request.set_receipt(receipt_);
  request.set_wants_all(is_recovering_);
  request.set_room(static_cast<uint32_t>(room));
  return request;
}

// The master's weights lack the differences that it has not applied yet.
void Replica::add_undelivered(Rows units, std::span<float> weights) {
  float* old = base();
  for (const wire::Change& change : outbox_) {
    const float* values = values_in(change);
    for_each_unit(units_, rows_in(change.units()), [&](int64_t at, int64_t packed, int64_t count) {
      if (!std::ranges::binary_search(units, at / units_.width)) return;
      for (int64_t i = 0; i < count; ++i) {
        weights[at + i] += values[packed + i];
        old[at + i] += values[packed + i];
      }
    });
  }
}

bool Replica::accept(const wire::Change& reply, std::span<float> weights, PushLedger& ledger) {
  const float* values = checked_values(units_, reply);
  while (!outbox_.empty() && outbox_.front().sequence() <= reply.sequence()) outbox_.pop_front();
  delivered_ =
      outbox_.empty() ? 0 : std::min<int64_t>(reply.offset(), outbox_.front().units_size());

  // A master that has restarted has fewer turns than it had.
  ledger.turns() = fresh_.turns();
  for (const wire::Change& change : outbox_) ledger.turns().add(turns_in(change));
  ledger.add_from(reply);

  float* old = base();
  // Where nothing has changed here meanwhile, the weights become the master's exactly.
  for_each_unit(units_, rows_in(reply.units()), [&](int64_t at, int64_t packed, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      weights[at + i] = values[packed + i] + (weights[at + i] - old[at + i]);
      old[at + i] = values[packed + i];
    }
  });
  add_undelivered(rows_in(reply.units()), weights);
  sequence_ = std::max(sequence_, reply.sequence());
  receipt_ = reply.receipt();
  is_recovering_ = is_recovering_ && !outbox_.empty();
  return reply.has_more() || !is_settled();
}

// What has not been sent is saved under the number of the next differences, which will include it.
// So if the master takes it for a repeat after a restart, it has arrived.
void Replica::save(std::span<const float> weights, wire::SavedSlice& saved) const {
  for (const wire::Change& change : outbox_) *saved.add_unsent() = change;
  if (!fresh_.empty()) *saved.add_unsent() = next_differences(weights);
  saved.set_sequence(sequence_ + 1);
}

void Replica::restore(std::span<const float> weights, const wire::SavedSlice& saved) {
  start_from(weights);
  for (const wire::Change& change : saved.unsent()) checked_values(units_, change);
  outbox_.assign(saved.unsent().begin(), saved.unsent().end());
  // Empty differences, past the numbers that were used after the checkpoint. Once they have
  // arrived, the master ignores whatever else the dead process had sent.
  const auto date = std::chrono::system_clock::now().time_since_epoch();
  sequence_ = std::max<uint64_t>(saved.sequence() + 1, date / std::chrono::microseconds(1));
  outbox_.emplace_back().set_sequence(sequence_);
  is_recovering_ = true;
}

// Receipts start at random, so that none from before a restart confirms a later reply.
Master::Master(Units units, int own_group, int groups)
    : units_(units),
      own_group_(own_group),
      followers_(groups - 1, Follower{UnitSet(units.count()), {}, random_id()}) {}

void Master::mark(Rows units) {
  for (Follower& follower : followers_) {
    follower.lacks.add(units);
    follower.lacks_turns = true;
  }
}

void Master::mark_all() {
  for (Follower& follower : followers_) follower.lacks.add_all();
}

bool Master::is_settled() const {
  return std::all_of(followers_.begin(), followers_.end(), [](const Follower& follower) {
    return follower.lacks.empty() && follower.unconfirmed.empty() && !follower.lacks_turns;
  });
}

// Applies the differences once they are complete. Until then, returns how many units have come.
int64_t Master::collect(Follower& follower, const wire::Change& piece, std::span<float> weights,
                        PushLedger& ledger) {
  checked_values(units_, piece);
  if (piece.sequence() <= follower.applied) return 0;
  std::vector<wire::Change>& pieces = follower.pieces;
  if (!pieces.empty() &&
      (pieces.back().sender() != piece.sender() || pieces.back().sequence() != piece.sequence())) {
    pieces.clear();
  }
  const int64_t held = pieces.empty() ? 0 : pieces.back().offset() + pieces.back().units_size();
  if (piece.offset() != held) return held;
  if (piece.is_partial()) {
    require(piece.units_size() > 0 && held + piece.units_size() < units_.count(),
            "the pieces of a change do not fit its slice");
    pieces.push_back(piece);
    return held + piece.units_size();
  }

  ledger.add_from(piece);
  follower.applied = piece.sequence();
  const auto apply = [&](const wire::Change& change) {
    const float* values = values_in(change);
    for_each_unit(units_, rows_in(change.units()), [&](int64_t at, int64_t packed, int64_t count) {
      for (int64_t i = 0; i < count; ++i) weights[at + i] += values[packed + i];
    });
    mark(rows_in(change.units()));
  };
  std::ranges::for_each(pieces, apply);
  apply(piece);
  pieces.clear();
  return 0;
}

wire::Change Master::merge(uint32_t group, const wire::Change& request, std::span<float> weights,
                           PushLedger& ledger) {
  require(group <= followers_.size() && group != own_group_, "server group ", group,
          " holds no replica");
  Follower& follower = followers_[group > own_group_ ? group - 1 : group];
  wire::Change reply;
  reply.set_offset(static_cast<uint32_t>(collect(follower, request, weights, ledger)));
  if (request.receipt() != follower.receipt) follower.lacks.add(follower.unconfirmed);
  if (request.wants_all()) follower.lacks.add_all();

  request.wants_all() ? ledger.write_to(reply) : put_turns(ledger.turns(), reply);
  follower.lacks_turns = false;
  follower.unconfirmed = follower.lacks.take(request.room());
  float* current = make_values(units_, follower.unconfirmed, reply);
  for_each_unit(units_, follower.unconfirmed, [&](int64_t at, int64_t packed, int64_t count) {
    std::copy_n(&weights[at], count, current + packed);
  });
  reply.set_sequence(follower.applied);
  reply.set_receipt(++follower.receipt);
  reply.set_has_more(!follower.lacks.empty());
  return reply;
}

void Master::save(wire::SavedSlice& saved) const {
  for (const Follower& follower : followers_) saved.add_applied(follower.applied);
}

void Master::restore(const wire::SavedSlice& saved) {
  require(saved.applied_size() == std::ssize(followers_), "a slice has another master now");
  for (int i = 0; i < saved.applied_size(); ++i) followers_[i].applied = saved.applied(i);
  mark_all();
}

}  // namespace opdock::pserver
