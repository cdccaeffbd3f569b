// A world of GPUs, one for each rank of another world.
#include <unistd.h>

#include <set>

#include "communicator.hpp"
#include "local_ranks.hpp"
#include "opdock/collective/engine.hpp"
#include "opdock/collective/kernels.hpp"
#include "opdock/cuda/memory.hpp"
#include "opdock/cuda/registry.hpp"

namespace opdock::nccl {
namespace {

constexpr const char* kWorldType = "NCCL." OPD_WORLD_TYPE;

// The communicator does not block, so that no call can hang on a rank that has gone. NCCL then
// takes a call only when it has got through the last one, and the others queue here.
class NcclWorld final : public collective::Engine {
 public:
  NcclWorld(const opd_world& ranks, int device, const ncclUniqueId& id, int64_t timeout_ms,
            int local_count, cuda::AllocationGate& gate)
      : Engine(timeout_ms),
        gate_(gate),
        local_ranks_(LocalRanks::of({&id.internal[0], sizeof id.internal}, local_count, gate)),
        communicator_(join(ranks, id), device) {
    facts().device = cuda::kDeviceName;
    facts().device_index = device;
    facts().rank = ranks.rank;
    facts().size = ranks.size;
    facts().local_rank = ranks.local_rank;
  }
  ~NcclWorld() override {
    if (is_busy()) NcclWorld::stop();
  }

  bool is_ready() const { return communicator_.is_ready(); }

 private:
  struct Lane {
    const opd_collective* collective = nullptr;
    int64_t number = 0;  // of the collective
    Event operands_written;
    Event finished;
    std::unique_ptr<void, cudaError_t (*)(void*)> memory{nullptr, cudaFree};
    size_t capacity = 0;
  };

  static ncclComm_t join(const opd_world& ranks, const ncclUniqueId& id) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclComm_t handle = nullptr;
    check(ncclCommInitRankConfig(&handle, ranks.size, id, ranks.rank, &config),
          "make a communicator");
    return handle;
  }

  Lane& lane(int channel) {
    while (std::ssize(lanes_) <= channel) lanes_.emplace_back();
    return lanes_[channel];
  }

  void* reserve(int channel, size_t size) override {
    const OnDevice scope(communicator_.device());
    Lane& own = lane(channel);
    if (size > own.capacity) {
      const std::scoped_lock lock(gate_);
      void* memory = nullptr;
      cuda::check(cudaMalloc(&memory, size), "allocate a bucket");
      own.memory.reset(memory);
      own.capacity = size;
    }
    return own.memory.get();
  }

  void launch(int channel, const opd_collective& collective) override {
    const OnDevice scope(communicator_.device());
    lane(channel).collective = &collective;
    lane(channel).number = ++started_;
    lane(channel).operands_written.record(collective.stream);
    waiting_.push_back(channel);
    advance();
  }

  void advance() {
    while (communicator_.is_ready() && !waiting_.empty()) {
      Lane& first = lane(waiting_.front());
      if (is_first_called_) {
        first.finished.record(communicator_.stream());
        waiting_.erase(waiting_.begin());
        local_ranks_->note_launch();
      } else {
        if (!local_ranks_->may_launch(first.number)) return;
        communicator_.queue(*first.collective, first.operands_written);
      }
      is_first_called_ = !is_first_called_;
    }
  }

  bool has_finished(int channel) override {
    const OnDevice scope(communicator_.device());
    local_ranks_->await(facts().rank, lane(channel).number);
    advance();
    if (std::ranges::count(waiting_, channel) > 0 ||
        !local_ranks_->have_all_launched(lane(channel).number) ||
        !lane(channel).finished.has_happened()) {
      return backoff_.pause(), false;
    }
    backoff_.reset();
    return communicator_.is_ready(), true;  // a kernel also ends when NCCL gives up
  }

  void stop() noexcept override {
    communicator_.abort();
    local_ranks_->note_failure();
  }

