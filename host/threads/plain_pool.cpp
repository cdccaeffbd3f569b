// The pool on std::thread.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "host/threads/lent_threads.hpp"
#include "host/threads/thread_pool.hpp"

namespace opdock::host {
namespace {

// Waking a sleeping thread takes as long as a small operator, so an idle one stays up for a while.
constexpr std::chrono::microseconds kIdleSpin{300};

thread_local const LentThreads::RunTeam* lent_team = nullptr;

class Backoff {
 public:
  // Returns true when it has given up its time slice.
  bool pause() {
    if (++spins_ % 256 == 0) return std::this_thread::yield(), true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
    return false;
  }

 private:
  unsigned spins_ = 0;
};

// Held for a few instructions at a time; a mutex would put the loser to sleep.
class SpinLock {
 public:
  void lock() {
    for (Backoff backoff; locked_.exchange(true, std::memory_order_acquire);) backoff.pause();
  }
  void unlock() { locked_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> locked_{false};
};

// Something that idle threads can join. It is listed while it has work to give.
struct Offer {
  Offer* next = nullptr;
};

class OfferList {
 public:
  Offer* first() const { return head_; }
  void add(Offer& offer) { offer.next = std::exchange(head_, &offer); }
  void remove(const Offer& offer) {
    for (Offer** link = &head_; *link != nullptr; link = &(*link)->next) {
      if (*link != &offer) continue;
      *link = offer.next;
      return;
    }
  }

 private:
  Offer* head_ = nullptr;
};

struct Team : Offer {
  Team(int team_size, FunctionRef<void(int)> work) : size(team_size), member(work) {}
  int size;
  FunctionRef<void(int)> member;
  int joined = 1;
  std::atomic<int> helping{0};
};

class PlainPool final : public ThreadPool {
 public:
  explicit PlainPool(int size) : ThreadPool(size) {
    try {
      for (int i = 1; i < size; ++i) {
        threads_.emplace_back([this] { work_until(nullptr, [this] { return stopping_.load(); }); });
      }
    } catch (...) {
      stop();
      throw;
    }
  }
  ~PlainPool() override { stop(); }

  std::unique_ptr<TaskGroup> make_group(int32_t task_count,
                                        std::function<void(int32_t)> task) override {
    return std::make_unique<Group>(*this, task_count, std::move(task));
  }

 protected:
  void run_team(int size, FunctionRef<void(int)> member) override {
    if (lent_team != nullptr) return (*lent_team)(size, member);
    Team team(size, member);
    {
      const std::lock_guard lock(lock_);
      teams_.add(team);
    }
    announce();
    member(0);
    {
      const std::lock_guard lock(lock_);
      teams_.remove(team);
    }
    for (Backoff backoff; team.helping.load(std::memory_order_acquire) != 0;) backoff.pause();
  }

 private:
  struct Group final : TaskGroup, Offer {
    Group(PlainPool& owner, int32_t task_count, std::function<void(int32_t)> body)
        : pool(owner), task(std::move(body)) {
      ready.reserve(static_cast<size_t>(task_count));
    }
    void run(std::span<const int32_t> tasks) override {
      // The list is a stack, and tasks should start in the order given.
      std::for_each(tasks.rbegin(), tasks.rend(), [this](int32_t first) { spawn(first); });
      pool.work_until(this, [this] { return unfinished.load() == 0; });
    }
    void spawn(int32_t number) override {
      ++unfinished;
      {
        const std::lock_guard lock(pool.lock_);
        if (ready.empty()) pool.groups_.add(*this);
        ready.push_back(number);
      }
      pool.announce();
    }

    PlainPool& pool;
    std::function<void(int32_t)> task;
    std::vector<int32_t> ready;  // guarded by the pool's lock
    std::atomic<int32_t> unfinished{0};
  };

  void stop() {
    stopping_ = true;
    announce();
    for (std::thread& thread : threads_) thread.join();
  }

  void announce() {
    ++epoch_;
    if (sleepers_.load() > 0) epoch_.notify_all();
  }

  // A thread that waits for a group takes no other group's tasks, which could hold it up for long.
  void work_until(Group* only, FunctionRef<bool()> is_done) {
    for (uint32_t seen = epoch_.load(); !is_done(); seen = epoch_.load()) {
      if (!work_once(only)) wait_for_news(seen);
    }
  }

  bool work_once(Group* only) {
    std::unique_lock lock(lock_);
    Group* group = only != nullptr ? only : static_cast<Group*>(groups_.first());
    if (group != nullptr && !group->ready.empty()) {
      const int32_t number = group->ready.back();
      group->ready.pop_back();
      if (group->ready.empty()) groups_.remove(*group);
      lock.unlock();
      group->task(number);
      if (--group->unfinished == 0) announce();
      return true;
    }
    auto* team = static_cast<Team*>(teams_.first());
    if (team == nullptr) return false;
    const int worker = team->joined++;
    if (team->joined == team->size) teams_.remove(*team);
    ++team->helping;
    lock.unlock();
    team->member(worker);
    team->helping.fetch_sub(1, std::memory_order_release);
    return true;
  }

  void wait_for_news(uint32_t seen) {
    const auto deadline = std::chrono::steady_clock::now() + kIdleSpin;
    for (Backoff backoff; epoch_.load(std::memory_order_relaxed) == seen;) {
      if (!backoff.pause() || std::chrono::steady_clock::now() < deadline) continue;
      ++sleepers_;
      epoch_.wait(seen);
      --sleepers_;
    }
  }

  SpinLock lock_;
  OfferList teams_;
  OfferList groups_;
  alignas(64) std::atomic<uint32_t> epoch_{0};  // counts all that a waiting thread should look at
  std::atomic<int> sleepers_{0};
  std::atomic<bool> stopping_{false};
  std::vector<std::thread> threads_;
};

}  // namespace

LentThreads::LentThreads(RunTeam run_team)
    : run_team_(run_team), outer_(std::exchange(lent_team, &run_team_)) {}

LentThreads::~LentThreads() { lent_team = outer_; }

std::unique_ptr<ThreadPool> make_plain_pool(int size) { return std::make_unique<PlainPool>(size); }

}  // namespace opdock::host
