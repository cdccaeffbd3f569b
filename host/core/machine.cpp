#include "host/core/machine.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "opdock/shape.hpp"

namespace opdock::host {
namespace {

// The numbers that a file starts with. "max", and so no limit, gives none.
std::vector<int64_t> numbers_in(const std::string& path) {
  std::ifstream file(path);
  std::vector<int64_t> numbers;
  for (int64_t number = 0; file >> number;) numbers.push_back(number);
  return numbers;
}

bool lists(const std::string& commas, const std::string& word) {
  return ("," + commas + ",").find("," + word + ",") != std::string::npos;
}

// This process's group under a controller of version 1, or for none, in version 2.
std::optional<std::string> own_group(const std::string& root, const std::string& controller) {
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(file, id, ':') &&
                                          std::getline(file, controllers, ':') &&
                                          std::getline(file, path);) {
    if (lists(controllers, controller)) return path == "/" ? "" : path;
  }
  return std::nullopt;
}

// The folders of this process's control groups and their ancestors, each of which may set a limit.
std::vector<std::string> control_groups(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const size_t dash = line.find(" - cgroup");
    if (dash == std::string::npos) continue;
    std::string unused;
    std::string top;  // the group that is mounted; in a container, that is often its own
    std::string place;
    std::string type;
    std::string options;
    std::istringstream(line) >> unused >> unused >> unused >> top >> place;
    std::istringstream(line.substr(dash)) >> unused >> type >> unused >> options;
    if (type == "cgroup" && !lists(options, controller)) continue;
    const std::optional<std::string> group = own_group(root, type == "cgroup" ? controller : "");
    if (top == "/") top.clear();
    if (!group || !(*group + "/").starts_with(top + "/")) continue;
    folders.push_back(root + place);
    for (std::string path = group->substr(top.size()); !path.empty(); path.resize(path.rfind('/')))
      folders.push_back(root + place + path);
  }
  return folders;
}

}  // namespace

int usable_cores(const std::string& root) {
  cpu_set_t mask;
  int64_t cores = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask)
                                                                : sysconf(_SC_NPROCESSORS_ONLN);
  for (const std::string& folder : control_groups(root, "cpu")) {
    std::vector<int64_t> quota_and_period;
    for (const char* file : {"/cpu.max", "/cpu.cfs_quota_us", "/cpu.cfs_period_us"}) {
      for (const int64_t number : numbers_in(folder + file)) quota_and_period.push_back(number);
    }
    if (quota_and_period.size() == 2 && quota_and_period[0] > 0 && quota_and_period[1] > 0) {
      cores = std::min(cores, ceil_div(quota_and_period[0], quota_and_period[1]));
    }
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

int64_t usable_memory(const std::string& root) {
  int64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const std::string& folder : control_groups(root, "memory")) {
    for (const char* file : {"/memory.max", "/memory.limit_in_bytes"}) {
      for (const int64_t limit : numbers_in(folder + file)) memory = std::min(memory, limit);
    }
  }
  return memory;
}

}  // namespace opdock::host
