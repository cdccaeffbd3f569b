#include "conformance/examiner.hpp"

#include "conformance/checks/checks.hpp"
#include "conformance/resize.hpp"
#include "conformance/runner.hpp"
#include "host/core/sparse.hpp"
#include "host/core/text.hpp"

namespace opdock::conformance {
namespace {

enum Sizes : unsigned { kSample = 1, kAwkward = 2, kLarge = 4, kEmpty = 8 };

struct Check {
  const char* name;
  std::string (*run)(const Exam&);
  unsigned sizes;
  bool needs_repeatability = false;  // it would only report again that results vary
};

constexpr unsigned kAll = kSample | kAwkward | kLarge | kEmpty;
constexpr Check kChecks[] = {
    {"unwritten", check_unwritten, kAll},
    {"inputs", check_inputs, kSample | kAwkward | kLarge},
    {"repeat", check_repeat, kSample | kLarge},
    {"shapes", check_shapes, kSample, true},
    {"in_place", check_in_place, kSample | kAwkward | kLarge, true},
    {"sparse", check_sparse, kSample | kAwkward, true},
    {"finite_differences", check_finite_differences, kSample | kAwkward | kLarge, true},
    {"reference", check_reference, kAll},
    {"concurrency", check_concurrency, kLarge, true},
    {"allocation", check_allocation, kSample, true},
    {"leaks", check_leaks, kSample}};

constexpr int64_t kLargeElements = 40'000;
constexpr int64_t kMostOutputElements = 1'000'000;
constexpr size_t kMostGroupsTried = 24;

class Examiner {
 public:
  Examiner(Rig& rig, const SuiteOptions& options, const Target& target, const Case& c,
           std::chrono::milliseconds race_time, Progress progress)
      : rig_(rig),
        options_(options),
        case_(c),
        race_time_(race_time),
        progress_(progress),
        definition_(rig.host().registry().find(host::OperatorKey::of(c.op))),
        lab_{rig.host(), options.plan, memory_, rig.guards()},
        result_{.name = c.name, .op = c.op.type, .place = c.place, .target = target} {
    lab_.options.device = target.device;
    lab_.options.engine = target.engine;
    // The report says what fell back.
    if (options.plan.fallback == host::FallbackPolicy::warn)
      lab_.options.fallback = host::FallbackPolicy::allow;
    if (options.checks.empty()) return;
    lab_.options.arena = host::ArenaPolicy::none;
    lab_.options.reuse_memory = lab_.options.replay = false;
  }

  Result run() {
    if (!check_recorded() || options_.checks.empty() || !case_.refusal.empty() ||
        definition_ == nullptr)
      return std::move(result_);
    choose_reference();
    // The checks use every kernel of the plan, so fallbacks that the recorded run allowed are fine.
    lab_.options.fallback = host::FallbackPolicy::allow;
    attempt("outputs", [&] { return add_subject(case_, kSample), std::string(); });
    if (!subjects_.empty()) add_other_sizes();
    for (const Check& check : kChecks) {
      for (size_t i = 0; i < subjects_.size() && is_on(check); ++i) run_check(check, i);
    }
    return std::move(result_);
  }

 private:
  bool has_failed(std::string_view check) const {
    return std::ranges::count(result_.findings, check, &Finding::check) > 0;
  }
  bool is_on(const std::string& check) const {
    return options_.checks.contains(check) && !definition_->exemptions.contains(check) &&
           !has_failed(check);
  }
  bool is_on(const Check& check) const {
    return is_on(check.name) &&
           !(check.needs_repeatability && (has_failed("repeat") || has_failed("unwritten")));
  }

  void add_finding(const std::string& check, const std::string& message) {
    if (message.empty() || has_failed(check)) return;
    result_.verdict = Verdict::failed;
    result_.findings.push_back({check, message});
  }

  // Runs something that returns what is wrong, and then looks at the guards of all that it
  // allocated.
  void attempt(const std::string& check, host::FunctionRef<std::string()> body,
               const std::string& circumstance = "") {
    progress_(check);
    std::string report;
    try {
      report = body();
    } catch (const Error& error) {
      if (error.status() != OPD_UNSUPPORTED) report = error.what();
    }
    lab_.guards.fail_after(-1);
    lab_.guards.set_poison(Guards::kPoison);
    const std::string damage = lab_.guards.take_damage();
    if (!damage.empty() && is_on("guards")) add_finding("guards", circumstance + damage);
    if (!report.empty()) add_finding(check, circumstance + report);
  }

