// The engine MPI: collectives among processes, in the CPU's memory.
#include "opdock/collective/kernels.hpp"
#include "world.hpp"

namespace opdock::mpi {
namespace {

constexpr const char* kEngine = "MPI";

class CreateWorld {
 public:
  explicit CreateWorld(const KernelSetup& setup) : timeout_ms_(setup.integer("timeout_ms")) {}
  void run(const RunContext& c) const {
    collective::Engine::hand_over(std::make_unique<MpiWorld>(timeout_ms_), c);
  }

 private:
  int64_t timeout_ms_;
};

// MPI itself starts with the first world.
void add_all(Registry& registry) {
  registry.serve_any_size();
  char version[MPI_MAX_LIBRARY_VERSION_STRING] = "";
  int length = 0;
  MPI_Get_library_version(version, &length);
  registry.property("library", std::string(version, std::strcspn(version, ",\n")));
  collective::Engine::add_type(registry, "MPI." OPD_WORLD_TYPE);
  registry.kernel<CreateWorld>("CreateCommonWorld", {}).engine(kEngine);
  collective::add_kernels<collective::CpuMemory>(registry, kEngine);
}

}  // namespace
}  // namespace opdock::mpi

OPDOCK_PLUGIN("mpi", OPDOCK_VERSION, opdock::mpi::add_all)
