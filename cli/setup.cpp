#include "cli/setup.hpp"

#include <set>

#include "cli/made_up_inputs.hpp"
#include "cli/output.hpp"
#include "host/core/text.hpp"
#include "host/engines.hpp"
#include "host/files/npz.hpp"
#include "host/model/model_files.hpp"
#include "host/passes/scopes.hpp"

namespace opdock::cli {
namespace {

// On a line of its own, or nothing. It often names the input that a misspelt feed was meant for.
std::string planning_fault(host::Session& session) {
  try {
    session.plan();
    return "";
  } catch (const Error& error) {
    return concat("\n", error.what());
  }
}

// A feed that is not read was probably meant for a blob that then keeps the model's own value.
void refuse_unread_feeds(const LoadedModel& loaded, const std::string& path) {
  const host::Net& net = *loaded.model->net();
  const host::BlobUses uses = host::blob_uses(net, loaded.host->registry());
  const std::set<std::string> fed(loaded.fed.begin(), loaded.fed.end());
  // A Caffe2 net or a training step may be fed a whole saved workspace. Its extras can then stand
  // for nothing.
  const bool is_whole_workspace =
      (path.ends_with(".pb") || std::ranges::any_of(net.operators, &host::Operator::is_gradient)) &&
      std::ranges::includes(fed, uses.read);
  for (const std::string& blob : loaded.fed) {
    const bool is_fetched =
        std::ranges::count(loaded.ready->outputs, blob) > 0 && !uses.written.contains(blob);
    if (is_fetched || uses.read.contains(blob) || loaded.model->reads(blob)) continue;
    const std::string message =
        concat("the net does not read the input '", blob, "'",
               host::suggestion(blob, {uses.read.begin(), uses.read.end()}));
    if (!is_whole_workspace) fail(message, planning_fault(loaded.ready->session));
    print_warning(message);
  }
}

}  // namespace

host::HostOptions host_options(const Arguments& arguments) {
  host::PoolKind pool = host::kDefaultPool;
  if (!arguments.thread_pool.empty()) {
    pool = arguments.thread_pool == "tbb" ? host::PoolKind::tbb : host::PoolKind::plain;
  }
  const auto log = [](opd_log_level level, std::string_view message) {
    level == OPD_LOG_WARNING ? print_warning(message) : print_error(message);
  };
  return {arguments.threads, static_cast<int64_t>(arguments.memory_limit), pool, log,
          arguments.allow_files};
}

std::unique_ptr<host::Host> make_host(const Arguments& arguments) {
  auto host = std::make_unique<host::Host>(host_options(arguments));
  host->load_bundled_plugins();
  host->load_plugins_from_environment();
  for (const std::string& path : arguments.plugins) host->load_plugin(path);
  if (!arguments.device.empty()) host->load_device_plugin(arguments.device);
  if (!arguments.engine.empty()) host::load_engine_plugin(*host, arguments.engine);
  return host;
}

host::PlanOptions plan_options(const Arguments& arguments) {
  host::PlanOptions options{
      .device = arguments.device, .engine = arguments.engine, .seed = arguments.seed};
  if (!arguments.net_type.empty()) {
    options.net_type = arguments.net_type == "dag" ? host::NetType::dag : host::NetType::simple;
  }
  if (arguments.fallback == "allow") options.fallback = host::FallbackPolicy::allow;
  if (arguments.fallback == "fail") options.fallback = host::FallbackPolicy::fail;
  if (arguments.precision == "bfloat16") options.precision = OPD_PRECISION_BFLOAT16;
  if (arguments.precision == "tf32") options.precision = OPD_PRECISION_TF32;
  options.rewrite = !arguments.no_rewrites;
  options.disabled_rewrites = arguments.disabled_rewrites;
  options.reuse_memory = arguments.memory_planner != "off";
  if (arguments.memory_planner == "optimal") options.arena = host::ArenaPolicy::optimal;
  return options;
}

LoadedModel::LoadedModel(const Arguments& arguments, Use use) : host(make_host(arguments)) {
  host::ModelContents contents =
      host::read_model(*host, arguments.net, arguments.init,
                       arguments.skip_checksums ? host::Checksums::skip : host::Checksums::verify);
  if (arguments.device.empty()) {
    host->load_device_plugins(contents.init);
    host->load_device_plugins(contents.net);
  }
  host::load_engine_plugins(*host, contents.init);
  host::load_engine_plugins(*host, contents.net);
  host::PlanOptions options = plan_options(arguments);
  model = std::make_unique<host::Model>(*host, std::move(contents), options);
  for (const std::string& output : arguments.outputs) {
    if (std::ranges::count(options.fetches, output) == 0) options.fetches.push_back(output);
  }
  options.fetch_to_cpu = use != Use::time;
  options.expects_engine = true;
  ready = std::make_unique<host::ModelSession>(*host, *model, options);
  host::Workspace& workspace = ready->workspace;
  if (use == Use::look || use == Use::plan) model->share_placeholders_with(workspace);
  for (const std::string& binding : arguments.inputs) {
    const std::string blob = binding.substr(0, binding.find('='));
    require(std::ranges::count(fed, blob) == 0, "the input '", blob, "' is given twice");
    workspace.set(blob, host::read_tensor_file(host->allocator(), binding.substr(blob.size() + 1)));
    fed.push_back(blob);
  }
  const bool makes_up = use == Use::plan || use == Use::time;
  const std::string note = makes_up ? make_up_inputs(*host, *model, arguments.dims, workspace) : "";
  refuse_unread_feeds(*this, arguments.net);
  if (const std::string fault = note.empty() ? "" : planning_fault(ready->session); !fault.empty())
    fail(fault.substr(1), note);
}

}  // namespace opdock::cli