  // Returns whether it is worth going on.
  bool check_recorded() {
    Outcome outcome;
    if (!rig_.tests_plugins() || rig_.reaches_into_others() || definition_ == nullptr ||
        rig_.owns(result_.target) || is_offered()) {
      attempt("outputs",
              [&] { return outcome = run_case(lab_.host, case_, lab_.options), std::string(); });
    }
    for (const Outcome::Use& use : outcome.uses) {
      if (!rig_.tests_plugins() || rig_.is_under_test(use.plugin)) result_.exercised.insert(use.op);
    }
    const bool is_ours = !rig_.tests_plugins() || rig_.owns(result_.target) ||
                         !result_.exercised.empty() || (outcome.uses.empty() && is_offered());
    if (!is_ours || outcome.verdict == Verdict::skipped) {
      result_.verdict = is_ours || is_offered() ? Verdict::skipped : Verdict::unrelated;
      result_.findings = {{"", outcome.verdict == Verdict::skipped
                                   ? outcome.reason
                                   : "it runs on no kernel of the plugin"}};
      result_.exercised.clear();
      return false;
    }
    if (outcome.verdict == Verdict::failed) add_finding(outcome.check, outcome.reason);
    return !outcome.uses.empty() && outcome.check != "inference";
  }

  // Whether a plugin under test has a kernel for the operator on this target, or defines one that
  // needs none.
  bool is_offered() const {
    if (definition_ == nullptr) return false;
    const auto kernels = lab_.host.registry().kernels_for(*definition_);
    if (kernels.empty()) return rig_.is_under_test(definition_->plugin);
    return std::ranges::any_of(kernels, [&](const host::KernelEntry* kernel) {
      return rig_.is_under_test(kernel->plugin) && kernel->engine == result_.target.engine &&
             kernel->device == host::DeviceOption::named(result_.target.device).kind;
    });
  }

  void choose_reference() {
    const bool is_default = result_.target.device == "cpu" && result_.target.engine.empty();
    if (is_default && rig_.is_under_test(definition_->plugin)) return;
    const bool is_standard = rig_.plain_host().registry().find(definition_->key) != nullptr;
    if (is_default && (!is_standard || !rig_.tests_plugins())) return;
    reference_.emplace(Lab{is_standard ? rig_.plain_host() : lab_.host,
                           {.device = "cpu", .fallback = host::FallbackPolicy::allow},
                           memory_,
                           lab_.guards});
  }

  // With its gradient if the sample's can be taken here.
  void add_subject(const Case& c, Sizes size) {
    std::optional<Subject> backward;
    Results results;
    if (size == kSample || !subjects_.front().differentiated.empty()) {
      attempt(
          size == kEmpty ? "empty" : "finite_differences",
          [&] { return take_gradient(c, backward, results); },
          size == kSample ? "" : forward_subject(lab_, c).describe() + ", ");
    }
    Subject subject = backward ? std::move(*backward) : forward_subject(lab_, c);
    baselines_.push_back(backward ? std::move(results) : run_once(lab_, subject));
    subjects_.push_back(std::move(subject));
    sizes_.push_back(size);
  }

  std::string take_gradient(const Case& c, std::optional<Subject>& found, Results& results) {
    std::optional<Subject> subject;
    try {
      subject = backward_subject(lab_, c, case_);
      if (!subject) return "";
      Trial trial(lab_, *subject);
      trial.feed(subject->feeds);
      for (const host::Step& step : trial.plan().steps()) {
        if (step.kernel() != nullptr && rig_.is_under_test(step.kernel()->plugin))
          result_.exercised.insert(step.node().definition->key.name);
      }
      results = trial.run();
    } catch (const Error& error) {
      // A case may leave out an output, or have a dtype, without which there is no gradient.
      const auto is_plain = [](const NamedValue& input) {
        return !is_floating(input.value.type().dtype) || input.value.type().dtype == DType::float32;
      };
      const bool is_whole = c.op.outputs.size() == definition_->outputs.all().size() &&
                            std::ranges::all_of(c.inputs, is_plain);
      const bool is_due = (!subjects_.empty() || is_whole) && is_on("finite_differences");
      return is_due && error.status() != OPD_UNSUPPORTED
                 ? concat("the gradient cannot be computed: ", error.what())
                 : "";
    }
    for (size_t g = 0; g < subject->differentiated.size(); ++g) {
      const NamedValue& input = subject->feeds[subject->differentiated[g]];
      const host::Value& gradient = results[c.op.outputs.size() + g];
      if (gradient.shape() != input.value.shape())
        return concat("the gradient of '", input.name, "' is ", gradient.type(),
                      ", but that input is ", input.value.type());
      host::check_structure(gradient);
    }
    found = std::move(subject);
    return "";
  }

