// Which pushes some weights include. It goes wherever they go: into checkpoints, and between a
// replica and its master.
#pragma once

#include <list>
#include <unordered_map>

#include "pserver/protocol/messages.hpp"

namespace opdock::pserver {

struct PushName {
  uint64_t client = 0;
  uint64_t sequence = 0;
  uint64_t turn = 0;  // 0 for none
};

// The last push of each recent client, and all turns.
class PushLedger {
 public:
  bool empty() const { return entries_.empty(); }
  bool is_new(const PushName& push) const;
  void record(const PushName& push);
  TurnSet& turns() { return turns_; }

  // The message is a SavedSlice or a Change.
  template <class Message>
  void write_to(Message& message) const {
    for (const auto& [client, sequence] : entries_) {
      message.add_clients(client);
      message.add_sequences(sequence);
    }
    put_turns(turns_, message);
  }
  template <class Message>
  void add_from(const Message& message) {
    require(message.clients_size() == message.sequences_size(), "a slice's clients are malformed");
    turns_.add(turns_in(message));
    for (int i = 0; i < message.clients_size(); ++i) {
      record({message.clients(i), message.sequences(i)});
    }
  }

 private:
  using Entries = std::list<std::pair<uint64_t, uint64_t>>;
  Entries entries_;  // the least recent first
  std::unordered_map<uint64_t, Entries::iterator> by_client_;
  TurnSet turns_;
};

}  // namespace opdock::pserver
