#include "conformance/checks/rewrites.hpp"

#include "conformance/near_misses.hpp"
#include "conformance/oracle.hpp"

namespace opdock::conformance {
namespace {

std::vector<host::Operator> operators_of(const host::Plan& plan) {
  std::vector<host::Operator> operators;
  operators.reserve(plan.graph().nodes.size());
  for (const host::GraphNode& node : plan.graph().nodes) operators.push_back(*node.op);
  return operators;
}

class RewriteTrials {
 public:
  RewriteTrials(const Lab& lab, std::span<const std::string> rewrites, Progress progress)
      : lab_(lab), as_written_(lab), rewrites_(rewrites), progress_(progress) {
    as_written_.options.device = "cpu";
    as_written_.options.engine = "";
    as_written_.options.fallback = host::FallbackPolicy::allow;
    // A device's own cannot be turned off, and leave the CPU's nodes alone.
    for (const host::RewriteEntry* entry : lab.host.registry().rewrites()) {
      if (entry->device.empty()) as_written_.options.disabled_rewrites.push_back(entry->name);
    }
  }

  const Lab& as_written() const { return as_written_; }
  const std::set<std::string>& fired() const { return fired_; }

  // Each alone first, so that a fault is its own and no other takes its nodes away.
  std::string compare(const Case& c) {
    const Subject subject = forward_subject(lab_, c);
    progress_("the check 'rewrites', without any");
    Trial plain(as_written_, subject);
    std::vector<host::Operator> written;
    std::optional<Results> expected;
    try {
      plain.feed(subject.feeds);
      written = operators_of(plain.plan());
      expected = plain.run();
    } catch (const Error&) {
      return "";
    }
    bool has_fired = false;
    const auto try_with = [&](const host::PlanOptions& options, const std::string& which) {
      progress_(which);
      std::string report;
      try {
        Trial trial(lab_, subject, options);
        trial.feed(subject.feeds);
        has_fired = options.device == "cpu" ? operators_of(trial.plan()) != written
                                            : !trial.plan().graph().rewrite_effects.empty();
        const Results actual = has_fired ? trial.run() : Results();
        if (!disagreement(lab_, subject, actual, *expected).empty()) {
          report =
              Oracle(lab_, &as_written_, subject, traits_of(lab_, &as_written_, subject, *expected))
                  .judge(subject.feeds, actual, Inputs::rounded);
        }
      } catch (const Error& error) {
        if (error.status() != OPD_UNSUPPORTED) report = error.what();
      }
      return report.empty() ? "" : concat("after ", which, ", ", report);
    };
    bool is_changed = false;
    for (const std::string& name : rewrites_) {
      host::PlanOptions alone = lab_.options;
      alone.disabled_rewrites = as_written_.options.disabled_rewrites;
      std::erase(alone.disabled_rewrites, name);
      has_fired = false;
      const std::string report = try_with(alone, concat("the rewrite '", name, "'"));
      if (has_fired) fired_.insert(name), is_changed = true;
      if (!report.empty()) return report;
    }
    if (!is_changed && c.operators.empty()) return "";
    note_effects(subject);
    return try_with(lab_.options, "all rewrites together");
  }

 private:
  // Some act only on what others have made.
  void note_effects(const Subject& subject) {
    progress_("all rewrites together");
    Trial trial(lab_, subject);
    trial.feed(subject.feeds);
    try {
      for (const host::RewriteEffect& effect : trial.plan().graph().rewrite_effects) {
        if (std::ranges::count(rewrites_, effect.rewrite) > 0) fired_.insert(effect.rewrite);
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // The run that follows reports it.
    }
  }

  const Lab& lab_;
  Lab as_written_;
  std::span<const std::string> rewrites_;
  Progress progress_;
  std::set<std::string> fired_;
};

}  // namespace

std::string check_rewrites(const Lab& lab, const Case& given, std::span<const std::string> rewrites,
                           Progress progress, std::set<std::string>& fired) {
  RewriteTrials trials(lab, rewrites, progress);
  Case c = inputs_alone(lab.memory, given);
  std::string report = trials.compare(c);
  // Many rewrites wait for weights.
  if (report.empty() && trials.fired().empty() && c.constants.empty() && c.inputs.size() > 1) {
    for (size_t i = 1; i < c.inputs.size(); ++i) {
      if (std::ranges::count(c.op.outputs, c.inputs[i].name) == 0)
        c.constants.push_back(c.inputs[i].name);
    }
    report = trials.compare(c);
  }
  if (report.empty() && !trials.fired().empty()) {
    for_each_near_miss(trials.as_written(), c, [&](const Case& other, const std::string& how) {
      report = trials.compare(other);
      if (!report.empty()) report = concat(how, ", ", report);
      return report.empty();
    });
  }
  fired = trials.fired();
  return report;
}

}  // namespace opdock::conformance