  // The reference decides whether inputs are valid, or else the kernel under test does.
  bool is_accepted(const Case& c, const std::string& check) {
    bool is_valid = false;
    const Subject subject = forward_subject(lab_, c);
    const auto try_it = [&] {
      Trial trial(reference_ ? *reference_ : lab_, subject);
      try {
        trial.feed(subject.feeds);
        for (const host::GraphValue& value : trial.plan().graph().values) {
          if (value.type.shape.count() > kMostOutputElements) return std::string();
        }
        trial.run();
        is_valid = true;
      } catch (const Error&) {
        is_valid = false;
      }
      return std::string();
    };
    attempt(check, try_it, subject.describe() + ", ");
    return is_valid;
  }

  // `size_of` gives the new size for the n-th group that the operator accepts.
  void add_sizes(Sizes kind, size_t wanted,
                 host::FunctionRef<int64_t(const DimensionGroup&, size_t)> size_of) {
    const std::string check = kind == kEmpty ? "empty" : (reference_ ? "reference" : "shapes");
    std::vector<DimensionGroup> groups = dimension_groups(case_);
    groups.resize(std::min(groups.size(), kMostGroupsTried));
    size_t found = 0;
    for (auto group = groups.begin(); group != groups.end() && found < wanted; ++group) {
      const Case c = resized(memory_, case_, *group, size_of(*group, found));
      if (!is_accepted(c, check)) continue;
      ++found;
      attempt(
          check, [&] { return add_subject(c, kind), std::string(); },
          forward_subject(lab_, c).describe() + ", ");
    }
  }

  void add_other_sizes() {
    const bool is_thorough = race_time_.count() > 0;
    // Primes just past the widths of vectors, and another for each group, so that nothing stays
    // square.
    constexpr int64_t kAwkwardSizes[] = {17, 37, 67, 19};
    add_sizes(kAwkward, is_thorough ? 4 : 2,
              [&](const DimensionGroup&, size_t n) { return kAwkwardSizes[n]; });
    if (is_on("empty"))
      add_sizes(kEmpty, is_thorough ? 4 : 1, [](const DimensionGroup&, size_t) { return 0; });
    if (is_thorough)
      add_sizes(kLarge, 2, [&](const DimensionGroup& group, size_t) {
        return size_for(case_, group, kLargeElements);
      });
  }

  void run_check(const Check& check, size_t index) {
    // Without a large size, the sample stands in for it.
    const bool stands_in =
        index == 0 && race_time_.count() > 0 && std::ranges::count(sizes_, kLarge) == 0;
    const unsigned size = sizes_[index] | (stands_in ? kLarge : 0U);
    if ((check.sizes & size) == 0) return;
    // In reduced precision slopes are rounding alone. Large sizes are slow, and a reference is
    // better.
    if (check.run == check_finite_differences &&
        (options_.profile.least.relative > 0 || (reference_ && sizes_[index] == kLarge)))
      return;
    const Exam exam{lab_,
                    reference_ ? &*reference_ : nullptr,
                    *definition_,
                    subjects_[index],
                    baselines_[index],
                    std::span(subjects_).subspan(1),
                    (size & kLarge) != 0 ? race_time_ : std::chrono::milliseconds()};
    attempt(
        size == kEmpty ? "empty" : check.name, [&] { return check.run(exam); },
        index == 0 ? "" : subjects_[index].describe() + ", ");
  }

  Rig& rig_;
  const SuiteOptions& options_;
  const Case& case_;
  std::chrono::milliseconds race_time_;
  Progress progress_;
  const host::OperatorEntry* definition_;
  host::Allocator memory_{INT64_MAX};
  Lab lab_;
  std::optional<Lab> reference_;
  Result result_;
  // The sample first.
  std::vector<Subject> subjects_;
  std::vector<Results> baselines_;
  std::vector<Sizes> sizes_;
};

}  // namespace

std::vector<std::string> optional_checks() {
  std::vector<std::string> names{"guards", "empty", "symbols", "unload"};
  for (const Check& check : kChecks) names.emplace_back(check.name);
  return names;
}

Result examine(Rig& rig, const SuiteOptions& options, const Target& target, const Case& c,
               std::chrono::milliseconds race_time, Progress progress) {
  return Examiner(rig, options, target, c, race_time, progress).run();
}

}  // namespace opdock::conformance
