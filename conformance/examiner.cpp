#include "conformance/examiner.hpp"

#include <cmath>

#include "conformance/attributes.hpp"
#include "conformance/checks/checks.hpp"
#include "conformance/checks/rewrites.hpp"
#include "conformance/compare.hpp"
#include "conformance/runner.hpp"
#include "conformance/subjects.hpp"
#include "conformance/surroundings.hpp"

namespace opdock::conformance {
namespace {

enum Need : unsigned {
  kRepeatable = 1,  // or it would only report again that results vary
  kVaries = 2,
  kGrows = 4,
  kFinite = 8,  // inputs
  kOnce = 16    // on the first subject of each kind
};

struct Check {
  const char* name;
  std::string (*run)(const Exam&);
  unsigned kinds;
  unsigned needs = 0;
};

constexpr unsigned kUsual = kSample | kAwkward | kLarge;
constexpr unsigned kAll = kUsual | kEmpty | kOnes | kHuge | kVariant;
constexpr Check kChecks[] = {
    {"surroundings", check_surroundings, kUsual | kHuge | kVariant},
    {"unwritten", check_unwritten, kAll},
    {"inputs", check_inputs, kUsual | kOnes | kVariant},
    {"repeat", check_repeat, kSample | kLarge | kHuge},
    {"shapes", check_shapes, kSample, kRepeatable},
    {"in_place", check_in_place, kUsual | kHuge, kRepeatable},
    {"sparse", check_sparse, kSample | kAwkward, kRepeatable},
    {"finite_differences", check_finite_differences, kUsual | kOnes | kVariant, kRepeatable},
    {"reference", check_reference, kAll},
    {"alignment", check_alignment, kUsual, kRepeatable | kVaries},
    {"history", check_history, kUsual, kRepeatable | kVaries | kOnce},
    {"constants", check_constants, kUsual | kOnes, kRepeatable | kVaries},
    {"unread", check_unread, kSample | kAwkward, kRepeatable | kVaries | kOnce},
    {"values", check_values, kSample | kAwkward, kRepeatable | kVaries | kFinite},
    {"nan", check_nan, kSample | kAwkward, kRepeatable | kVaries | kFinite},
    {"stability", check_stability, kSample | kAwkward, kRepeatable | kVaries | kFinite | kOnce},
    {"indices", check_indices, kSample | kAwkward, kRepeatable | kVaries | kOnce},
    {"attributes", check_axes, kSample | kVariant, kRepeatable | kVaries},
    {"threads", check_threads, kUsual | kHuge, kRepeatable | kVaries},
    {"extent", check_extent, kSample | kAwkward, kRepeatable | kGrows | kFinite | kOnce},
    {"concurrency", check_concurrency, kLarge, kRepeatable},
    {"allocation", check_allocation, kSample, kRepeatable},
    {"leaks", check_leaks, kSample}};

constexpr int64_t kLargestBuffer = int64_t{1} << 27;

class Examiner {
 public:
  Examiner(Rig& rig, const SuiteOptions& options, const Target& target, const Case& c,
           const Effort& effort, Progress progress)
      : rig_(rig),
        options_(options),
        case_(c),
        effort_(effort),
        progress_(progress),
        definition_(c.operators.empty() ? rig.host().registry().find(host::OperatorKey::of(c.op))
                                        : nullptr),
        lab_{rig.host(), options.plan, memory_, rig.guards(), rig.pool()},
        result_{.name = c.name, .op = c.op.type, .place = c.place, .target = target},
        findings_(result_, lab_, options.checks, definition_, progress) {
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
    if (options_.checks.empty()) return check_recorded(), std::move(result_);
    // Drivers and MPI change the process as they start.
    const bool is_own_code = result_.target.device == "cpu" && !has_collective();
    Surroundings surroundings(is_own_code ? Surroundings::process : Surroundings::arithmetic);
    lab_.guards.set_limit(kLargestBuffer);
    try_rewrites();
    if (check_recorded() && case_.refusal.empty()) run_checks();
    lab_.guards.set_limit(INT64_MAX);
    const std::string changes = surroundings.take_changes();
    if (result_.verdict != Verdict::unrelated && findings_.is_on("surroundings"))
      findings_.add("surroundings", changes);
    return std::move(result_);
  }

