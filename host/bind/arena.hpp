// One buffer for the values of a device whose sizes are known once sizes are bound.
#pragma once

#include "host/bind/blocks.hpp"

namespace opdock::host {

// It has the regions that do not go to the workspace. They overlap where the schedule keeps their
// users apart. It has none on a device that is emulated or has no buffer so large.
class Arena {
 public:
  // The arguments must outlive it, but for the list of `values`, which is by ValueId.
  Arena(const Graph& graph, const Sharing& sharing, const Schedule& schedule, Allocator& allocator,
        std::span<Value* const> values);

  std::span<const LiveRange> ranges() const { return ranges_; }
  // For the sizes that are bound.
  int64_t size() const { return assignment_.total(); }

  // Gives each region's first value the graph's type and its place. It allocates only if the buffer
  // is too small. False, with nothing placed, if the device has no buffer so large.
  bool bind();

 private:
  struct Member {
    const ValueType* type;
    Value* value;
  };

  void measure();
  void assign_blocks();
  bool is_too_large() const;

  const Schedule& schedule_;
  Allocator& allocator_;
  ArenaPolicy policy_;
  int64_t alignment_ = OPD_ALIGNMENT;
  std::vector<LiveRange> ranges_;
  std::vector<Member> members_;  // by range
  Assignment assignment_;
  std::vector<int64_t> offsets_;  // by block
  Buffer buffer_;
};

}  // namespace opdock::host
