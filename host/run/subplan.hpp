// The plan of a nested net, which its operator's kernel runs.
#pragma once

#include "host/passes/nested.hpp"
#include "host/run/plan.hpp"

namespace opdock::host {

// Feeds are on the CPU or on the kernel's device, and fetches on the kernel's device.
class Subplan {
 public:
  // The host and `stop` must outlive it.
  Subplan(Host& host, std::unique_ptr<NestedNet> nested, std::atomic<bool>& stop);

  size_t feed_count() const { return nested_->feeds.size(); }
  size_t fetch_count() const { return nested_->fetches.size(); }
  Plan& plan() { return *plan_; }

  // Before the kernel runs. Each of its calls then gets other random numbers.
  void rewind() { calls_ = 0; }
  // `owner` is the host's value behind the feed, if it has one.
  void feed(size_t index, const opd_value* view, const Value* owner);
  // Before a run, if the plan is not bound to the feeds. It may replace the plan.
  void bind();
  void run(const RunState& outer);
  // Until the next run.
  const Value& fetched(size_t index);

 private:
  std::unique_ptr<Plan> make_plan() const;
  void find_fetches();

  Host& host_;
  std::unique_ptr<NestedNet> nested_;
  std::atomic<bool>& stop_;
  std::unique_ptr<Plan> plan_;
  std::vector<Blob*> feeds_;  // null for one of the node's constants
  std::vector<const Value*> fetches_;
  std::vector<Value> moved_fetches_;  // for those that are computed on another device
  uint64_t own_seed_;
  uint64_t calls_ = 0;
};

}  // namespace opdock::host
