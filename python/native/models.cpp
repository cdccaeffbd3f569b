// opdock.Model and opdock.ModelSession.
#include "host/core/text.hpp"
#include "host/model/exporter.hpp"
#include "host/model/model_files.hpp"
#include "host/model/plugin_writer.hpp"
#include "python/native/columns.hpp"
#include "python/native/pickles.hpp"
#include "python/native/runner.hpp"
#include "python/native/turns.hpp"

namespace opdock::python {
namespace {

nb::object numpy_dtype(const host::Port& port) {
  if (!port.type || (port.type->dtype == DType::none && port.type->kind != OPD_STRINGS))
    return nb::none();
  if (port.type->dtype == DType::bfloat16) return from_package("_values", "bfloat16")();
  const std::string name(port.type->kind == OPD_STRINGS ? "object" : name_of(port.type->dtype));
  return nb::module_::import_("numpy").attr("dtype")(name);
}

nb::list describe_ports(const std::vector<host::Port>& ports) {
  const nb::object record = from_package("_records", "Port");
  nb::list described;
  for (const host::Port& port : ports) {
    nb::object shape = nb::none();
    if (port.type && !port.type->has_open_rank) {
      nb::list dims;
      for (const int64_t dim : port.type->shape) dims.append(dim < 0 ? nb::none() : nb::cast(dim));
      shape = nb::tuple(dims);
    }
    nb::list symbols;
    for (const std::string& name : port.dim_names)
      symbols.append(name.empty() ? nb::none() : nb::cast(name));
    described.append(record(port.name, numpy_dtype(port), shape, nb::tuple(symbols)));
  }
  return described;
}

nb::list pickled_ports(const std::vector<host::Port>& ports) {
  nb::list states;
  for (const host::Port& port : ports) {
    const nb::object type = port.type ? nb::object(pickled(*port.type)) : nb::none();
    states.append(nb::make_tuple(port.name, type, port.dim_names));
  }
  return states;
}

std::vector<host::Port> unpickled_ports(nb::handle states, Runtime& runtime) {
  std::vector<host::Port> ports;
  for (const nb::handle state : states) {
    host::Port& port = ports.emplace_back();
    port.name = nb::cast<std::string>(state[0]);
    if (!state[1].is_none()) port.type = unpickled_type(state[1], runtime);
    port.dim_names = nb::cast<Names>(state[2]);
  }
  return ports;
}

// The keywords of Model that become PlanOptions, in their order.
host::PlanOptions model_options(const nb::tuple& keywords) {
  const auto text = [&](size_t i) { return nb::cast<std::optional<std::string>>(keywords[i]); };
  return plan_options(text(0), text(1), text(2), nb::cast<std::string>(keywords[3]), text(4),
                      keywords[5]);
}

class LoadedModel {
 public:
  using Text = const std::optional<std::string>&;

  LoadedModel(nb::handle path, nb::handle init, nb::handle outputs, Text device, Text engine,
              Text net_type, const std::string& fallback, Text precision,
              nb::handle disabled_rewrites)
      : keywords_(
            nb::make_tuple(device, engine, net_type, fallback, precision, disabled_rewrites)) {
    const std::string file = path_of(path);
    const std::string init_file = init.is_none() ? "" : path_of(init);
    load([&] { return host::read_model(runtime_->host(), file, init_file); }, outputs);
  }

  LoadedModel(std::string_view bytes, nb::handle outputs, nb::tuple keywords)
      : keywords_(std::move(keywords)) {
    load(
        [&] {
          return host::read_model(runtime_->host(), {"the model", bytes}, nullptr);
        },
        outputs);
  }

  // From `state`.
  explicit LoadedModel(const nb::dict& saved) : keywords_(nb::cast<nb::tuple>(saved["keywords"])) {
    restore_plugins(saved["plugins"]);
    host::ModelContents contents;
    for (const auto& [key, value] : nb::cast<nb::dict>(saved["weights"])) {
      const auto name = nb::cast<std::string>(key);
      contents.weights[name] = unpickled_value(value, *runtime_, name);
    }
    contents.net = unpickled_net(saved["net"]);
    contents.front.operators = unpickled_net(saved["front"]).operators;
    for (const nb::handle column : saved["columns"]) {
      contents.front.columns.emplace_back(nb::cast<std::string>(column[0]),
                                          nb::cast<bool>(column[1]), nb::cast<bool>(column[2]));
      contents.front.columns.back().has_decimal_comma = nb::cast<bool>(column[3]);
    }
    contents.inputs = unpickled_ports(saved["inputs"], *runtime_);
    contents.outputs = unpickled_ports(saved["outputs"], *runtime_);
    contents.has_signature = nb::cast<bool>(saved["has_signature"]);
    contents.metadata = nb::cast<host::Metadata>(saved["metadata"]);
    contents.init_origin = contents.net_origin = "the pickled model";
    load([&] { return std::move(contents); }, saved["fetches"]);
  }

