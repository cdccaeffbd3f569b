// One server's slices of one model.
#pragma once

#include <atomic>
#include <map>

#include "pserver/server/slice.hpp"

namespace opdock::pserver {

// A server's place in its cluster.
struct Seat {
  int server = 0;
  int server_groups = 1;
  int servers_per_group = 1;

  int group() const { return server / servers_per_group; }
  int index() const { return server % servers_per_group; }
  bool operator==(const Seat&) const = default;
};

// "server 1 of 2 groups of 4"
void append_to(std::string& text, const Seat& seat);

// Thread-safe. The host must outlive it.
class Shard {
 public:
  // Takes all its memory now. Its slices are then to be loaded or restored.
  Shard(host::Host& host, Seat seat, wire::Model model);

  const Seat& seat() const { return seat_; }
  const wire::Model& model() const { return model_; }
  // By their positions in the layout.
  std::map<uint32_t, Slice>& slices() { return slices_; }
  Slice& slice(uint32_t position);

  struct Applied {
    int updates = 0;
    int repeats = 0;
  };
  // Checks all of the request before it changes anything.
  Applied transfer(const wire::Request& request, wire::Reply& reply);
  void exchange(const wire::Request& request, wire::Reply& reply);
  // Those that all its trained slices have taken.
  TurnSet turns();

  // It counts what a checkpoint would lack; 0 means that nothing has been trained.
  uint64_t version() const { return version_; }
  void note_change() { ++version_; }

 private:
  int64_t bytes_of(const google::protobuf::RepeatedPtrField<wire::Part>& parts);

  Seat seat_;
  wire::Model model_;
  Layout layout_;
  std::map<uint32_t, Slice> slices_;
  std::atomic<uint64_t> version_ = 0;
};

}  // namespace opdock::pserver
