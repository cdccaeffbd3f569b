#include "host/run/session.hpp"

#include <algorithm>

#include "host/core/limits.hpp"

namespace opdock::host {

Session::Session(Host& host, Workspace& workspace, std::shared_ptr<const Net> net,
                 PlanOptions options)
    : host_(host), workspace_(workspace), net_(std::move(net)), options_(std::move(options)) {}

const Plan& Session::plan() {
  wait();
  const auto take = [&](bool (Plan::*serves)()) {
    const auto found = std::ranges::find_if(plans_, serves);
    if (found != plans_.end()) plans_.splice(plans_.begin(), plans_, found);
    return found != plans_.end();
  };
  if (take(&Plan::is_bound)) return plans_.front();
  last_success_ = nullptr;
  if (options_.check_feeds) options_.check_feeds(workspace_);
  if (take(&Plan::bind)) return plans_.front();
  add_plan();
  if (plans_.front().needs_fixed_sizes() && !options_.variable_inputs.empty() &&
      !std::exchange(options_.hides_sizes, true)) {
    plans_.pop_front();
    add_plan();
  }
  return plans_.front();
}

void Session::add_plan() {
  if (plans_.size() == kMaxCachedPlans) plans_.pop_back();
  try {
    plans_.emplace_front(host_, workspace_, net_, options_, stop_);
    return;
  } catch (const Error& error) {
    if (error.status() != OPD_OUT_OF_MEMORY || plans_.empty()) throw;
  }
  plans_.clear();  // their memory may be what was lacking
  plans_.emplace_front(host_, workspace_, net_, options_, stop_);
}

Plan& Session::prepare_run() {
  wait();
  last_success_ = nullptr;
  stop_.store(false, std::memory_order_relaxed);
  plan();
  for (const auto& [name, memory] : offers_) plans_.front().program().offer(name, memory);
  return plans_.front();
}

void Session::run(Trace* trace) {
  Plan& current = prepare_run();
  current.run(trace);
  last_success_ = &current.program();
}

void Session::queue(std::function<void()> on_end) {
  const bool follows =
      is_under_way() && plans_.front().is_bound() && plans_.front().program().can_queue();
  Plan& current = follows ? plans_.front() : prepare_run();
  if (!current.program().can_queue()) {
    current.run(nullptr);
    last_success_ = &current.program();
    return on_end();
  }
  try {
    current.queue();
  } catch (...) {
    wait();  // the earlier run may have succeeded, or be the cause
    last_success_ = nullptr;
    throw;
  }
  wait();
  last_success_ = nullptr;
  on_end_ = std::move(on_end);
}

void Session::wait() {
  if (!is_under_way()) return;
  const std::function<void()> on_end = std::exchange(on_end_, nullptr);
  plans_.front().complete();
  last_success_ = &plans_.front().program();
  on_end();
}

void Session::set_device(std::string device) {
  if (!device.empty()) host_.device(device);
  options_.device = std::move(device);
  forget_plans();
}

void Session::forget_plans() {
  wait();
  last_success_ = nullptr;
  plans_.clear();
}

const Value& Session::output(std::string_view name) const {
  require(last_success_ != nullptr, "'", name,
          "' cannot be read: the net has not run, or its last run failed");
  const Value* value = last_success_->fetched(name);
  require(value != nullptr, "'", name, "' cannot be read: it is not among the session's fetches");
  return *value;
}

void Session::take_output(std::string_view name, Value& target, Device* device) {
  const Value& value = output(name);
  if (value.device() != device || !last_success_->give_up(name, target))
    target.clone(host_.allocator(device), value);
}

std::shared_ptr<std::deque<Blob>> evaluate_operator(Host& host, Workspace& workspace,
                                                    const Net& net) {
  const std::vector<std::string>& outputs = net.operators.front().outputs;
  Session session(host, workspace, net,
                  {.fetches = outputs, .fallback = FallbackPolicy::allow, .rewrite = false});
  session.run();
  auto results = std::make_shared<std::deque<Blob>>(outputs.size());
  for (size_t o = 0; o < outputs.size(); ++o) {
    (*results)[o].edit().assign(host.allocator(), session.output(outputs[o]));
    (*results)[o].freeze();
  }
  return results;
}

void run_init_net(Host& host, Workspace& workspace, Net net, PlanOptions options) {
  options.store_all = true;
  options.fetches.clear();
  Session(host, workspace, std::move(net), std::move(options)).run();
}

}  // namespace opdock::host
