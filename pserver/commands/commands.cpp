#include "pserver/commands/commands.hpp"

#include <malloc.h>

#include <csignal>
#include <filesystem>
#include <sstream>

#include "host/core/machine.hpp"
#include "host/files/file.hpp"
#include "pserver/client/client.hpp"
#include "pserver/commands/local_cluster.hpp"
#include "pserver/protocol/limits.hpp"
#include "pserver/server/server.hpp"
#include "pserver/training/group_team.hpp"

namespace opdock::pserver {
namespace {

// Made before any thread, so that all of them leave these signals to it.
class StopSignals {
 public:
  StopSignals() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGINT);
    sigaddset(&signals_, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  }

  // Waits a moment for one.
  bool arrive() const {
    const timespec moment{0, 100'000'000};
    return sigtimedwait(&signals_, nullptr, &moment) > 0;
  }

 private:
  sigset_t signals_{};
};

// glibc would hand each message's memory back to the system, and fault it in again for the next.
void keep_memory_for_messages() {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 2 * kMaxTableSliceBytes);
  mallopt(M_TRIM_THRESHOLD, kMaxMessageBytes);
#endif
}

// Refuses a file that holds anything but what LocalServers writes.
void remove_written_hostfile(const std::string& path) {
  if (!std::filesystem::exists(path)) return;
  constexpr std::string_view kHost = "127.0.0.1:";
  std::istringstream lines(host::read_file(path, 1 << 20));
  for (std::string line; std::getline(lines, line);) {
    require(
        line.starts_with(kHost) && line.find_first_not_of("0123456789", kHost.size()) == line.npos,
        path, " is in the way, and opdock did not write it: move it, or pass it as --hostfile");
  }
  std::filesystem::remove(path);
}

void serve_locally(host::Host& host, ClusterArguments arguments, const Resources& resources,
                   host::FunctionRef<void(const Started&)> report) {
  const StopSignals signals;
  if (!cluster_of(arguments).names_servers()) {
    arguments.hostfile = "out/hostfile";
    remove_written_hostfile(arguments.hostfile);
  }
  LocalServers servers(host, arguments, resources);
  report(servers.started());
  while (!signals.arrive()) servers.check();
}

void serve(host::Host& host, const ClusterArguments& arguments, const Resources& resources,
           host::FunctionRef<void(const Started&)> report) {
  if (arguments.is_local) return serve_locally(host, arguments, resources, report);
  keep_memory_for_messages();
  ServerOptions options{.is_insecure = arguments.is_insecure,
                        .threads = resources.threads > 0 ? resources.threads
                                                         : std::clamp(host::usable_cores(), 2, 16)};
  if (arguments.server >= 0) options.number = arguments.server;
  if (!arguments.listen.empty()) options.listen = Address::parse(arguments.listen);
  if (!arguments.advertise.empty()) options.advertise = Address::parse(arguments.advertise);
  const StopSignals signals;
  Server server(host, grpc_transport(), cluster_of(arguments), options);
  report({{{server.number(), server.address().text(), server.is_restored()}}});
  while (!server.is_replaced() && !signals.arrive()) continue;
  server.stop();
  require(!server.is_replaced(), "the lease in etcd ran out, and another server is number ",
          server.number(), " now");
}

std::vector<ServerStatus> statuses(const ClusterArguments& arguments) {
  return Client(grpc_transport(), cluster_of(arguments)).statuses(true);
}

int threads_for_training(const ClusterArguments& arguments) {
  const Cluster cluster = cluster_of(arguments);
  const int processes = arguments.worker_group < 0 ? cluster.worker_groups : 1;
  return std::max(host::usable_cores() / processes, cluster.workers_per_group);
}

std::unique_ptr<train::Team> join(host::Host& host, const train::Job& job,
                                  const train::TrainOptions& options,
                                  const ClusterArguments& arguments, const Resources& resources) {
  keep_memory_for_messages();
  if (arguments.worker_group < 0) {
    return std::make_unique<LocalCluster>(host, job, options, arguments, resources);
  }
  return std::make_unique<GroupTeam>(job, options, cluster_of(arguments), arguments.worker_group);
}

}  // namespace

extern "C" const Commands opdock_pserver_commands{serve, statuses, threads_for_training, join};

}  // namespace opdock::pserver
