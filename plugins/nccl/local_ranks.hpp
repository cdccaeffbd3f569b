// The ranks of one world that are threads of this process.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "opdock/cuda/allocation_gate.hpp"

namespace opdock::nccl {

// A collective's kernel spins until every rank has launched its own. If a thread of the process
// allocates meanwhile, it waits for that kernel, and holds up the launch that would end it. So
// these ranks launch a collective only once all of them wait for it, and shut the gate until all
// have. The GPUs lose nothing, as their work is queued well ahead. Thread-safe.
class LocalRanks {
 public:
  // All who give the same id share one.
  static std::shared_ptr<LocalRanks> of(const std::string& id, int count,
                                        cuda::AllocationGate& gate);
  LocalRanks(int count, cuda::AllocationGate& gate) : count_(count), gate_(gate) {}

  // Collectives count from 1. The rank does nothing but poll until that one has finished.
  void await(int rank, int64_t collective);
  // Of a rank's next one. It throws if a rank has failed.
  bool may_launch(int64_t collective);
  void note_launch();
  bool have_all_launched(int64_t collective);
  void note_failure() noexcept;

 private:
  void require_no_failure() const;

  const int count_;
  cuda::AllocationGate& gate_;
  std::mutex mutex_;
  std::map<int, int64_t> awaited_;  // by rank
  int64_t latest_ = 0;              // that may be launched
  int missing_ = 0;                 // ranks that have not launched it
  bool has_failed_ = false;
};

}  // namespace opdock::nccl
