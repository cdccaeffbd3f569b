// opdock.Workspace and opdock.Session.
#include "python/native/sessions.hpp"

#include <nanobind/stl/shared_ptr.h>

#include "host/core/text.hpp"
#include "host/model/exporter.hpp"
#include "host/model/plugin_writer.hpp"
#include "host/passes/recognise.hpp"
#include "host/passes/scopes.hpp"
#include "python/native/pickles.hpp"
#include "python/native/runner.hpp"
#include "python/native/turns.hpp"

namespace opdock::python {
namespace {

using OptionalText = std::optional<std::string>;

// Threads take turns with it.
class SharedWorkspace {
 public:
  SharedWorkspace() = default;

  // From `state`.
  explicit SharedWorkspace(const nb::dict& saved) {
    restore_plugins(saved["plugins"]);
    for (const auto& [key, value] : nb::cast<nb::dict>(saved["blobs"])) {
      const auto name = nb::cast<std::string>(key);
      blobs_.set(name, unpickled_value(value, *runtime_, name));
    }
    freeze(saved["frozen"]);
    for (const auto& [net, count] : nb::cast<std::map<std::string, uint64_t>>(saved["runs"]))
      blobs_.run_counter(*nets_.insert(net).first) = count;
  }

  nb::dict state() {
    const auto lock = turn();
    nb::dict values;
    Names frozen;
    for (const std::string& name : blobs_.names()) {
      values[nb::cast(name)] = pickled(blobs_.get(name), *runtime_, name);
      if (blobs_.at(name).is_frozen()) frozen.push_back(name);
    }
    std::map<std::string, uint64_t> runs;
    for (const std::string& net : nets_) runs[net] = blobs_.run_counter(net);
    nb::dict saved;
    saved["plugins"] = pickled_plugins(*runtime_);
    saved["blobs"] = values;
    saved["frozen"] = frozen;
    saved["runs"] = runs;
    return saved;
  }

  // So that a copy goes on with the random numbers where this one stands.
  void count_runs_of(const host::Net& net) { nets_.insert(net.name); }

  const std::shared_ptr<Runtime>& runtime() const { return runtime_; }
  host::Workspace& blobs() { return blobs_; }

  std::unique_lock<std::recursive_timed_mutex> turn() { return take_turn(mutex_); }

  bool contains(const std::string& name) {
    const auto lock = turn();
    return blobs_.find(name) != nullptr;
  }

  Names names() {
    const auto lock = turn();
    return blobs_.names();
  }

  nb::object get(const std::string& name) {
    const auto lock = turn();
    require_blob(name);
    host::Value copy;
    runtime_->work([&] { copy.clone(runtime_->host().allocator(), blobs_.get(name)); });
    return to_python(std::move(copy), runtime_);
  }

  void set(const std::string& name, nb::handle object) {
    Argument argument(object, *runtime_, name);
    const auto lock = turn();
    runtime_->work([&] { blobs_.set(name, std::move(argument).to_value(runtime_->host())); });
  }

  void remove(const std::string& name) {
    const auto lock = turn();
    require_blob(name);
    blobs_.withdraw(name);
  }

  void freeze(nb::handle given) {
    const Names chosen = names_in(given, "the blobs");
    const auto lock = turn();
    for (const std::string& name : chosen) require_blob(name);
    for (const std::string& name : chosen) blobs_.at(name).freeze();
  }

  void run(const host::Net& net, nb::handle inputs, const OptionalText& device, uint64_t seed) {
    const host::PlanOptions options{.store_all = true, .device = device.value_or(""), .seed = seed};
    const auto copy = std::make_shared<const host::Net>(net);
    runtime_->load_plugins_for(*copy, options);
    const std::vector<Feed> feeds = feeds_in(inputs, *runtime_);
    const auto lock = turn();
    count_runs_of(net);
    Runner runner(runtime_, blobs_, copy, options);
    runner.refuse_unread_feeds();
    runner.run(feeds);
  }

  // The net is a copy, as it is read without the GIL.
  void export_bundle(nb::handle path, host::Net net, nb::handle inputs, nb::handle outputs,
                     const std::optional<std::map<std::string, std::string>>& metadata) {
    const std::string file = path_of(path);
    host::ExportOptions options;
    const std::set<std::string> read = host::blob_uses(net, runtime_->host().registry()).read;
    for (const std::string& name : names_in(inputs, "the inputs")) {
      // The blob that was meant would be exported as a weight.
      require(read.contains(name), "the net does not read the input '", name, "'",
              host::suggestion(name, {read.begin(), read.end()}));
      options.inputs.push_back({name});
    }
    if (!outputs.is_none()) options.outputs = names_in(outputs, "the outputs");
    if (metadata) options.metadata.insert(metadata->begin(), metadata->end());
    const auto lock = turn();
    runtime_->work([&] {
      host::Host& host = runtime_->host();
      host::write_model(host, host::extract_model(host, blobs_, net, options), file);
    });
  }

