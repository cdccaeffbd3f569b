#include "speed/comparison.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

#include "host/core/text.hpp"
#include "host/passes/passes.hpp"
#include "speed/growth.hpp"
#include "speed/pairing.hpp"

namespace opdock::speed {
namespace {

using conformance::Case;
using conformance::NamedValue;

// A size is left out if one run of it would take longer, even were time linear in the elements.
constexpr double kLongestRun = 1;

int64_t largest_input(const Case& c) {
  int64_t count = 0;
  for (const NamedValue& input : c.inputs) count = std::max(count, input.value.shape().count());
  return count;
}

std::string describe_inputs(const Case& c) {
  std::vector<std::string> types;
  types.reserve(c.inputs.size());
  for (const auto& [name, value] : c.inputs)
    types.push_back(
        concat(std::ranges::count(c.constants, name) > 0 ? "constant " : "", value.type()));
  return types.empty() ? "no input" : host::joined(types);
}

// Such cases would grow into much the same.
bool differ_in_sizes_alone(const Case& first, const Case& second) {
  return conformance::net_of(first) == conformance::net_of(second) &&
         first.constants == second.constants &&
         std::ranges::equal(first.inputs, second.inputs,
                            [](const NamedValue& a, const NamedValue& b) {
                              const host::ValueType& type = a.value.type();
                              const host::ValueType& other = b.value.type();
                              return type.dtype == other.dtype && type.storage == other.storage &&
                                     type.shape.rank() == other.shape.rank();
                            });
}

void make_weights_constant(Case& c) {
  for (size_t i = 1; i < c.inputs.size(); ++i) c.constants.push_back(c.inputs[i].name);
}

class Comparer {
 public:
  Comparer(host::Host& host, const Options& options,
           host::FunctionRef<void(const Comparison&)> on_result)
      : host_(host), options_(options), on_result_(on_result) {}

  std::vector<std::string> run() {
    host::PlanOptions plan = options_.plan;
    plan.fallback = host::FallbackPolicy::allow;
    std::vector<Contest> contests;
    std::vector<std::string> paths = options_.cases;
    std::set<const host::Plugin*> plugins;
    for (const std::string& file : options_.plugins) {
      const host::Plugin& plugin = host_.load_plugin(file);
      if (!plugins.insert(&plugin).second) continue;
      std::ranges::move(contests_of(host_, plugin, plan, omissions_), std::back_inserter(contests));
      const std::filesystem::path own = std::filesystem::path(file).replace_extension(".cases");
      std::error_code ignored;
      if (options_.cases.empty() && std::filesystem::exists(own, ignored)) paths.push_back(own);
    }
    // A wrong name would otherwise look like a want of cases.
    host_.device(plan.device.empty() ? "cpu" : plan.device);
    host_.registry().require_engine(plan.engine);
    host::enabled_rewrites(host_.registry(), plan);

    read(paths, own_cases_);
    if (options_.cases.empty())
      read({host::installed_path("share/opdock/cases")}, installed_cases_);
    for (const Contest& contest : contests) hold(contest);
    return std::move(omissions_);
  }

 private:
  bool is_chosen(const Case& c) const {
    const auto matches = [&](const std::string& pattern) {
      return pattern == c.name || fnmatch(pattern.c_str(), c.name.c_str(), 0) == 0 ||
             fnmatch(pattern.c_str(), c.op.type.c_str(), 0) == 0;
    };
    const auto is_empty = [](const NamedValue& input) { return input.value.shape().count() == 0; };
    return c.refusal.empty() && std::ranges::none_of(c.inputs, is_empty) &&
           (options_.filters.empty() || std::ranges::any_of(options_.filters, matches));
  }

  void read(const std::vector<std::string>& paths, std::vector<Case>& cases) {
    for (const std::string& file : conformance::find_case_files(paths)) {
      for (Case& c : conformance::read_cases(host_.allocator(), file)) {
        if (!is_chosen(c)) continue;
        if (options_.has_constant_weights && c.constants.empty()) make_weights_constant(c);
        const auto alike = std::ranges::find_if(cases, [&](const Case& other) {
          return other.op.type == c.op.type && differ_in_sizes_alone(other, c);
        });
        if (alike == cases.end()) {
          cases.push_back(std::move(c));
        } else if (largest_input(c) > largest_input(*alike)) {
          *alike = std::move(c);
        }
      }
    }
  }

  // The contest's kernels that it runs. Nothing unless it reaches the contest.
  std::optional<std::set<const host::KernelEntry*>> reach(const Contest& contest, const Case& c) {
    try {
      Pairing pairing(host_, contest, c);
      return pairing.is_reached ? std::optional(std::move(pairing.reached_kernels)) : std::nullopt;
    } catch (const Error&) {
      return std::nullopt;  // such as an operator that no loaded plugin defines
    }
  }