  cuda::AllocationGate& gate_;
  std::shared_ptr<LocalRanks> local_ranks_;
  std::deque<Lane> lanes_;  // by channel; they outlast the communicator's work
  Communicator communicator_;
  std::vector<int> waiting_;  // channels whose collective is not on the stream yet
  int64_t started_ = 0;
  bool is_first_called_ = false;
  Backoff backoff_;
};

// What each rank tells the others.
struct Introduction {
  ncclUniqueId id;  // rank 0's counts
  char machine[256];
  char gpu[32];
  pid_t process;
};

std::vector<Introduction> introduce(const RunContext& c, int rank) {
  Introduction own{.process = getpid()};
  if (rank == 0) check(ncclGetUniqueId(&own.id), "make an id");
  gethostname(own.machine, sizeof own.machine - 1);
  cuda::check(cudaDeviceGetPCIBusId(own.gpu, sizeof own.gpu - 1, c.abi()->device_index),
              "describe the device");
  if (c.input_count() == 0) return {own};
  const collective::World ranks(c.input(0));
  require(std::string_view(ranks.abi().device) == "cpu", "its input should be a world of CPUs");
  std::vector<Introduction> all(ranks.size());
  ranks.run(collective::moving(OPD_ALLGATHER, sizeof own, &own, all.data()),
            [&] { return c.is_cancelled(); });
  return all;
}

class CreateWorld {
 public:
  explicit CreateWorld(const KernelSetup& setup) : timeout_ms_(setup.integer("timeout_ms")) {}

  void run(const RunContext& c) const {
    const opd_world ranks =
        c.input_count() == 0 ? opd_world{.size = 1} : collective::World(c.input(0)).abi();
    const std::vector<Introduction> all = introduce(c, ranks.rank);
    std::set<std::string> seats;
    for (const Introduction& rank : all) {
      const std::string seat = concat(&rank.gpu[0], " on ", &rank.machine[0]);
      if (!seats.insert(seat).second) {
        decline("NCCL needs a GPU for each rank, and two share ", seat);
      }
    }
    const auto local_count = std::ranges::count_if(all, [&](const Introduction& other) {
      return other.process == getpid() &&
             std::string_view(&other.machine[0]) == &all[ranks.rank].machine[0];
    });
    const OnDevice scope(c.abi()->device_index);
    auto world = std::make_unique<NcclWorld>(
        ranks, c.abi()->device_index, all[0].id, timeout_ms_, static_cast<int>(local_count),
        *static_cast<cuda::AllocationGate*>(c.resource(cuda::kAllocationGate)));
    const collective::Deadline deadline(timeout_ms_);
    for (Backoff backoff; !world->is_ready(); backoff.pause()) {
      if (c.is_cancelled()) throw Error("the run was cancelled", OPD_CANCELLED);
      deadline.check();
    }
    collective::Engine::hand_over(std::move(world), c);
  }

 private:
  int64_t timeout_ms_;
};

struct GpuMemory {
  static constexpr const char* kDevice = cuda::kDeviceName;
  static void accept(const Tensor& world) {
    if (std::string_view(world.abi()->type_name) != kWorldType) decline("its world is not NCCL's");
  }
  static std::byte* address(const Tensor& tensor) {
    return static_cast<std::byte*>(cuda::address_of(tensor));
  }
  static constexpr auto scratch = cuda::scratch<std::byte>;
  static constexpr auto clear = cuda::clear_bytes;
  static constexpr auto copy = cuda::copy_bytes;
  // CUDA is done with pageable memory when the call returns.
  static void upload(const RunContext& c, void* target, const void* source, int64_t size) {
    cuda::check(cudaMemcpyAsync(target, source, size, cudaMemcpyHostToDevice, cuda::stream_of(c)),
                "copy");
  }
  static void download(const RunContext& c, void* target, const void* source, int64_t size) {
    opdock::check(c.abi()->read_device(c.abi()->host, source, 0, size, target));
  }
};

}  // namespace

void add_world(Registry& registry) {
  collective::Engine::add_type(registry, kWorldType);
  cuda::add_kernel<CreateWorld>(registry, "CreateCommonWorld", {}).engine("NCCL");
  for (const char* engine : {"", "NCCL"}) collective::add_kernels<GpuMemory>(registry, engine);
}

}  // namespace opdock::nccl
