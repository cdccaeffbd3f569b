// The two sides of a slice that several server groups hold. A replica sends its master what has
// changed since the last exchange; the master adds that to its weights, once, and answers with the
// weights that the replica lacks. Any message may be lost, late or repeated.
// A push reaches the master whole or not at all, so the master's ledger tells what a crash has
// lost.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "host/core/allocator.hpp"
#include "pserver/server/ledger.hpp"

namespace opdock::pserver {

using Rows = std::span<const uint32_t>;

inline Rows rows_in(const google::protobuf::RepeatedField<uint32_t>& field) {
  return {field.data(), static_cast<size_t>(field.size())};
}

// Refuses a list that is not ascending and below the bound.
void check_rows(Rows rows, int64_t bound);

// A slice's elements, in the runs by which changes are tracked. The last may be shorter.
struct Units {
  int64_t elements = 0;
  int64_t width = 1;

  int64_t count() const { return (elements + width - 1) / width; }
  int64_t size_of(uint32_t unit) const { return std::min(width, elements - unit * width); }
};

class UnitSet {
 public:
  explicit UnitSet(int64_t bound) : bound_(bound), words_((bound + 63) / 64) {}

  bool empty() const { return size_ == 0; }
  void add(Rows units);
  void add_all();
  void clear();
  // Removes up to `most`, ascending. It goes on where it stopped, so that each unit has its turn.
  std::vector<uint32_t> take(int64_t most);

 private:
  int64_t bound_;
  std::vector<uint64_t> words_;
  int64_t size_ = 0;
  int64_t cursor_ = 0;
};

class Replica {
 public:
  Replica(host::Allocator& allocator, Units units);

  // The master has these weights too.
  void start_from(std::span<const float> weights);
  UnitSet& changed() { return changed_; }
  // The pushes that made those changes.
  PushLedger& fresh() { return fresh_; }
  // After a restart, until the master has said which pushes had reached it.
  bool is_recovering() const { return is_recovering_; }
  bool is_settled() const { return fresh_.empty() && outbox_.empty(); }

  // The next request, with at most `room` units. It stays the same until its reply has come.
  wire::Change offer(std::span<const float> weights, int64_t room);
  // Returns whether either side has more to tell.
  bool accept(const wire::Change& reply, std::span<float> weights, PushLedger& ledger);

  void save(std::span<const float> weights, wire::SavedSlice& saved) const;
  void restore(std::span<const float> weights, const wire::SavedSlice& saved);

 private:
  float* base() const { return reinterpret_cast<float*>(base_.data()); }
  wire::Change next_differences(std::span<const float> weights) const;
  wire::Change next_piece(int64_t room) const;
  void add_undelivered(Rows units, std::span<float> weights);

  Units units_;
  host::Buffer base_;  // the weights, less the changes that are in no message yet
  UnitSet changed_;
  PushLedger fresh_;
  std::deque<wire::Change> outbox_;
  int64_t delivered_ = 0;  // the units of the first of those that the master holds
  uint64_t sender_ = random_id();
  uint64_t sequence_ = 0;
  uint64_t receipt_ = 0;
  bool is_recovering_ = false;
};

class Master {
 public:
  Master(Units units, int own_group, int groups);

  void mark(Rows units);
  void mark_all();
  bool is_settled() const;

  wire::Change merge(uint32_t group, const wire::Change& request, std::span<float> weights,
                     PushLedger& ledger);

  void save(wire::SavedSlice& saved) const;
  void restore(const wire::SavedSlice& saved);

 private:
  struct Follower {
    UnitSet lacks;
    std::vector<uint32_t> unconfirmed;  // in the reply that `receipt` names
    uint64_t receipt = 0;
    uint64_t applied = 0;
    bool lacks_turns = false;
    std::vector<wire::Change> pieces;  // of differences that are not yet complete
  };

  int64_t collect(Follower& follower, const wire::Change& piece, std::span<float> weights,
                  PushLedger& ledger);

  Units units_;
  uint32_t own_group_;
  std::vector<Follower> followers_;  // the other groups, in their order
};

}  // namespace opdock::pserver