  // It holds the weights, since the model's files may have changed or gone.
  nb::dict state() const {
    host::Workspace shared;
    runtime_->work([&] { model_->share_with(shared); });
    nb::dict weights;
    for (const std::string& name : shared.names())
      weights[nb::cast(name)] = pickled(shared.get(name), *runtime_, name);
    nb::dict saved;
    saved["plugins"] = pickled_plugins(*runtime_);
    saved["keywords"] = keywords_;
    saved["fetches"] = options_.fetches;
    saved["weights"] = weights;
    saved["net"] = pickled(*model_->net());
    saved["front"] = pickled(host::Net{.operators = model_->front().operators});
    nb::list columns;
    for (const host::ColumnPort& column : model_->front().columns)
      columns.append(nb::make_tuple(column.name, column.takes_lists, column.is_standardized,
                                    column.has_decimal_comma));
    saved["columns"] = columns;
    saved["inputs"] = pickled_ports(model_->inputs());
    saved["outputs"] = pickled_ports(model_->outputs());
    saved["has_signature"] = model_->has_signature();
    saved["metadata"] = model_->metadata();
    return saved;
  }

  const host::Model& model() const { return *model_; }

  nb::dict weights() const {
    host::Workspace shared;
    runtime_->work([&] { model_->share_with(shared); });
    nb::dict copies;
    for (const std::string& name : shared.names()) {
      host::Value copy;
      copy.clone(runtime_->host().allocator(), shared.get(name));
      copies[nb::cast(name)] = to_python(std::move(copy), runtime_);
    }
    return copies;
  }

  void export_to(nb::handle path, nb::handle samples) const {
    const std::string file = path_of(path);
    const std::vector<Feed> feeds = feeds_for(samples);
    for (const Feed& feed : feeds) require_input(feed.name);
    runtime_->work([&] {
      host::Host& host = runtime_->host();
      host::Workspace blobs;
      model_->share_with(blobs);
      for (const Feed& feed : feeds) feed.value.lend_to(blobs.create(feed.name), host);
      host::ExportOptions options{model_->inputs(), options_.fetches, model_->metadata(),
                                  options_.net_type, model_->has_signature()};
      if (options.outputs.empty()) options.outputs = port_names(model_->outputs());
      host::ModelView view = host::extract_model(host, blobs, *model_->net(), options);
      if (feeds.empty() || view.has_signature) host::keep_declared_outputs(view, model_->outputs());
      if (!file.ends_with(".onnx")) host::add_front(view, model_->front(), blobs);
      host::write_model(host, view, file);
    });
  }

  Names column_names() const {
    Names names;
    for (const host::ColumnPort& column : model_->front().columns) names.push_back(column.name);
    return names;
  }

  nb::dict predict(nb::handle inputs) {
    if (finder_ && finder_->is_raw(inputs)) return predict_columns(inputs);
    const std::vector<Feed> feeds = feeds_for(inputs);
    Names fed;
    fed.reserve(feeds.size());
    for (const Feed& feed : feeds) fed.push_back(feed.name);
    std::ranges::sort(fed);
    std::unique_ptr<Predictor> predictor = idle_.take(fed);
    if (!predictor) predictor = make_predictor(std::move(fed));
    nb::dict results = predictor->runner.to_dict(predictor->runner.run(feeds));
    idle_.put_back(std::move(predictor));
    return results;
  }

 private:
  friend class KeepingSession;

  struct Predictor {
    Predictor(Names fed, const LoadedModel& owner)
        : key(std::move(fed)), runner(owner.runtime_, *owner.model_, owner.options_) {}

    Names key;  // a weight that is fed is no longer shared, so each set of inputs has its own
    Runner runner;
  };

  struct ColumnPredictor {
    explicit ColumnPredictor(const LoadedModel& owner)
        : runner(owner.runtime_, *owner.model_, owner.options_, {}, true) {}

    bool key = true;  // all are alike
    Runner runner;
    std::vector<train::TableColumn> columns;
  };

