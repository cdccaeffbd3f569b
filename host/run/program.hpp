// A compiled graph's steps, with the values that they read and write, and their executor.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "host/bind/arena.hpp"
#include "host/bind/sizes.hpp"
#include "host/compile/compile.hpp"
#include "host/run/executor.hpp"

namespace opdock::host {

// It holds for as long as the graph's sharing does. The arguments must outlive it.
class Program {
 public:
  // For the sizes that the graph has. See Plan for `outer_device`.
  Program(RunState& state, CompiledGraph& compiled, Workspace& workspace, Device* outer_device);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  // Follows the graph's new sizes. False if they need another program.
  bool bind(const SizeBinder& sizes);
  // Whether no blob that it writes has become somebody else's memory.
  bool can_store() const;
  void run(Trace* trace);
  // See Executor. A queued run updates blobs only in place, and the CPU computes none of its
  // fetches.
  bool can_queue() const { return may_overlap_ && executor_->can_queue(); }
  void queue();
  void complete() { executor_->complete(); }

  // Gives an inline program the stream of the kernel that runs it.
  void join(DeviceContext& device_context, size_t stream);
  // Memory for a dense fetch to be written to from now on, if it fits and the plan allows.
  void offer(std::string_view name, std::span<std::byte> memory);
  // Null unless the plan was built to fetch it. Valid after a run, until the next one.
  const Value* fetched(std::string_view name) const;
  // Moves a fetch and its memory into `target`, unless it lies in memory that is needed again.
  bool give_up(std::string_view name, Value& target);

  const std::deque<Step>& steps() const { return steps_; }
  // On all devices together.
  int64_t arena_size() const;
  int64_t replay_count() const { return executor_->replay_count(); }

 private:
  // A blob that the net writes. Its final value is in `holder`, or in the blob's own memory.
  struct Store {
    const GraphValue* planned;
    Value* value;
    Value* holder;
    Blob* blob;
  };

  std::vector<Value*> make_values();
  // Returns, by ValueId, which values start a region in an arena.
  std::vector<bool> make_arenas(std::span<Value* const> values, std::vector<Device*> devices);
  void check_memory(const Arena& arena, Device* device, const std::vector<bool>& in_arena) const;
  void make_steps(std::span<Value* const> values, const std::vector<bool>& in_arena,
                  std::vector<KernelInstance>& kernels);
  void note_outputs(std::span<Value* const> values, const std::vector<bool>& in_arena);
  bool place_values();
  bool stays_on(const Device* device) const;
  Device* output_device(std::string_view name) const;
  void open_stores();
  void commit(Store& store);

  RunState& state_;
  const Graph& graph_;
  const Sharing& sharing_;
  const Schedule& schedule_;
  Workspace& workspace_;
  std::deque<Arena> arenas_;
  std::deque<Value> values_;
  std::vector<std::pair<const ValueType*, Value*>> absent_values_;
  std::deque<Step> steps_;
  std::vector<Step*> sized_steps_;  // whose kernels depend on sizes
  std::unique_ptr<Executor> executor_;
  std::vector<Store> stores_;
  bool may_overlap_ = true;
  std::map<std::string, const Value*, std::less<>> fetches_;  // null: it is stored
  std::map<std::string, Value*, std::less<>> fetch_holders_;  // that take their memory in each run
};

}  // namespace opdock::host
