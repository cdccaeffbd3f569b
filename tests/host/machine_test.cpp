// Control groups' limits, from made-up copies of /proc and /sys.
#include <filesystem>
#include <fstream>

#include "host/core/machine.hpp"
#include "tests/support/support.hpp"

namespace opdock::test {
namespace {

struct MadeUpMachine {
  void put(const std::string& name, const std::string& text) const {
    const std::filesystem::path path = root.path + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << "\n";
  }
  void mount_version_1(const std::string& top) const {
    put("/proc/self/mountinfo",
        concat("35 30 0:31 ", top, " /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n",
               "36 30 0:32 ", top, " /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup ",
               "rw,cpu,cpuacct\n", "37 30 0:33 ", top,
               " /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory"));
  }
  void put_quota(const std::string& group, const std::string& quota) const {
    put("/sys/fs/cgroup/cpu,cpuacct" + group + "/cpu.cfs_quota_us", quota);
    put("/sys/fs/cgroup/cpu,cpuacct" + group + "/cpu.cfs_period_us", "100000");
  }

  TemporaryFolder root;
};

}  // namespace

TEST_CASE_FIXTURE(MadeUpMachine,
                  "under cgroup v1, the own group's limits count, and its parents'") {
  const int all_cores = host::usable_cores(root.path);
  mount_version_1("/");
  put("/proc/self/cgroup", "5:cpuset:/other\n4:memory:/jobs/7\n3:cpu,cpuacct:/batch/7\n0::/");
  put("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  put("/sys/fs/cgroup/memory/jobs/7/memory.limit_in_bytes", "3000");
  put("/sys/fs/cgroup/memory/jobs/8/memory.limit_in_bytes", "1000");
  put_quota("/other", "100000");
  put_quota("/batch/7", "-1");
  CHECK(host::usable_memory(root.path) == 3000);
  CHECK(host::usable_cores(root.path) == all_cores);
  put("/sys/fs/cgroup/memory/jobs/memory.limit_in_bytes", "2000");
  put_quota("/batch", "50000");
  CHECK(host::usable_memory(root.path) == 2000);
  CHECK(host::usable_cores(root.path) == 1);
}

TEST_CASE_FIXTURE(MadeUpMachine, "a container mounts its own control group as the top") {
  mount_version_1("/docker/a");
  put("/proc/self/cgroup", "4:memory:/docker/a/inner\n3:cpu,cpuacct:/docker/a");
  put("/sys/fs/cgroup/memory/memory.limit_in_bytes", "3000");
  put("/sys/fs/cgroup/memory/inner/memory.limit_in_bytes", "2000");
  put_quota("", "100000");
  CHECK(host::usable_memory(root.path) == 2000);
  CHECK(host::usable_cores(root.path) == 1);
}

TEST_CASE_FIXTURE(MadeUpMachine, "under cgroup v2, the least limit on the way up counts") {
  put("/proc/self/mountinfo", "36 30 0:32 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw,nsdelegate");
  put("/proc/self/cgroup", "1:name=systemd:/other\n0::/a/b:c");
  put("/sys/fs/cgroup/a/memory.max", "2000");
  put("/sys/fs/cgroup/a/cpu.max", "max 100000");
  put("/sys/fs/cgroup/a/b:c/memory.max", "max");
  put("/sys/fs/cgroup/a/b:c/cpu.max", "100000 100000");
  CHECK(host::usable_memory(root.path) == 2000);
  CHECK(host::usable_cores(root.path) == 1);
}

}  // namespace opdock::test
