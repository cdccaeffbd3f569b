#include "conformance/model_case.hpp"

#include <filesystem>

#include "conformance/compare.hpp"
#include "host/files/file.hpp"
#include "host/files/json.hpp"
#include "host/model/model_files.hpp"
#include "host/model/model_session.hpp"
#include "host/model/plugin_reader.hpp"

namespace opdock::conformance {
namespace {

using Path = std::filesystem::path;

Path data_set(const Path& folder, int number) { return folder / concat("test_data_set_", number); }

bool is_there(const Path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

// Those of ONNX's own runner, unless the folder has others.
Tolerance tolerance_in(const Path& folder, Tolerance least) {
  Tolerance tolerance{1e-3, 1e-7};
  if (const Path file = folder / "data.json"; is_there(file)) {
    const host::Json json = host::parse_json(host::read_file(file, 1 << 16));
    const host::JsonPath settings(json);
    tolerance = {settings.real_or("rtol", tolerance.relative),
                 settings.real_or("atol", tolerance.absolute)};
  }
  return {std::max(tolerance.relative, least.relative),
          std::max(tolerance.absolute, least.absolute)};
}

host::Value read_stored_tensor(host::Host& host, const Path& file, const host::Port& port) {
  const host::Bytes bytes = host::map_file(file);
  const host::ReaderEntry* reader = host::find_reader(host.registry(), bytes.view);
  if (!port.type) decline("an input or an output is no tensor");
  require(reader != nullptr, file.string(), " holds no tensor");
  host::ModelContents contents = host::read_with(*reader, host, bytes, host::Wanted::weights);
  require(contents.weights.size() == 1, file.string(), " holds ", contents.weights.size(),
          " tensors");
  return std::move(contents.weights.begin()->second);
}

void require_definitions(const host::Registry& registry, const host::Net& net) {
  for (const host::Operator& op : net.operators) {
    if (registry.find(host::OperatorKey::of(op)) == nullptr) decline("no plugin defines ", op.type);
    for (const host::Attribute& attribute : op.attributes) {
      for (const host::Net& inner : attribute.nets) require_definitions(registry, inner);
    }
  }
}

// Whether the target, and a plugin under test if there is one, has a part in the plan.
bool note_exercised(const Rig& rig, const Target& target, const host::Plan& plan, Result& result) {
  bool is_reached = !rig.tests_plugins() && target.device == "cpu" && target.engine.empty();
  for (const host::Step& step : plan.steps()) {
    const host::KernelEntry* kernel = step.kernel();
    if (kernel == nullptr || host::name_of(step.node().device) != target.device) continue;
    if (!target.engine.empty() && kernel->engine != target.engine) continue;
    if (rig.tests_plugins() && !rig.is_under_test(kernel->plugin)) continue;
    result.exercised.insert(step.node().definition->key.name);
    is_reached = true;
  }
  return is_reached;
}

// Throws what is wrong.
void run_data_sets(Rig& rig, const SuiteOptions& options, const Target& target, const Path& folder,
                   Result& result) {
  host::Host& host = rig.host();
  host::PlanOptions plan = options.plan;
  plan.device = target.device;
  plan.engine = target.engine;
  if (plan.fallback == host::FallbackPolicy::warn) plan.fallback = host::FallbackPolicy::allow;
  host::ModelContents contents = host::read_model(host, folder, "");
  require_definitions(host.registry(), contents.net);
  const host::Model model(host, std::move(contents), plan);
  host::ModelSession ready(host, model, plan);
  const Tolerance tolerance = tolerance_in(folder, options.profile.least);
  for (int number = 0; is_there(data_set(folder, number)); ++number) {
    const auto stored = [&](const char* role, const std::vector<host::Port>& ports, size_t i) {
      return read_stored_tensor(host, data_set(folder, number) / concat(role, "_", i, ".pb"),
                                ports[i]);
    };
    for (size_t i = 0; i < model.inputs().size(); ++i)
      ready.workspace.set(model.inputs()[i].name, stored("input", model.inputs(), i));
    if (!note_exercised(rig, target, ready.session.plan(), result))
      decline("it runs on no kernel under test");
    ready.session.run();
    for (size_t o = 0; o < model.outputs().size(); ++o) {
      const std::string& name = model.outputs()[o].name;
      const host::Value expected = stored("output", model.outputs(), o);
      const std::string report = difference(ready.session.output(name), expected, tolerance);
      require(report.empty(), "the output '", name, "' of data set ", number, ": ", report);
    }
  }
}

}  // namespace

std::vector<std::string> find_model_cases(const std::vector<std::string>& paths) {
  std::vector<std::string> folders;
  for (const std::string& path : paths) {
    if (is_there(data_set(path, 0))) folders.push_back(path);
    std::error_code ignored;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(path, ignored)) {
      if (is_there(data_set(entry, 0))) folders.push_back(entry.path());
    }
  }
  std::ranges::sort(folders);
  return folders;
}

Result examine_model(Rig& rig, const SuiteOptions& options, const Target& target,
                     const std::string& folder) {
  Result result{.target = target};
  try {
    run_data_sets(rig, options, target, folder, result);
  } catch (const Error& error) {
    const bool is_declined = error.status() == OPD_UNSUPPORTED;
    result.verdict = is_declined ? Verdict::skipped : Verdict::failed;
    result.findings.push_back({is_declined ? "" : "outputs", error.what()});
    if (is_declined) result.exercised.clear();
  }
  if (const std::string damage = rig.guards().take_damage(); !damage.empty()) {
    result.verdict = Verdict::failed;
    result.findings.push_back({"guards", damage});
  }
  return result;
}

}  // namespace opdock::conformance
