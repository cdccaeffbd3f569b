// NCCLAllreduce and its kin: one kernel plays every rank.
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "communicator.hpp"
#include "opdock/collective/engine.hpp"
#include "opdock/cuda/memory.hpp"
#include "opdock/cuda/registry.hpp"

namespace opdock::nccl {
namespace {

// The communicators of some GPUs. They are slow to make, so kernels share them.
class Clique {
 public:
  explicit Clique(const std::vector<int>& devices) {
    std::vector<ncclComm_t> handles(devices.size());
    check(ncclCommInitAll(handles.data(), static_cast<int>(devices.size()), devices.data()),
          "make communicators");
    for (size_t i = 0; i < devices.size(); ++i) ranks_.emplace_back(handles[i], devices[i]);
    for (const int device : devices) {
      const OnDevice scope(device);
      finished_.emplace_back();
    }
  }
  // Flushing one rank could wait for the next, and all their work has finished anyway.
  ~Clique() { abort(); }

  static std::shared_ptr<Clique> of(const std::vector<int>& devices) {
    static std::mutex mutex;
    static std::map<std::vector<int>, std::weak_ptr<Clique>> cliques;
    const std::lock_guard lock(mutex);
    std::shared_ptr<Clique> clique = cliques[devices].lock();
    if (!clique) cliques[devices] = clique = std::make_shared<Clique>(devices);
    return clique;
  }

  // Waits for the collective, so that an error of NCCL's fails this kernel.
  void run(std::span<const opd_collective> of_rank, const Event& after) {
    const std::lock_guard lock(mutex_);
    for (const Communicator& rank : ranks_) rank.is_ready();
    try {
      queue(of_rank, after);
      const collective::Deadline deadline(collective::kDefaultTimeoutMs);
      for (Backoff backoff; !has_finished(); backoff.pause()) deadline.check();
    } catch (...) {
      abort();
      throw;
    }
  }

 private:
  void queue(std::span<const opd_collective> of_rank, const Event& after) {
    check(ncclGroupStart(), "start a group");
    try {
      for (size_t i = 0; i < ranks_.size(); ++i) {
        const OnDevice scope(ranks_[i].device());
        ranks_[i].queue(of_rank[i], after);
      }
    } catch (...) {
      ncclGroupEnd();
      throw;
    }
    check(ncclGroupEnd(), "start a collective");
    for (size_t i = 0; i < ranks_.size(); ++i) {
      const OnDevice scope(ranks_[i].device());
      finished_[i].record(ranks_[i].stream());
    }
  }

  bool has_finished() const {
    const bool is_done = std::ranges::all_of(finished_, &Event::has_happened);
    return std::ranges::all_of(ranks_, &Communicator::is_ready) && is_done;
  }

  void abort() {
    for (Communicator& rank : ranks_) rank.abort();
  }

  std::mutex mutex_;
  std::deque<Communicator> ranks_;
  std::vector<Event> finished_;
};

template <opd_collective_kind Kind>
class MultiGpuKernel {
 public:
  explicit MultiGpuKernel(const KernelSetup& setup)
      : root_(setup.has("root") ? static_cast<int>(setup.integer("root")) : 0) {
    const auto device_of = [](const Tensor& tensor) { return tensor.abi()->device_index; };
    for (int i = 0; i < setup.input_count(); ++i) devices_.push_back(device_of(setup.input(i)));
    if (std::set(devices_.begin(), devices_.end()).size() < devices_.size()) {
      decline("NCCL needs each input on a GPU of its own");
    }
    for (int i = 0; i < setup.output_count(); ++i) {
      const auto rank = std::ranges::find(devices_, device_of(setup.output(i))) - devices_.begin();
      if (Kind == OPD_REDUCE) {
        root_ = static_cast<int>(rank);
      } else if (rank != i) {
        decline("NCCL needs each output on the GPU of its input");
      }
    }
  }

  void run(const RunContext& c) {
    const OnDevice scope(c.abi()->device_index);
    if (!clique_) {
      operands_written_.emplace();
      clique_ = Clique::of(devices_);
    }
    of_rank_.clear();
    for (int i = 0; i < c.input_count(); ++i) {
      const Tensor x = c.input(i);
      const Tensor y = c.output(Kind == OPD_REDUCE ? 0 : i);
      void* target = Kind == OPD_REDUCE && i != root_ ? nullptr : cuda::address_of(y);
      const void* source = cuda::address_of(x);
      of_rank_.push_back(
          Kind == OPD_BROADCAST || Kind == OPD_ALLGATHER
              ? collective::moving(Kind, x.byte_size(), source, target, root_)
              : collective::summing(Kind, y.dtype(), y.count(), source, target, root_));
    }
    operands_written_->record(c.stream());
    clique_->run(of_rank_, *operands_written_);
  }

 private:
  int root_;
  std::vector<int> devices_;
  std::optional<Event> operands_written_;
  std::shared_ptr<Clique> clique_;
  std::vector<opd_collective> of_rank_;
};

// They come before the CUDA plugin's, which take over if they decline.
template <opd_collective_kind Kind>
void add_form(Registry& registry, const char* type) {
  cuda::add_kernel<MultiGpuKernel<Kind>>(registry, type, {kFloat32 | kFloat16}).priority(1);
}

}  // namespace

void add_multi_gpu(Registry& registry) {
  add_form<OPD_ALLREDUCE>(registry, "NCCLAllreduce");
  add_form<OPD_BROADCAST>(registry, "NCCLBroadcast");
  add_form<OPD_REDUCE>(registry, "NCCLReduce");
  add_form<OPD_ALLGATHER>(registry, "NCCLAllGather");
  add_form<OPD_REDUCE_SCATTER>(registry, "NCCLReduceScatter");
}

}  // namespace opdock::nccl
