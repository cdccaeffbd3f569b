#include "world.hpp"

#include <cstring>

namespace opdock::mpi {
namespace {

// MPI counts in int, so larger collectives go in pieces.
constexpr int64_t kMostPerRequest = int64_t{1} << 28;
constexpr auto kProgressInterval = std::chrono::microseconds(500);

MPI_Datatype mpi_type(DType dtype) {
  switch (dtype) {
    case DType::float16: return MPI_UINT16_T;
    case DType::float32: return MPI_FLOAT;
    case DType::float64: return MPI_DOUBLE;
    case DType::int32: return MPI_INT32_T;
    case DType::int64: return MPI_INT64_T;
    case DType::uint8: return MPI_BYTE;
    default: fail("MPI cannot carry ", dtype);
  }
}

}  // namespace

MpiWorld::MpiWorld(int64_t timeout_ms) : Engine(timeout_ms) {
  const auto lock = library_.lock();
  const Membership own = library_.join(timeout_ms);
  ranks_ = own.ranks;
  facts().local_rank = own.local_rank;
  MPI_Comm_rank(ranks_, &facts().rank);
  MPI_Comm_size(ranks_, &facts().size);
}

MpiWorld::~MpiWorld() {
  auto lock = library_.lock();
  is_leaving_ = true;
  int is_finalized = 0;
  MPI_Finalized(&is_finalized);
  if (is_busy()) leave_collectives();
  if (!library_.is_given_up() && is_finalized == 0) MPI_Comm_free(&ranks_);
  lock.unlock();
  has_work_.notify_one();
  if (helper_.joinable()) helper_.join();
}

MPI_Request MpiWorld::launch_piece(const opd_collective& collective, int64_t first, int count) {
  const auto dtype = static_cast<DType>(collective.dtype);
  MPI_Datatype type = mpi_type(dtype);
  MPI_Op sum = dtype == DType::float16 ? library_.half_sum() : MPI_SUM;
  const void* source = static_cast<const std::byte*>(collective.source) + first * size_of(dtype);
  void* target = static_cast<std::byte*>(collective.target) + first * size_of(dtype);
  const bool is_root = facts().rank == collective.root;
  MPI_Request request = MPI_REQUEST_NULL;
  int status = MPI_SUCCESS;
  switch (collective.kind) {
    case OPD_ALLREDUCE:
      status = MPI_Iallreduce(source == target ? MPI_IN_PLACE : source, target, count, type, sum,
                              ranks_, &request);
      break;
    case OPD_BROADCAST:
      if (is_root && source != target) std::memcpy(target, source, count * size_of(dtype));
      status = MPI_Ibcast(target, count, type, collective.root, ranks_, &request);
      break;
    case OPD_REDUCE:
      status = MPI_Ireduce(source, target, count, type, sum, collective.root, ranks_, &request);
      break;
    case OPD_ALLGATHER:
      status = MPI_Iallgather(source, count, type, target, count, type, ranks_, &request);
      break;
    case OPD_REDUCE_SCATTER:
      status = MPI_Ireduce_scatter_block(source, target, count, type, sum, ranks_, &request);
      break;
    default: fail("there is no collective of the kind ", collective.kind);
  }
  check(status, "start a collective");
  return request;
}

void MpiWorld::launch(int channel, const opd_collective& collective) {
  const bool has_blocks = collective.kind == OPD_ALLGATHER || collective.kind == OPD_REDUCE_SCATTER;
  const int64_t most = has_blocks ? INT32_MAX / facts().size : kMostPerRequest;
  require(!has_blocks || collective.count <= most, "MPI can gather or scatter ", most,
          " elements for each rank, and this has ", collective.count);
  const auto lock = library_.lock();
  require(!library_.is_given_up(), "MPI cannot be used after a collective has failed");
  if (std::ssize(requests_) <= channel) requests_.resize(channel + 1);
  for (int64_t first = 0; first < collective.count; first += most) {
    const auto count = static_cast<int>(std::min(most, collective.count - first));
    requests_[channel].push_back(launch_piece(collective, first, count));
  }
  if (channel == collective::kBlockingChannel || !library_.allows_threads()) return;
  if (!helper_.joinable()) helper_ = std::thread([this] { make_progress(); });
  has_work_.notify_one();
}

// Empties the list once all have finished.
bool MpiWorld::test(std::vector<MPI_Request>& requests) {
  if (requests.empty()) return true;
  int is_done = 0;
  const int status = MPI_Testall(static_cast<int>(requests.size()), requests.data(), &is_done,
                                 MPI_STATUSES_IGNORE);
  if (status != MPI_SUCCESS) progress_status_ = status;
  if (is_done != 0) requests.clear();
  return is_done != 0;
}

bool MpiWorld::has_finished(int channel) {
  // A wait that lasts is for a rank that evaluates or writes, and which may need this core.
  constexpr int kEagerWaits = 20'000;
  auto lock = library_.lock();
  require(!library_.is_given_up(), "MPI cannot be used after a collective has failed");
  const bool is_done = test(requests_[channel]);
  check(progress_status_, "finish a collective");
  lock.unlock();
  fruitless_waits_ = is_done ? 0 : std::min(fruitless_waits_ + 1, kEagerWaits);
  if (fruitless_waits_ == kEagerWaits) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  } else if (!is_done) {
    std::this_thread::yield();
  }
  return is_done;
}

void MpiWorld::make_progress() {
  constexpr int kTestsPerVisit = 8;
  const auto is_idle = [](const std::vector<MPI_Request>& requests) { return requests.empty(); };
  auto lock = library_.lock();
  while (!is_leaving_ && !library_.is_given_up() && progress_status_ == MPI_SUCCESS) {
    const auto oldest = std::ranges::find_if_not(requests_, is_idle);
    if (oldest == requests_.end()) {
      has_work_.wait(lock);
      continue;
    }
    bool is_done = false;
    for (int i = 0; i < kTestsPerVisit && !is_done; ++i) is_done = test(*oldest);
    if (!is_done) has_work_.wait_for(lock, kProgressInterval);
  }
}

void MpiWorld::stop() noexcept {
  const auto lock = library_.lock();
  leave_collectives();
}

// MPI cannot cancel a collective, and other ranks may wait for the next one. A rank that is alone
// has neither trouble, so its process can make another world.
void MpiWorld::leave_collectives() noexcept {
  const auto is_done = [&](std::vector<MPI_Request>& requests) { return test(requests); };
  if (library_.is_given_up() || facts().size > 1 || !std::ranges::all_of(requests_, is_done))
    library_.give_up();
}

}  // namespace opdock::mpi
