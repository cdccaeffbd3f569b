// One member's link to the others of a synchronous team.
#pragma once

#include "host/core/workspace.hpp"
#include "host/host.hpp"
#include "host/net/net.hpp"
#include "opdock/collective/world.hpp"

namespace opdock::train {

// The host must outlive it. Methods that involve the others must be called by all, in one order.
class Ranks {
 public:
  // Those that give the same name meet. It waits for none of them.
  static std::unique_ptr<Ranks> of_threads(host::Host& host, const std::string& name, int size,
                                           int rank, int64_t timeout_ms);
  static std::unique_ptr<Ranks> of_mpi(host::Host& host, int64_t timeout_ms);
  Ranks(host::Host& host, host::Operator creation);

  int rank() const { return world().rank(); }
  int size() const { return world().size(); }
  int local_rank() const { return world().abi().local_rank; }

  // Joins the ranks' devices by NCCL. Returns why that cannot be done, on all ranks or on none.
  std::optional<std::string> join_gpus(const std::string& device);
  // Gives a workspace the worlds that exchange.hpp names.
  void lend_worlds(host::Workspace& workspace);

  void sum(std::span<double> numbers);
  void wait_for_all();
  // These give every rank what the first has.
  void broadcast(std::string& text);
  void broadcast(host::Value& tensor);  // of the same type on all, on any device
  // Throws on a rank whose text is not the first's, and then returns on none. `what` completes
  // "they differ in their ...".
  void require_same(std::string_view what, const std::string& text);

  // After a failure, so that no other rank waits for this one.
  void abandon();

 private:
  collective::World world() const { return collective::World(world_->tensor()); }
  void run(const opd_collective& collective);
  void broadcast_bytes(void* bytes, int64_t size);

  host::Host& host_;
  host::Workspace worlds_;
  const host::Value* world_ = nullptr;  // of the CPUs
};

}  // namespace opdock::train
