#include "library.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <future>
#include <thread>

#include "opdock/dtype.hpp"

namespace opdock::mpi {
namespace {

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is MPI's
void add_halves(void* terms, void* sums, int* count, MPI_Datatype* /*type*/) {
  for (int i = 0; i < *count; ++i) {
    Half& sum = static_cast<Half*>(sums)[i];
    sum = Half(static_cast<float>(sum) + static_cast<float>(static_cast<const Half*>(terms)[i]));
  }
}

// MPI_Finalize waits for all ranks, so a rank that fails must not call it.
void finalize_after_success(int exit_status, void* /*unused*/) {
  const auto lock = Library::get().lock();
  int is_finalized = 0;
  MPI_Finalized(&is_finalized);
  if (exit_status == 0 && is_finalized == 0 && !Library::get().is_given_up()) MPI_Finalize();
}

// MPI cannot start twice, so it must stay loaded when a host unloads the plugin.
void keep_plugin_loaded() {
  static const char anchor = 0;
  Dl_info plugin{};
  if (dladdr(&anchor, &plugin) != 0) dlopen(plugin.dli_fname, RTLD_NOW | RTLD_NOLOAD);
}

}  // namespace

void check(int status, const char* action) {
  if (status == MPI_SUCCESS) return;
  char cause[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  MPI_Error_string(status, cause, &length);
  fail("MPI could not ", action, ": ", &cause[0]);
}

Library& Library::get() {
  static auto* library = new Library;  // it outlasts every handler that runs at exit
  return *library;
}

Library::Library() { keep_plugin_loaded(); }

void Library::start() {
  int is_started = 0;
  MPI_Initialized(&is_started);
  if (is_started == 0) {
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &thread_level_), "start");
    on_exit(finalize_after_success, nullptr);
  } else {
    // The program's own calls do not take the lock.
    MPI_Query_thread(&thread_level_);
    if (thread_level_ < MPI_THREAD_MULTIPLE) thread_level_ = MPI_THREAD_SINGLE;
  }
  check(MPI_Op_create(add_halves, 1, &half_sum_), "define the sum of float16");
}

Membership Library::meet_others() {
  if (half_sum_ == MPI_OP_NULL) start();
  Membership own;
  check(MPI_Comm_dup(MPI_COMM_WORLD, &own.ranks), "make a communicator");
  check(MPI_Comm_set_errhandler(own.ranks, MPI_ERRORS_RETURN), "make errors return");
  MPI_Comm neighbours = MPI_COMM_NULL;
  check(MPI_Comm_split_type(own.ranks, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &neighbours),
        "find the ranks on this machine");
  MPI_Comm_rank(neighbours, &own.local_rank);
  MPI_Comm_free(&neighbours);
  return own;
}

// These calls wait for every rank and cannot be cancelled, so they get a thread that can be left.
Membership Library::join(int64_t timeout_ms) {
  require(!is_given_up_, "MPI cannot be used after a collective has failed");
  int is_started = 0;
  int level = MPI_THREAD_MULTIPLE;
  MPI_Initialized(&is_started);
  if (is_started != 0) MPI_Query_thread(&level);
  // A program that has started MPI itself may have allowed no other thread.
  if (level < MPI_THREAD_SERIALIZED) return meet_others();

  std::packaged_task<Membership()> task([this] { return meet_others(); });
  std::future<Membership> result = task.get_future();
  std::thread(std::move(task)).detach();
  // A limit that suits a collective may be less than MPI needs to start.
  const double limit = std::clamp(static_cast<double>(timeout_ms) / 1000, 5.0, 1e9);
  if (result.wait_for(std::chrono::duration<double>(limit)) == std::future_status::timeout) {
    give_up();
    fail("a rank has not started in ", limit, " s");
  }
  return result.get();
}

}  // namespace opdock::mpi
