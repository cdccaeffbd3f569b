// Which values share memory. Blobs behave as if each write made a new tensor; views and in-place
// outputs are used only where nobody can tell.
#pragma once

#include <set>
#include <vector>

#include "host/passes/graph.hpp"

namespace opdock::host {

enum class Source {
  fresh,          // new memory
  absent,         // nobody reads it, and the kernel can leave it out
  view,           // the memory of `input`, unchanged
  in_place,       // the memory of `input`, overwritten
  copy,           // a view that needs memory of its own
  transfer,       // a copy of `input` from another device
  copy_to_update  // must be in place, but `input` is still needed: the kernel updates a copy
};

struct Placement {
  Source source = Source::fresh;
  size_t input = kNone;  // a position among the writer's inputs
  size_t region = kNone;
};

// Memory that one value starts, and that views and in-place outputs go on using.
struct Region {
  ValueId first = kNone;
  std::vector<size_t> users;  // the nodes that read or write it
  ValueId stored = kNone;     // the value that hands it to the workspace
  bool is_observed = false;   // so it lasts beyond the run
};

using ValuePair = std::pair<ValueId, ValueId>;

struct Sharing {
  std::vector<Placement> placements;  // by value
  std::vector<bool> is_read;          // by value: whether any node takes it
  std::vector<Region> regions;
  // For each node, those that must be done with some memory before it overwrites that.
  std::vector<std::vector<size_t>> overwritten_after;
  std::vector<ValuePair> equal_shapes;   // it holds for all sizes that keep these equal
  std::vector<ValuePair> resized_blobs;  // which would be updated in place if they were equal
};

struct SharingRules {
  bool reuse = true;                       // also run in place where the net does not ask for it
  bool is_parallel = false;                // but never so that one node must wait for another
  std::vector<bool> skips_unread_outputs;  // by node
  std::set<ValuePair> unequal_shapes;      // that have been seen to differ at other sizes
};

Sharing share_memory(const Graph& graph, const SharingRules& rules);

}  // namespace opdock::host