  void hold(const Contest& contest) {
    std::set<const host::KernelEntry*> timed;
    bool has_timed = false;
    const auto offer = [&](const Case& sample, bool must_be_new) {
      Case c = conformance::resized(host_.allocator(), sample, {}, 0);
      auto kernels = reach(contest, c);
      if (!kernels && c.constants.empty() && c.inputs.size() > 1) {
        make_weights_constant(c);
        kernels = reach(contest, c);
      }
      if (!kernels || (must_be_new && has_timed && std::ranges::includes(timed, *kernels))) return;
      host::located([&] { return concat(c.place, ": ", c.name); }, [&] { time_sizes(contest, c); });
      timed.merge(*kernels);
      has_timed = true;
    };
    for (const Case& c : own_cases_) offer(c, false);
    for (const Case& c : installed_cases_) {
      if (options_.filters.empty() && has_timed && timed.size() == contest.kernels.size()) break;
      offer(c, options_.filters.empty());
    }
    if (!options_.filters.empty()) return;
    if (contest.rewrite != nullptr && !has_timed)
      omissions_.push_back(contest.title + ", which changes the plan of no case");
    std::vector<std::string> missed;
    for (const host::KernelEntry* kernel : contest.kernels) {
      if (timed.contains(kernel)) continue;
      missed.push_back(concat(kernel->abi.dispatch == OPD_DISPATCH_SPARSE ? "sparse " : "",
                              kernel->key.name, kernel->signature()));
    }
    if (!missed.empty())
      omissions_.push_back(concat(contest.title, ", for want of cases: ", host::joined(missed)));
  }

  bool works(const Contest& contest, const Case& c, bool needs_baseline) {
    try {
      Pairing pairing(host_, contest, c);
      if (!pairing.is_reached || (needs_baseline && !pairing.baseline)) return false;
      // The baseline first: it refuses the indices that the sizes have made invalid.
      if (pairing.baseline) pairing.baseline->time(1);
      pairing.mine.time(1);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  Measurement measure(const Contest& contest, const Case& c) {
    Pairing pairing(host_, contest, c);
    if (!pairing.is_reached) decline("the plugin does not take these sizes");
    Measurement result;
    result.inputs = describe_inputs(c);
    result.elements = largest_input(c);
    result.steps = describe_steps(pairing.mine.plan());
    const auto timer_of = [](Entrant& entrant) -> Timer {
      return [&entrant](int64_t runs) { return entrant.time(runs); };
    };
    Timer baseline;
    if (pairing.baseline) {
      result.baseline_steps = describe_steps(pairing.baseline->plan());
      baseline = timer_of(*pairing.baseline);
    }
    result.timing = time_in_turns(timer_of(pairing.mine), baseline, options_.seconds);
    return result;
  }

  static void require_bearable(const Measurement& last, int64_t elements) {
    const double seconds = std::max(last.timing.seconds.median,
                                    last.timing.baseline_seconds.value_or(Spread()).median);
    // The time of a tiny case is the host's, and tells nothing of a large one.
    if (seconds < 1e-3) return;
    const double growth = static_cast<double>(elements) / static_cast<double>(last.elements);
    require(seconds * growth <= kLongestRun, "one run would take more than ", kLongestRun, " s");
  }

  void time_sizes(const Contest& contest, const Case& sample) {
    Pairing recorded(host_, contest, sample);
    recorded.mine.time(1);
    const Growth growth(host_.allocator(), sample, [&](const Case& c) {
      return works(contest, c, recorded.baseline.has_value());
    });
    std::set<int64_t> factors;
    for (const int64_t elements : options_.elements) factors.insert(growth.factor_for(elements));
    Comparison comparison{contest.title, sample.name};
    std::vector<Measurement>& done = comparison.measurements;
    for (const int64_t factor : factors) {
      std::string inputs = concat(factor, " times its sizes");
      try {
        const Case c = growth.grown(factor);
        inputs = describe_inputs(c);
        if (!done.empty()) require_bearable(done.back(), largest_input(c));
        done.push_back(measure(contest, c));
      } catch (const Error& error) {
        omissions_.push_back(concat(sample.name, " with ", inputs, ": ", error.what()));
      }
    }
    if (done.empty()) done.push_back(measure(contest, sample));
    on_result_(comparison);
  }

  host::Host& host_;
  const Options& options_;
  host::FunctionRef<void(const Comparison&)> on_result_;
  std::vector<Case> own_cases_;
  std::vector<Case> installed_cases_;
  std::vector<std::string> omissions_;
};

}  // namespace

std::vector<std::string> compare(host::Host& host, const Options& options,
                                 host::FunctionRef<void(const Comparison&)> on_result) {
  return Comparer(host, options, on_result).run();
}

}  // namespace opdock::speed
