#include "conformance/runner.hpp"

#include "conformance/compare.hpp"
#include "conformance/trial.hpp"
#include "host/core/sparse.hpp"
#include "host/core/text.hpp"
#include "host/passes/differentiate.hpp"

namespace opdock::conformance {
namespace {

enum class Mode { fed, constant, variable, as_written };

class RecordedRun {
 public:
  RecordedRun(host::Host& host, const Case& c, host::PlanOptions options, Mode mode,
              Outcome& outcome)
      : host_(host),
        case_(c),
        options_(std::move(options)),
        mode_(mode),
        outcome_(outcome),
        memory_(host.allocator(mode == Mode::fed && !options_.device.empty()
                                   ? host.device(options_.device)
                                   : nullptr)) {
    net_ = net_of(c);
    options_.rewrite = options_.rewrite && mode != Mode::as_written;
    options_.hides_sizes = mode == Mode::variable;
    if (options_.hides_sizes) options_.variable_inputs = variable_inputs(host.registry(), net_);
  }

  void judge() {
    std::string fault;
    try {
      fault = check_forward();
      if (!case_.refusal.empty()) fault = "it ran, but must be refused: " + case_.refusal;
      if (fault.empty()) fault = check_gradients();
    } catch (const Error& error) {
      if (error.status() == OPD_UNSUPPORTED) {
        outcome_ = {Verdict::skipped, error.what()};
        return;
      }
      if (case_.refusal.empty() || error.status() == OPD_OUT_OF_MEMORY) fault = error.what();
    }
    if (fault.empty()) return;
    outcome_.verdict = Verdict::failed;
    outcome_.reason = fault;
    outcome_.check = case_.refusal.empty() ? stage_ : "refusal";
  }

 private:
  // These return what is wrong, or throw what the host does.
  std::string check_forward() {
    host::Workspace workspace;
    feed(workspace, case_.inputs, "");
    options_.fetches = case_.op.outputs;
    host::Session session(host_, workspace, net_, options_);
    note_uses(net_, session.plan());
    const auto is_on_engine = [&](const host::Step& step) {
      return step.kernel() != nullptr && step.kernel()->engine == options_.engine;
    };
    if (!options_.engine.empty() && std::ranges::none_of(session.plan().steps(), is_on_engine)) {
      decline("the engine '", options_.engine, "' does not take it");
    }
    for (const host::GraphValue& planned : session.plan().graph().values) {
      const auto expected = std::ranges::find(case_.outputs, planned.name, &NamedValue::name);
      if (!planned.is_fetched || expected == case_.outputs.end() ||
          planned.type.admits(expected->value.type()))
        continue;
      return concat("the output '", planned.name, "' is ", planned.type, ", expected ",
                    expected->value.type());
    }
    stage_ = "outputs";
    session.run();
    for (const auto& [name, expected] : case_.outputs) {
      const std::string report = difference(session.output(name), expected, case_.tolerance);
      if (!report.empty()) return concat("the output '", name, "': ", report);
    }
    return "";
  }

  std::string check_gradients() {
    if (case_.gradients.empty()) return "";
    stage_ = "gradients";
    constexpr const char* kSeedSuffix = " (seed)";
    host::GradientRequest request;
    for (const NamedValue& seed : case_.seeds) request.seeds[seed.name] = seed.name + kSeedSuffix;
    for (const NamedValue& gradient : case_.gradients) request.inputs.push_back(gradient.name);
    host::Differentiated backward = host::differentiate(net_, host_.registry(), request);
    options_.fetches.clear();
    for (const std::string& input : request.inputs) {
      if (!backward.gradients.contains(input)) return concat("'", input, "' gets no gradient");
      options_.fetches.push_back(backward.gradients[input]);
    }
    host::Workspace workspace;
    feed(workspace, case_.inputs, "");
    feed(workspace, case_.seeds, kSeedSuffix);
    host::Session session(host_, workspace, backward.net, options_);
    note_uses(backward.net, session.plan());
    session.run();
    for (const auto& [name, expected] : case_.gradients) {
      const host::Value& gradient = session.output(backward.gradients[name]);
      host::check_structure(gradient);
      const std::string report =
          difference(densified(host_.allocator(), gradient), expected, case_.tolerance);
      if (!report.empty()) return concat("the gradient of '", name, "': ", report);
    }
    return "";
  }