  nb::dict predict_columns(nb::handle data) {
    std::unique_ptr<ColumnPredictor> predictor = idle_for_columns_.take(true);
    if (!predictor) {
      model_->require_front();
      predictor = std::make_unique<ColumnPredictor>(*this);
    }
    finder_->read(data, predictor->columns);
    host::Workspace& workspace = predictor->runner.workspace();
    int64_t bytes = 0;
    for (size_t i = 0; const host::ColumnPort& port : model_->front().columns) {
      const train::TableColumn& column = predictor->columns[i++];
      bytes += std::ssize(column.bytes) + column.rows();
      column.name.empty()
          ? workspace.withdraw(port.values_blob)
          : host::feed_column(port, column.view(), workspace, runtime_->host().allocator());
    }
    nb::dict results = predictor->runner.to_dict(predictor->runner.run({}, bytes));
    idle_for_columns_.put_back(std::move(predictor));
    return results;
  }

  void load(host::FunctionRef<host::ModelContents()> read, nb::handle outputs) {
    host::ModelContents contents;
    runtime_->work([&] { contents = read(); });
    runtime_->load_plugins_for(contents.init, options_);
    runtime_->load_plugins_for(contents.net, options_);
    runtime_->work([&] {
      model_ = std::make_unique<host::Model>(runtime_->host(), std::move(contents), options_);
    });
    if (!outputs.is_none()) options_.fetches = names_in(outputs, "the outputs");
    if (model_->net_with_front() != nullptr) finder_.emplace(*model_, options_.fetches.empty());
  }

  static Names port_names(const std::vector<host::Port>& ports) {
    Names names;
    names.reserve(ports.size());
    for (const host::Port& port : ports) names.push_back(port.name);
    return names;
  }

  std::vector<Feed> feeds_for(nb::handle inputs, const host::SessionState* state = nullptr) const {
    const std::vector<host::Port>& ports = model_->inputs();
    std::vector<Feed> feeds;
    const auto add = [&](std::string name, nb::object value) {
      // Python's lists and numbers have no dtype of their own, and take the declared one.
      const bool is_plain = PyList_Check(value.ptr()) || PyTuple_Check(value.ptr()) ||
                            PyLong_CheckExact(value.ptr()) || PyFloat_CheckExact(value.ptr());
      const auto port = is_plain && model_->has_signature()
                            ? std::ranges::find(ports, name, &host::Port::name)
                            : ports.end();
      if (port != ports.end() && port->type && port->type->dtype != DType::none)
        value = from_package("_values", "as_declared")(value, numpy_dtype(*port), name);
      Argument argument(value, *runtime_, name);
      feeds.push_back({std::move(name), std::move(argument)});
    };
    if (is_mapping(inputs)) {
      feeds.reserve(nb::len(inputs));
      for (const nb::handle key : inputs) add(text_of(key, "the name of an input"), inputs[key]);
    } else if (!inputs.is_none()) {
      Names open = port_names(ports);
      std::erase_if(open, [&](const std::string& name) {
        return state != nullptr && state->has_input(name);
      });
      if (open.size() != 1)
        fail("the model has ", open.size(),
             " inputs, so they must be given by name: ", host::joined(open));
      add(open.front(), nb::borrow(inputs));
    }
    return feeds;
  }

  void require_input(const std::string& name) const {
    if (model_->reads(name)) return;
    fail("the model has no input '", name, "'; its inputs are ",
         host::joined(port_names(model_->inputs())));
  }

  std::unique_ptr<Predictor> make_predictor(Names fed) const {
    for (const std::string& name : fed) require_input(name);
    auto predictor = std::make_unique<Predictor>(std::move(fed), *this);
    for (const std::string& name : predictor->key) predictor->runner.workspace().create(name);
    return predictor;
  }

  std::shared_ptr<Runtime> runtime_ = Runtime::current();
  nb::tuple keywords_;
  host::PlanOptions options_ = model_options(keywords_);
  std::unique_ptr<host::Model> model_;
  std::optional<ColumnFinder> finder_;  // for a model with a front
  IdleRunners<Predictor> idle_;
  IdleRunners<ColumnPredictor> idle_for_columns_;
};

// The model must outlive it. Threads take turns with it.
class KeepingSession {
 public:
  KeepingSession(const LoadedModel& model, std::span<const host::StatePattern> state)
      : model_(model), runner_(model.runtime_, *model.model_, model.options_, state) {}

