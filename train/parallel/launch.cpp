#include "train/parallel/launch.hpp"

#include <future>

#include "host/core/machine.hpp"
#include "host/core/text.hpp"
#include "train/parallel/hogwild.hpp"
#include "train/parallel/synchronous.hpp"
#include "train/run/resumed_job.hpp"

namespace opdock::train {
namespace {

// The launchers of Open MPI and of MPICH say how many processes they have started.
int count_from_launcher(std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    const char* text = std::getenv(variable);
    int count = 0;
    if (text != nullptr) std::from_chars(text, text + std::strlen(text), count);
    if (count > 0) return count;
  }
  return 1;
}

int mpi_rank_count() { return count_from_launcher({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}); }

TrainResult run_rank(host::Host& host, SynchronousTeam& team, const Job& job,
                     TrainOptions options) {
  team.use_nccl_if_possible(host, options.plan);
  options.team = &team;
  TrainResult result = run_job(host, job, options);
  // A rank that left now could make mpirun end the first while it writes.
  team.ranks().wait_for_all();
  return result;
}

std::optional<TrainResult> run_mpi_rank(host::Host& host, const Job& job, TrainOptions options,
                                        const Parallelism& parallelism) {
  require(parallelism.hogwild_threads == 0 && options.team == nullptr,
          "MPI ranks train synchronously, so they cannot use Hogwild or a parameter server");
  SynchronousTeam team(job, Ranks::of_mpi(host, parallelism.timeout_ms));
  Ranks& ranks = team.ranks();
  require(ranks.size() == mpi_rank_count(), "the launcher has started ", mpi_rank_count(),
          " ranks, but MPI sees ", ranks.size(),
          ": use the mpirun of the MPI that opdock was built with");
  if (!parallelism.devices.empty()) {
    options.plan.device = parallelism.devices[ranks.local_rank() % parallelism.devices.size()];
  }
  TrainResult result = host::located([&] { return concat("rank ", ranks.rank()); },
                                     [&] { return run_rank(host, team, job, options); });
  return team.is_first() ? std::optional(std::move(result)) : std::nullopt;
}

// A synchronous rank for each device, each on a thread.
class DeviceRanks {
 public:
  DeviceRanks(host::Host& first_host, const HostMaker& make_host, const Job& job,
              const Parallelism& parallelism)
      : devices_(parallelism.devices), hosts_{&first_host} {
    const std::string name = concat("trainers at ", reinterpret_cast<uintptr_t>(this));
    const int size = static_cast<int>(devices_.size());
    for (int rank = 0; rank < size; ++rank) {
      if (rank > 0) hosts_.push_back(own_hosts_.emplace_back(make_host()).get());
      // One after the other, as some drivers crash if two threads start them.
      hosts_.back()->load_device_plugin(devices_[rank]);
      hosts_.back()->device(devices_[rank]);
      teams_.emplace_back(
          job, Ranks::of_threads(*hosts_.back(), name, size, rank, parallelism.timeout_ms));
    }
  }

  TrainResult run(const Job& job, const TrainOptions& options) {
    std::vector<std::future<TrainResult>> results;
    try {
      while (results.size() < teams_.size()) {
        results.push_back(std::async(std::launch::async, [&, rank = results.size()] {
          return run_one(rank, job, options);
        }));
      }
    } catch (...) {
      give_up(results.size());
    }
    for (const std::future<TrainResult>& result : results) {
      // A rank that waits in NCCL does not notice that another has left.
      while (result.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout) {
        if (has_failed_) std::ranges::for_each(teams_, &SynchronousTeam::cancel_step);
      }
    }
    if (has_failed_) std::rethrow_exception(first_error_);
    return results.front().get();
  }

 private:
  TrainResult run_one(size_t rank, const Job& job, TrainOptions options) {
    options.plan.device = devices_[rank];
    try {
      return run_rank(*hosts_[rank], teams_[rank], job, std::move(options));
    } catch (const Error& error) {
      give_up(rank, error.status() == OPD_CANCELLED);
    } catch (...) {
      give_up(rank);
    }
    return {};
  }

  // From a handler. The errors of the others only follow from the first, but a rank that
  // NCCL has cancelled may get here before the one that has failed.
  void give_up(size_t rank, bool is_cancelled = false) {
    {
      const std::lock_guard lock(error_mutex_);
      if (!has_failed_.exchange(true) || (was_cancelled_ && !is_cancelled)) {
        first_error_ = std::current_exception();
        was_cancelled_ = is_cancelled;
      }
    }
    teams_[rank].ranks().abandon();
  }

  const std::vector<std::string>& devices_;
  std::vector<std::unique_ptr<host::Host>> own_hosts_;
  std::vector<host::Host*> hosts_;
  std::deque<SynchronousTeam> teams_;
  std::atomic<bool> has_failed_ = false;
  std::mutex error_mutex_;  // for the next two
  std::exception_ptr first_error_;
  bool was_cancelled_ = false;
};

}  // namespace

int threads_for_each_trainer(const Parallelism& parallelism) {
  const int trainers = mpi_rank_count() > 1
                           ? count_from_launcher({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"})
                           : std::max({1, static_cast<int>(parallelism.devices.size()),
                                       parallelism.hogwild_threads});
  return std::max(host::usable_cores() / trainers, 1);
}

std::optional<TrainResult> launch_job(host::Host& host, const HostMaker& make_host,
                                      const Job& given, TrainOptions options,
                                      const Parallelism& parallelism) {
  require(std::ssize(parallelism.devices) <= kMostLocalTrainers, "a process trains on at most ",
          kMostLocalTrainers, " devices");
  const Job job = options.resumes ? resumed_job(host, given, options.output_folder) : given;
  if (mpi_rank_count() > 1) return run_mpi_rank(host, job, std::move(options), parallelism);
  if (parallelism.devices.size() > 1) {
    return DeviceRanks(host, make_host, job, parallelism).run(job, options);
  }
  if (!parallelism.devices.empty()) options.plan.device = parallelism.devices.front();
  if (parallelism.hogwild_threads <= 1) return run_job(host, job, options);
  std::vector<std::unique_ptr<host::Host>> hosts(parallelism.hogwild_threads - 1);
  std::ranges::generate(hosts, make_host);
  HogwildTeam team(std::move(hosts));
  options.team = &team;
  return run_job(host, job, options);
}

}  // namespace opdock::train