 private:
  bool has_collective() const {
    return std::ranges::any_of(net_of(case_).operators, [&](const host::Operator& op) {
      const host::OperatorEntry* entry = lab_.host.registry().find(host::OperatorKey::of(op));
      return entry != nullptr && entry->is(OPD_OPERATOR_COLLECTIVE);
    });
  }

  // Before anything else plans the case, so that a crash can name its rewrite.
  void try_rewrites() {
    const std::vector<std::string> rewrites = rig_.rewrites_for(result_.target);
    if (rewrites.empty() || !case_.refusal.empty() || !lab_.options.rewrite ||
        !findings_.is_on("rewrites"))
      return;
    findings_.attempt("rewrites", [&] {
      return check_rewrites(lab_, case_, rewrites, progress_, result_.fired);
    });
  }

  // Returns whether it is worth going on.
  bool check_recorded() {
    Outcome outcome;
    if (!rig_.tests_plugins() || rig_.reaches_into_others() || definition_ == nullptr ||
        rig_.owns(result_.target) || is_offered()) {
      findings_.attempt("outputs", [&] {
        return outcome = run_case(lab_.host, case_, lab_.options), std::string();
      });
    }
    for (const Outcome::Use& use : outcome.uses) {
      if (!rig_.tests_plugins() || rig_.is_under_test(use.plugin)) result_.exercised.insert(use.op);
    }
    // An engine of a plugin's own device need not take what that device's default kernels do.
    const bool is_device = rig_.owns(result_.target) &&
                           (result_.target.engine.empty() || !options_.plan.engine.empty());
    const bool is_ours = !rig_.tests_plugins() || is_device || !result_.exercised.empty() ||
                         !result_.fired.empty() || findings_.has("rewrites") ||
                         (outcome.uses.empty() && is_offered());
    if (!is_ours || (outcome.verdict == Verdict::skipped && !findings_.has("rewrites"))) {
      result_.verdict = is_ours || is_offered() ? Verdict::skipped : Verdict::unrelated;
      result_.findings = {{"", outcome.verdict == Verdict::skipped
                                   ? outcome.reason
                                   : "it runs on no kernel of the plugin"}};
      result_.exercised.clear();
      return false;
    }
    if (outcome.verdict == Verdict::failed) findings_.add(outcome.check, outcome.reason);
    return !outcome.uses.empty() && outcome.check != "inference";
  }

  // Whether a plugin under test has a kernel for the operator on this target, or defines one that
  // needs none.
  bool is_offered() const {
    if (definition_ == nullptr) return false;
    const auto kernels = lab_.host.registry().kernels_for(*definition_);
    if (kernels.empty())
      return rig_.is_under_test(definition_->plugin) && result_.target.engine.empty();
    return std::ranges::any_of(kernels, [&](const host::KernelEntry* kernel) {
      return rig_.is_under_test(kernel->plugin) && kernel->engine == result_.target.engine &&
             kernel->device == host::DeviceOption::named(result_.target.device).kind;
    });
  }

  std::optional<Lab> choose_reference() {
    if (findings_.is_exempt("reference")) return std::nullopt;
    host::PlanOptions options{.device = "cpu", .fallback = host::FallbackPolicy::allow};
    const bool is_standard =
        std::ranges::all_of(net_of(case_).operators, [&](const host::Operator& op) {
          return rig_.plain_host().registry().find(host::OperatorKey::of(op)) != nullptr;
        });
    const bool is_default = result_.target.device == "cpu" && result_.target.engine.empty();
    if (definition_ == nullptr) {
      options.rewrite = false;
    } else if (is_default &&
               (rig_.is_under_test(definition_->plugin) || !is_standard || !rig_.tests_plugins())) {
      return std::nullopt;
    }
    return Lab{is_standard ? rig_.plain_host() : lab_.host, options, memory_, lab_.guards};
  }

  void note(const host::Plan& plan) {
    for (const host::Step& step : plan.steps()) {
      if (step.kernel() != nullptr && rig_.is_under_test(step.kernel()->plugin))
        result_.exercised.insert(step.node().definition->key.name);
    }
    for (const host::Operator& op : plan.graph().net->operators) {
      const host::OperatorEntry& definition = *lab_.host.registry().find(host::OperatorKey::of(op));
      for (const host::AttributeSpec& spec : definition.attributes) {
        const host::Attribute* given = op.find(spec.name);
        if (given != nullptr &&
            (spec.default_value == nullptr || describe(*given) != describe(*spec.default_value)))
          result_.varied.insert(attribute_label(definition, spec));
      }
    }
  }