  nb::dict predict(nb::handle inputs) {
    std::vector<Feed> given = model_.feeds_for(inputs, &runner_.state());
    const auto lock = take_turn(mutex_);
    std::vector<Feed> feeds;
    for (Feed& feed : given) {
      if (runner_.state().has_input(feed.name)) {
        host::Blob lent;
        model_.runtime_->work([&] {
          feed.value.lend_to(lent, model_.runtime_->host());
          runner_.state().set(feed.name, lent.value());
        });
        continue;
      }
      model_.require_input(feed.name);
      runner_.workspace().create(feed.name);
      feeds.push_back(std::move(feed));
    }
    return runner_.to_dict(runner_.run(feeds));
  }

  void reset() {
    const auto lock = take_turn(mutex_);
    runner_.state().reset();
  }

 private:
  const LoadedModel& model_;
  Runner runner_;
  std::recursive_timed_mutex mutex_;
};

KeepingSession* start_session(const LoadedModel& model,
                              const std::map<std::string, std::string>& state) {
  std::vector<host::StatePattern> patterns;
  patterns.reserve(state.size());
  for (const auto& [output, input] : state) patterns.push_back({output, input});
  return new KeepingSession(model, patterns);
}

}  // namespace

void bind_models(nb::module_& module) {
  using Text = LoadedModel::Text;
  nb::class_<KeepingSession>(module, "ModelSession", "A model with its state; see Model.session.")
      .def("predict", &KeepingSession::predict, "inputs"_a = nb::none(),
           "As Model.predict. Giving an input of the state replaces what is kept for it.")
      .def("reset", &KeepingSession::reset, "Forgets the state.");
  nb::class_<LoadedModel>(
      module, "Model",
      "An ONNX file, a bundle, a job's output folder, or a Caffe2 net with its init net.")
      .def(nb::init<nb::handle, nb::handle, nb::handle, Text, Text, Text, const std::string&, Text,
                    nb::handle>(),
           "path"_a, "init"_a = nb::none(), nb::kw_only(), "outputs"_a = nb::none(),
           "device"_a = nb::none(), "engine"_a = nb::none(), "net_type"_a = nb::none(),
           "fallback"_a = "warn", "precision"_a = nb::none(), "disabled_rewrites"_a = nb::none())
      .def_static(
          "from_bytes",
          [](const nb::bytes& data, nb::handle outputs, Text device, Text engine, Text net_type,
             const std::string& fallback, Text precision, nb::handle disabled_rewrites) {
            return new LoadedModel(
                {data.c_str(), data.size()}, outputs,
                nb::make_tuple(device, engine, net_type, fallback, precision, disabled_rewrites));
          },
          "data"_a, nb::kw_only(), "outputs"_a = nb::none(), "device"_a = nb::none(),
          "engine"_a = nb::none(), "net_type"_a = nb::none(), "fallback"_a = "warn",
          "precision"_a = nb::none(), "disabled_rewrites"_a = nb::none(),
          "From the contents of a model's only file.")
      .def("__getstate__", &LoadedModel::state)
      .def("__setstate__",
           [](LoadedModel* self, const nb::dict& state) { new (self) LoadedModel(state); })
      .def("predict", &LoadedModel::predict, "inputs"_a = nb::none(),
           "The outputs by name, from the inputs by name or the only one, or from a table of the "
           "model's columns. Threads may share it.")
      .def("session", &start_session, "state"_a, nb::keep_alive<0, 1>(),
           "A session that keeps the outputs that `state` maps to inputs, and feeds those itself.")
      .def_prop_ro("inputs",
                   [](const LoadedModel& self) { return describe_ports(self.model().inputs()); })
      .def("export", &LoadedModel::export_to, "path"_a, "samples"_a = nb::none(),
           "Writes it as ONNX if the name ends with .onnx, and otherwise as a bundle. Where the "
           "files do not tell the inputs' types, `samples` does, as for predict.")
      .def_prop_ro("weights", &LoadedModel::weights, "Copies of its constants, by name.")
      .def_prop_ro("columns", &LoadedModel::column_names)
      .def_prop_ro("outputs",
                   [](const LoadedModel& self) { return describe_ports(self.model().outputs()); })
      .def_prop_ro("metadata", [](const LoadedModel& self) { return self.model().metadata(); })
      .def_prop_ro(
          "net", [](const LoadedModel& self) { return host::Net(*self.model().net()); },
          nb::rv_policy::move);
}

}  // namespace opdock::python