 private:
  void require_blob(const std::string& name) {
    if (!contains(name)) raise(PyExc_KeyError, name);
  }

  std::shared_ptr<Runtime> runtime_ = Runtime::current();
  std::recursive_timed_mutex mutex_;
  host::Workspace blobs_;
  std::set<std::string> nets_;  // the GIL guards it
};

class NetSession {
 public:
  NetSession(const host::Net& net, std::shared_ptr<SharedWorkspace> workspace, nb::handle outputs,
             const OptionalText& device, const OptionalText& engine, const OptionalText& net_type,
             const std::string& fallback, uint64_t seed, const OptionalText& precision,
             nb::handle disabled_rewrites)
      : workspace_(workspace ? std::move(workspace) : std::make_shared<SharedWorkspace>()) {
    host::PlanOptions options =
        plan_options(device, engine, net_type, fallback, precision, disabled_rewrites);
    options.fetches = outputs.is_none() ? net.default_outputs() : names_in(outputs, "the outputs");
    options.seed = seed;
    const auto copy = std::make_shared<const host::Net>(net);
    workspace_->runtime()->load_plugins_for(*copy, options);
    runner_ = std::make_unique<Runner>(workspace_->runtime(), workspace_->blobs(), copy, options);
    runner_->refuse_unread_feeds();
    workspace_->count_runs_of(net);
  }

  const std::shared_ptr<SharedWorkspace>& workspace() const { return workspace_; }

  nb::dict run(nb::handle inputs) {
    const std::vector<Feed> feeds = feeds_in(inputs, *workspace_->runtime());
    const auto lock = workspace_->turn();
    return runner_->to_dict(runner_->run(feeds));
  }

 private:
  std::shared_ptr<SharedWorkspace> workspace_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace

host::Net recognised(const host::Net& net, nb::handle workspace,
                     const host::GradientRequest& request) {
  if (!nb::isinstance<SharedWorkspace>(workspace))
    raise(PyExc_TypeError, concat("types should be a Workspace, not a ", type_name_of(workspace)));
  auto& shared = nb::cast<SharedWorkspace&>(workspace);
  const auto lock = shared.turn();
  host::Net result = net;
  shared.runtime()->work([&] {
    result = host::recognise(result, shared.runtime()->host(), shared.blobs(), request,
                             host::evaluate_operator);
  });
  return result;
}

void bind_sessions(nb::module_& module) {
  nb::class_<SharedWorkspace>(module, "Workspace",
                              "The blobs that outlast a run. Reading and setting one copies it.")
      .def(nb::init<>())
      .def("__getstate__", &SharedWorkspace::state)
      .def("__setstate__",
           [](SharedWorkspace* self, const nb::dict& state) { new (self) SharedWorkspace(state); })
      .def("__getitem__", &SharedWorkspace::get)
      .def("__setitem__", &SharedWorkspace::set)
      .def("__delitem__", &SharedWorkspace::remove)
      .def("__contains__", &SharedWorkspace::contains)
      .def("__len__", [](SharedWorkspace& self) { return self.names().size(); })
      .def("__iter__", [](SharedWorkspace& self) { return nb::iter(nb::cast(self.names())); })
      .def("keys", &SharedWorkspace::names)
      .def("freeze", &SharedWorkspace::freeze, "names"_a,
           "Lets plans fold and pack these blobs, until they are written again.")
      .def("run", &SharedWorkspace::run, "net"_a, "inputs"_a = nb::none(), nb::kw_only(),
           "device"_a = nb::none(), "seed"_a = 0,
           "Runs a net once, and keeps all that it writes, as an init net needs.")
      .def("export", &SharedWorkspace::export_bundle, "path"_a, "net"_a, nb::kw_only(),
           "inputs"_a = nb::tuple(), "outputs"_a = nb::none(), "metadata"_a = nb::none(),
           "Writes the operators and blobs that the outputs need as a bundle, or as ONNX if the "
           "name ends with .onnx.");

  nb::class_<NetSession>(module, "Session", "A net that is planned once, and run often.")
      .def(nb::init<const host::Net&, std::shared_ptr<SharedWorkspace>, nb::handle,
                    const OptionalText&, const OptionalText&, const OptionalText&,
                    const std::string&, uint64_t, const OptionalText&, nb::handle>(),
           "net"_a, "workspace"_a = nb::none(), nb::kw_only(), "outputs"_a = nb::none(),
           "device"_a = nb::none(), "engine"_a = nb::none(), "net_type"_a = nb::none(),
           "fallback"_a = "warn", "seed"_a = 0, "precision"_a = nb::none(),
           "disabled_rewrites"_a = nb::none())
      .def_prop_ro("workspace", &NetSession::workspace)
      .def("run", &NetSession::run, "inputs"_a = nb::none(),
           "The outputs by name. What it writes to the workspace's blobs stays there.");
}

}  // namespace opdock::python
