#include "pserver/server/fence.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "host/files/file.hpp"
#include "pserver/protocol/limits.hpp"

namespace opdock::pserver {
namespace {

// A network file system shows other machines' writes only from one opening to the next.
template <class Access>
void access_afresh(const std::string& path, const Access& access) {
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  const bool is_done = file >= 0 && access(file) >= 0;
  const bool is_closed = file >= 0 && close(file) == 0;
  if (!is_done || !is_closed) {
    fail("cannot use ", path, ": ", std::generic_category().message(errno));
  }
}

}  // namespace

Fence::Fence(const Cluster& cluster, int server)
    : path_(concat(cluster.checkpoint_folder, "/server-", server, ".holder")),
      validity_(cluster.lease / 2) {
  host::create_folder(cluster.checkpoint_folder);
  write(kClaimant, id_);
  wait_for_predecessor(cluster.timeout + cluster.lease);
  require(read(kClaimant) == id_, "another server has become number ", server, " meanwhile");
  write(kHolder, id_);
  renew();
  keeper_.emplace([this] { return renew(), Clock::now() + validity_ / kBeatsInLease; });
}

Fence::~Fence() {
  keeper_.reset();
  try {
    if (may_save()) write(kPulse, 0);
  } catch (const std::exception&) {
    return;  // the successor finds the pulse standing still
  }
}

uint64_t Fence::read(Word word) const {
  uint64_t value = 0;
  access_afresh(path_,
                [&](int file) { return pread(file, &value, sizeof value, word * sizeof value); });
  return value;
}

void Fence::write(Word word, uint64_t value) const {
  access_afresh(path_,
                [&](int file) { return pwrite(file, &value, sizeof value, word * sizeof value); });
}

// The silence is longer than a look's validity, as two machines' clocks differ in speed.
void Fence::wait_for_predecessor(Duration timeout) const {
  const Time deadline = Clock::now() + timeout;
  Time last_change = Clock::now();
  for (uint64_t pulse = read(kPulse);
       pulse != 0 && Clock::now() < last_change + validity_ * 3 / 2;) {
    require(Clock::now() < deadline, "the server that holds ", path_, " has not ended in ",
            in_seconds(timeout), " s");
    std::this_thread::sleep_for(kPollPause);
    if (const uint64_t next = read(kPulse); std::exchange(pulse, next) != next) {
      last_change = Clock::now();
    }
  }
}

void Fence::renew() noexcept try {
  const Time began = Clock::now();
  if (may_save()) write(kPulse, random_id());
  is_asked_to_leave_ = is_asked_to_leave_ || read(kClaimant) != id_;
  valid_until_ = is_asked_to_leave_ ? Time() : began + validity_;
} catch (const std::exception&) {
  return;  // the next look may succeed, and otherwise the validity runs out
}

}  // namespace opdock::pserver
