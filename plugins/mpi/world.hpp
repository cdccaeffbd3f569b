// The ranks that mpirun has started.
#pragma once

#include <condition_variable>
#include <thread>

#include "library.hpp"
#include "opdock/collective/engine.hpp"

namespace opdock::mpi {

// MPI moves data only while it is being called. So a thread looks after the collectives that are
// under way while their rank computes.
class MpiWorld final : public collective::Engine {
 public:
  explicit MpiWorld(int64_t timeout_ms);
  ~MpiWorld() override;

 private:
  void launch(int channel, const opd_collective& collective) override;
  bool has_finished(int channel) override;
  void stop() noexcept override;

  // These need the library's lock.
  MPI_Request launch_piece(const opd_collective& collective, int64_t first, int count);
  bool test(std::vector<MPI_Request>& requests);

  void make_progress();
  void leave_collectives() noexcept;

  Library& library_ = Library::get();
  MPI_Comm ranks_ = MPI_COMM_NULL;
  std::vector<std::vector<MPI_Request>> requests_;  // by channel
  int fruitless_waits_ = 0;
  int progress_status_ = MPI_SUCCESS;
  bool is_leaving_ = false;
  std::condition_variable has_work_;
  std::thread helper_;
};

}  // namespace opdock::mpi