  void note_uses(const host::Net& net, const host::Plan& plan) {
    require_own_kernels(plan);
    // An expansion has run too, though the plan holds only what came of it.
    for (const host::Operator& op : net.operators) {
      const host::OperatorEntry* definition = host_.registry().find(host::OperatorKey::of(op));
      if (definition != nullptr && definition->abi.expand != nullptr)
        outcome_.uses.push_back({definition->key.name, definition->plugin});
    }
    for (const host::Step& step : plan.steps()) {
      const host::OperatorEntry& definition = *step.node().definition;
      if (!step.outputs().empty() && step.outputs().front().source == host::Source::transfer)
        continue;
      outcome_.uses.push_back({definition.key.name, step.kernel() != nullptr ? step.kernel()->plugin
                                                                             : definition.plugin});
    }
  }

  void feed(host::Workspace& workspace, const std::vector<NamedValue>& values,
            const char* suffix) const {
    for (const auto& [name, value] : values) {
      host::Value copy;
      copy.assign(memory_, value);
      workspace.set(name + suffix, std::move(copy));
      if (std::ranges::count(case_.constants, name + suffix) > 0) workspace.at(name).freeze();
    }
    if (mode_ == Mode::constant) workspace.freeze_all();
  }

  host::Host& host_;
  const Case& case_;
  host::PlanOptions options_;
  Mode mode_;
  Outcome& outcome_;
  host::Allocator& memory_;  // inputs start on the device in one mode, and on the CPU in the others
  host::Net net_;
  const char* stage_ = "inference";
};

// Why the operator cannot run as the options ask, whatever its inputs; or nothing.
std::string obstacle(host::Host& host, const host::OperatorEntry& definition,
                     const host::PlanOptions& options) {
  const std::vector<const host::KernelEntry*> kernels = host.registry().kernels_for(definition);
  if (!options.engine.empty() &&
      std::ranges::count(kernels, options.engine, &host::KernelEntry::engine) == 0) {
    return concat("the engine '", options.engine, "' does not take it");
  }
  const host::Device* device = options.device.empty() ? nullptr : host.device(options.device);
  if (device == nullptr || kernels.empty() ||
      std::ranges::count(kernels, device->kind().name, &host::KernelEntry::device) > 0)
    return "";
  const std::string& name = definition.key.name;
  if (definition.is(OPD_OPERATOR_ON_CPU | OPD_OPERATOR_FROM_CPU))
    return name + " runs on the CPU for every device";
  return std::ranges::count(host.registry().rewrites(), device->kind().name,
                            &host::RewriteEntry::device) > 0
             ? ""
             : concat(device->kind().name, " has no kernel for ", name);
}

}  // namespace

Outcome run_case(host::Host& host, const Case& c, const host::PlanOptions& options) {
  const host::OperatorEntry* definition = nullptr;
  for (const host::Operator& op : net_of(c).operators) {
    definition = host.registry().find(host::OperatorKey::of(op));
    if (definition == nullptr) return {Verdict::skipped, "no plugin defines " + op.type};
  }
  const bool is_net = !c.operators.empty();
  if (std::string reason = is_net ? "" : obstacle(host, *definition, options); !reason.empty())
    return {Verdict::skipped, std::move(reason)};
  constexpr std::pair<Mode, const char*> kModes[] = {
      {Mode::fed, ""},
      {Mode::constant, "with constant inputs, "},
      {Mode::variable, "with sizes unknown at planning, "},
      {Mode::as_written, "without rewrites, "}};
  Outcome outcome;
  for (const auto& [mode, circumstance] : kModes) {
    if (mode == Mode::as_written && !is_net) continue;
    Outcome latest = outcome;
    RecordedRun(host, c, options, mode, latest).judge();
    // A kernel may need to know its shapes. Then the other modes are not its to pass or fail.
    if (latest.verdict == Verdict::skipped && mode != Mode::fed) continue;
    outcome = std::move(latest);
    if (outcome.verdict != Verdict::passed) return outcome.reason.insert(0, circumstance), outcome;
  }
  // Refused before any kernel was chosen: that is no credit to a device that only claims subgraphs.
  const host::Device* device = options.device.empty() ? nullptr : host.device(options.device);
  const auto kernels = host.registry().kernels_for(*definition);
  if (outcome.uses.empty() && device != nullptr && !kernels.empty() &&
      std::ranges::count(kernels, device->kind().name, &host::KernelEntry::device) == 0) {
    return {Verdict::skipped, "the host refuses it before the device sees it"};
  }
  return outcome;
}

}  // namespace opdock::conformance
