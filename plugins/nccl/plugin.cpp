// The engine NCCL: collectives among NVIDIA GPUs.
#include "opdock/plugin.hpp"
#include "communicator.hpp"

namespace opdock::nccl {

void add_world(Registry& registry);
void add_multi_gpu(Registry& registry);

static void add_all(Registry& registry) {
  registry.serve_any_size();
  constexpr int kOldestVersion = 21400;  // the first whose communicators need not block
  int version = 0;
  check(ncclGetVersion(&version), "tell its version");
  if (version < kOldestVersion) decline("it needs NCCL 2.14 or later");
  registry.property("NCCL", concat(version / 10000, ".", version / 100 % 100, ".", version % 100));
  add_world(registry);
  add_multi_gpu(registry);
}

}  // namespace opdock::nccl

OPDOCK_PLUGIN("nccl", OPDOCK_VERSION, opdock::nccl::add_all)
