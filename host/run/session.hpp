// Running a net in a workspace.
#pragma once

#include <functional>
#include <list>
#include <memory>

#include "host/run/plan.hpp"

namespace opdock::host {

// Plans on first use, and binds the plan when sizes change. It plans again when a dtype, a rank or
// a constant has changed, and keeps the most recent plans. One thread at a time may use it. The
// host and the workspace must outlive it.
class Session {
 public:
  Session(Host& host, Workspace& workspace, std::shared_ptr<const Net> net, PlanOptions options);
  Session(Host& host, Workspace& workspace, Net net, PlanOptions options)
      : Session(host, workspace, std::make_shared<const Net>(std::move(net)), std::move(options)) {}

  // The plan for the workspace as it is now. If that has changed, earlier outputs are lost.
  const Plan& plan();
  void run(Trace* trace = nullptr);
  // The same, but on a device it may return while the run is under way, so that the caller prepares
  // the next one meanwhile. `on_end` is called when the run has succeeded, and may read its outputs
  // on the CPU: at once, or else in the session's next call, which throws if it has failed. Until
  // then the caller may feed blobs on the CPU, and must leave all others alone.
  void queue(std::function<void()> on_end);
  bool is_under_way() const { return on_end_ != nullptr; }
  void wait();
  // A fetched blob of the last run, until the next. Throws for any other blob, and after a failure.
  const Value& output(std::string_view name) const;

  // The same to keep, once for each run. It is not copied if it is dense, is on that device
  // already, stays out of the workspace, and the plan has separate_fetches.
  void take_output(std::string_view name, Value& target, Device* device = nullptr);
  // Changes that option. The plans are made anew if it differs.
  void set_fetch_to_cpu(bool fetch_to_cpu) {
    if (std::exchange(options_.fetch_to_cpu, fetch_to_cpu) != fetch_to_cpu) forget_plans();
  }

  // Later runs write a dense fetch into this memory if it fits, is aligned to 8 bytes, and the plan
  // allows (see separate_fetches); output() tells where it is. It must not overlap an input or
  // another offer. Null withdraws the offer.
  void offer_output(const std::string& name, void* data, int64_t capacity) {
    offers_[name] = {static_cast<std::byte*>(data),
                     data == nullptr ? 0 : static_cast<size_t>(capacity)};
  }

  // From the next run on, everything runs there; with an empty name, where the net says. A blob
  // that is elsewhere is copied in each run, unless it is frozen or the net writes it.
  void set_device(std::string device);
  void forget_plans();

  // Makes the run in progress fail soon with OPD_CANCELLED. Any thread may call it.
  void cancel() { stop_ = true; }

 private:
  void add_plan();
  Plan& prepare_run();

  Host& host_;
  Workspace& workspace_;
  std::shared_ptr<const Net> net_;
  PlanOptions options_;
  std::atomic<bool> stop_{false};
  std::list<Plan> plans_;  // the most recent first
  std::map<std::string, std::span<std::byte>> offers_;
  Program* last_success_ = nullptr;
  std::function<void()> on_end_;  // of the run that is under way
};

// The Evaluator with which passes fold.
std::shared_ptr<std::deque<Blob>> evaluate_operator(Host& host, Workspace& workspace,
                                                    const Net& net);

// Runs a net once, and keeps all that it writes in the workspace.
void run_init_net(Host& host, Workspace& workspace, Net net, PlanOptions options = {});

}  // namespace opdock::host
