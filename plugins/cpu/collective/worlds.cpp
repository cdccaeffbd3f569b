// CreateCommonWorld, and its default engine: the threads of one process.
#include "collective/meeting.hpp"
#include "opdock/collective/engine.hpp"

namespace opdock::cpu {
namespace {

constexpr int64_t kMostThreadRanks = 1024;

void infer_world(const InferContext& c) {
  require(c.input_count() == 0 || collective::is_world(c.input(0)),
          "its input should be a world from CreateCommonWorld");
  require(c.integer("timeout_ms") > 0, "timeout_ms should be positive");
  const std::string_view engine = c.abi()->engine;
  c.output_object(0, concat(engine, engine.empty() ? "" : ".", OPD_WORLD_TYPE).c_str());
}

class ThreadWorld final : public collective::Engine {
 public:
  ThreadWorld(const std::string& name, int size, int rank, int64_t timeout_ms)
      : Engine(timeout_ms), meeting_(Meeting::join(name, size, rank)) {
    facts().size = size;
    facts().rank = facts().local_rank = rank;
  }
  ~ThreadWorld() override { meeting_->leave(facts().rank); }

 private:
  void launch(int channel, const opd_collective& collective) override {
    if (std::ssize(numbers_) <= channel) numbers_.resize(channel + 1);
    numbers_[channel] = meeting_->post(facts().rank, collective);
  }
  bool has_finished(int channel) override { return meeting_->has_finished(numbers_[channel]); }
  void stop() noexcept override { meeting_->leave(facts().rank); }

  std::shared_ptr<Meeting> meeting_;
  std::vector<int64_t> numbers_;  // of each channel's collective
};

class CreateThreadWorld {
 public:
  explicit CreateThreadWorld(const KernelSetup& setup)
      : name_(setup.text("name")),
        size_(setup.integer("size")),
        rank_(setup.integer("rank")),
        timeout_ms_(setup.integer("timeout_ms")) {
    require(size_ >= 1 && size_ <= kMostThreadRanks, "the size ", size_, " is not from 1 to ",
            kMostThreadRanks);
    require(rank_ >= 0 && rank_ < size_, "the rank ", rank_, " is not from 0 to ", size_ - 1);
  }
  void run(const RunContext& c) const {
    collective::Engine::hand_over(
        std::make_unique<ThreadWorld>(name_, static_cast<int>(size_), static_cast<int>(rank_),
                                      timeout_ms_),
        c);
  }

 private:
  std::string name_;
  int64_t size_;
  int64_t rank_;
  int64_t timeout_ms_;
};

}  // namespace

void add_worlds(Registry& r) {
  collective::Engine::add_type(r, OPD_WORLD_TYPE);
  r.define("CreateCommonWorld",
           "Joins the ranks that collectives go between. By default they are threads of this "
           "process, with the engine MPI those that mpirun started, and with NCCL their GPUs.")
      .input("ranks", "For NCCL: the world whose ranks join, and by which its id travels.",
             kOptional)
      .output("comm_world", "For the collective operators.")
      .attribute("name", "", "For threads: those that give the same name meet.")
      .attribute("size", 1, "For threads: how many.")
      .attribute("rank", 0, "For threads: which of them this is.")
      .attribute("timeout_ms", collective::kDefaultTimeoutMs,
                 "A collective fails if it has waited for this long.")
      .collective()
      .infer(infer_world)
      .forbid_gradient();
  r.kernel<CreateThreadWorld>("CreateCommonWorld", {});
}

}  // namespace opdock::cpu
