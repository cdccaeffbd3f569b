#include "host/core/machine.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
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

// This process's version 2 control group and its ancestors, each of which may set a limit.
std::vector<std::string> control_groups() {
  const std::string root = "/sys/fs/cgroup";
  std::vector<std::string> folders{root};
  std::ifstream file("/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::string path = line.substr(3); path.size() > 1; path.resize(path.rfind('/'))) {
      folders.push_back(root + path);
    }
  }
  return folders;
}

}  // namespace

int usable_cores() {
  cpu_set_t mask;
  int64_t cores = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask)
                                                                : sysconf(_SC_NPROCESSORS_ONLN);
  const auto apply = [&](const std::vector<int64_t>& quota_and_period) {
    if (quota_and_period.size() == 2 && quota_and_period[0] > 0 && quota_and_period[1] > 0) {
      cores = std::min(cores, ceil_div(quota_and_period[0], quota_and_period[1]));
    }
  };
  for (const std::string& folder : control_groups()) apply(numbers_in(folder + "/cpu.max"));
  auto version1 = numbers_in("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  for (const int64_t period : numbers_in("/sys/fs/cgroup/cpu/cpu.cfs_period_us")) {
    version1.push_back(period);
  }
  apply(version1);
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

int64_t usable_memory() {
  int64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::vector<std::string> files{"/sys/fs/cgroup/memory/memory.limit_in_bytes"};
  for (const std::string& folder : control_groups()) files.push_back(folder + "/memory.max");
  for (const std::string& file : files) {
    for (const int64_t limit : numbers_in(file)) memory = std::min(memory, limit);
  }
  return memory;
}

}  // namespace opdock::host
