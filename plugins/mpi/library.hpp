// The MPI library, which is the process's: it starts once, and ends when the process does.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <mutex>

namespace opdock::mpi {

// `action` completes "MPI could not ...".
void check(int status, const char* action);

struct Membership {
  MPI_Comm ranks = MPI_COMM_NULL;
  int local_rank = 0;  // among those on this machine
};

class Library {
 public:
  static Library& get();

  // Starts MPI, unless it has been, and makes a communicator of all ranks. It needs the lock.
  Membership join(int64_t timeout_ms);

  // Held for every call into MPI.
  std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

  // Collectives cannot be cancelled, so after one is given up nobody may call MPI again. The
  // process then exits without MPI_Finalize, upon which the launcher ends the other ranks. These
  // two need the lock.
  void give_up() { is_given_up_ = true; }
  bool is_given_up() const { return is_given_up_; }

  // Whether any thread may call MPI.
  bool allows_threads() const { return thread_level_ >= MPI_THREAD_SERIALIZED; }
  // For MPI_UINT16_T that holds float16.
  MPI_Op half_sum() const { return half_sum_; }

 private:
  Library();
  void start();
  Membership meet_others();

  std::mutex mutex_;
  bool is_given_up_ = false;
  int thread_level_ = MPI_THREAD_SINGLE;
  MPI_Op half_sum_ = MPI_OP_NULL;
};

}  // namespace opdock::mpi
