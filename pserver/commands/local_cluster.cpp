#include "pserver/commands/local_cluster.hpp"

#include <filesystem>

namespace opdock::pserver {
namespace {

// That path, or else with a number after it.
std::string unused_path(const std::string& wanted) {
  std::string path = wanted;
  for (int i = 2; std::filesystem::exists(path); ++i) path = concat(wanted, "-", i);
  return path;
}

}  // namespace

Companions::Companions(host::Host& host, const train::TrainOptions& options,
                       ClusterArguments arguments, Resources resources)
    : host_(host),
      arguments_(std::move(arguments)),
      resources_(std::move(resources)),
      needs_servers_(!cluster().names_servers()) {
  if (!needs_servers_) return;
  if (cluster().checkpoint_folder.empty()) {
    arguments_.checkpoint_folder = options.output_folder + "/checkpoints";
  }
  arguments_.hostfile = unused_path(options.output_folder + "/hostfile");
}

Companions::~Companions() {
  for (Child& group : groups_) group.ask_to_end();
  std::error_code ignored;
  if (servers_) std::filesystem::remove(servers_->started().hostfile, ignored);
}

void Companions::launch(bool servers_go_on) {
  const Cluster sizes = cluster();
  std::vector<std::string> words = own_arguments();
  // Options go right after the command's name, as a -- may follow.
  const auto pass = [&](std::string option) { words.insert(words.begin() + 1, std::move(option)); };
  if (needs_servers_) {
    for (int server = 0; !servers_go_on && server < sizes.server_count(); ++server) {
      const std::string earlier = sizes.checkpoint_path(server);
      if (!std::filesystem::exists(earlier)) continue;
      const std::string aside = unused_path(earlier + ".previous");
      std::filesystem::rename(earlier, aside);
      host_.log(OPD_LOG_WARNING,
                concat(earlier, " is an earlier run's, and has been renamed to ", aside));
    }
    servers_.emplace(host_, arguments_, Resources{0, resources_.memory_limit, resources_.plugins});
    pass("--hostfile=" + arguments_.hostfile);
  }
  if (resources_.threads == 0) pass(concat("--threads=", host_.pool().size()));
  pass("");
  for (int group = 1; group < sizes.worker_groups; ++group) {
    words[1] = concat("--worker-group=", group);
    groups_.emplace_back(words);
  }
}

}  // namespace opdock::pserver