  void run_checks() {
    const std::optional<Lab> reference = choose_reference();
    reference_ = reference ? &*reference : nullptr;
    // The checks use every kernel of the plan, so fallbacks that the recorded run allowed are fine.
    lab_.options.fallback = host::FallbackPolicy::allow;
    const auto note_plan = [&](const host::Plan& plan) { note(plan); };
    Subjects subjects(lab_, reference_, case_, definition_, findings_, note_plan);
    subjects.derive(effort_);
    if (subjects.all.empty()) return;
    findings_.attempt("reference", [&] {
      return traits_ = traits_of(lab_, reference_, subjects.all[0], subjects.baselines[0]),
             std::string();
    });
    for (const Check& check : kChecks) {
      for (size_t i = 0; i < subjects.all.size() && is_due(check); ++i)
        run_check(check, subjects, i);
    }
  }

  bool is_due(const Check& check) const {
    const auto is_finite = [&](const NamedValue& input) {
      return std::ranges::all_of(numbers_of(lab_.memory, input.value),
                                 [](double x) { return std::isfinite(x); });
    };
    const auto needs = [&](Need need) { return (check.needs & need) != 0; };
    return findings_.is_on(check.name) &&
           !(needs(kRepeatable) && (findings_.has("repeat") || findings_.has("unwritten"))) &&
           (!needs(kVaries) || effort_.varies) && (!needs(kGrows) || effort_.grows) &&
           (!needs(kFinite) || std::ranges::all_of(case_.inputs, is_finite));
  }

  void run_check(const Check& check, const Subjects& subjects, size_t index) {
    const Kind kind = subjects.kinds[index];
    // Without a large size, the sample stands in for it.
    const bool is_large = kind == kLarge || (index == 0 && effort_.grows &&
                                             std::ranges::count(subjects.kinds, kLarge) == 0);
    if ((check.kinds & (kind | (is_large ? kLarge : 0U))) == 0) return;
    const bool is_first = index == 0 || subjects.kinds[index - 1] != kind;
    if ((check.needs & kOnce) != 0 && !is_first) return;
    // In reduced precision slopes are rounding alone. Large sizes are slow, and a reference is
    // better.
    const bool is_reduced = options_.profile.least.relative > 0;
    if (check.run == check_finite_differences &&
        (is_reduced || (reference_ != nullptr && kind == kLarge)))
      return;
    if (is_reduced && (check.needs & kFinite) != 0) return;
    const Subject& subject = subjects.all[index];
    Exam exam{lab_,
              reference_,
              definition_,
              traits_,
              subject,
              subjects.baselines[index],
              std::span(subjects.all)
                  .first(std::ranges::find(subjects.kinds, kHuge) - subjects.kinds.begin())
                  .subspan(1),
              effort_};
    if (!is_first || (!is_large && kind != kHuge)) exam.effort.race_time = {};
    findings_.attempt(
        kind == kEmpty ? "empty" : check.name, [&] { return check.run(exam); },
        index == 0 ? "" : subject.describe() + ", ");
  }

  Rig& rig_;
  const SuiteOptions& options_;
  const Case& case_;
  const Effort& effort_;
  Progress progress_;
  const host::OperatorEntry* definition_;  // null for a net, and for an unknown operator
  host::Allocator memory_{INT64_MAX};
  Lab lab_;
  const Lab* reference_ = nullptr;
  Traits traits_;
  Result result_;
  Findings findings_;
};

}  // namespace

std::vector<std::string> optional_checks() {
  std::vector<std::string> names{"guards", "empty", "symbols", "unload", "rewrites", "readers"};
  for (const Check& check : kChecks) names.emplace_back(check.name);
  return names;
}

Result examine(Rig& rig, const SuiteOptions& options, const Target& target, const Case& c,
               const Effort& effort, Progress progress) {
  return Examiner(rig, options, target, c, effort, progress).run();
}

}  // namespace opdock::conformance
