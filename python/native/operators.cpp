// opdock.Operator: a registered operator as a function.
#include <algorithm>
#include <exception>
#include <memory>
#include <span>

#include "host/core/text.hpp"
#include "host/registry/reference.hpp"
#include "python/native/attributes.hpp"
#include "python/native/call_types.hpp"
#include "python/native/places.hpp"
#include "python/native/single_operator.hpp"

namespace opdock::python {
namespace {

constexpr size_t kMostOutputs = 1 << 16;

struct PreparedCall {
  PreparedCall(const std::shared_ptr<Runtime>& owner, CallForm form, CallNet call,
               host::PlanOptions options)
      : runtime(owner),
        key(std::move(form)),
        feeds(std::move(call.feeds)),
        results(std::move(call.results)),
        is_read(std::move(call.is_read)),
        run_counter(workspace.run_counter(call.net.name)),
        runner(owner, workspace, std::make_shared<host::Net>(std::move(call.net)),
               std::move(options)) {
    for (const std::string& name : feeds) workspace.create(name);
  }

  std::shared_ptr<Runtime> runtime;
  CallForm key;
  Names feeds;
  Names results;
  std::vector<bool> is_read;
  host::Workspace workspace;
  uint64_t& run_counter;  // keys the random streams, so a new seed needs no new plan
  Runner runner;
};

// What the keywords of a call say.
struct Request {
  CallForm form;
  std::optional<uint64_t> seed;
  std::vector<Place> places;
};

template <class T>
T integer_of(nb::handle value, const std::string& keyword) {
  T number = 0;
  if (!nb::try_cast(value, number))
    raise(PyExc_TypeError, concat(keyword, " must be an int that is not negative"));
  return number;
}

Request read_keywords(const host::OperatorEntry& definition, size_t input_count,
                      const nb::kwargs& keywords) {
  Request request{{.input_count = input_count}};
  CallForm& form = request.form;
  std::optional<size_t> output_count;
  for (const auto& [key, value] : keywords) {
    auto keyword = nb::cast<std::string>(key);
    const nb::handle given = value;
    const auto is = [&](std::string_view option, auto read) {
      if (keyword == option && !given.is_none()) read();
      return keyword == option;
    };
    if (!is("out", [&] { request.places = places_in(given, *Runtime::current()); }) &&
        !is("outputs", [&] { output_count = integer_of<size_t>(given, keyword); }) &&
        !is("seed", [&] { request.seed = integer_of<uint64_t>(given, keyword); }) &&
        !is("device", [&] { form.device = text_of(given, keyword); }) &&
        !is("engine", [&] { form.engine = text_of(given, keyword); })) {
      add_attribute(form.attributes, definition, std::move(keyword), value);
    }
  }
  const host::Slots& outputs = definition.outputs;
  form.output_count = output_count.value_or(
      std::max({outputs.least(), request.places.size(), size_t{outputs.admits(1) ? 1U : 0U}}));
  if (!definition.inputs.admits(input_count)) {
    raise(PyExc_TypeError, concat(definition.key.name, " is given ", input_count,
                                  " inputs, but takes ", definition.inputs.describe()));
  }
  if (!outputs.admits(form.output_count) || form.output_count < request.places.size() ||
      form.output_count > kMostOutputs) {
    raise(PyExc_TypeError, concat(definition.key.name, " is asked for ",
                                  std::max(form.output_count, request.places.size()),
                                  " outputs, but has ", outputs.describe()));
  }
  return request;
}

// Reads keywords, but not again in a loop that passes the very same numbers and texts each time.
class KeywordReader {
 public:
  std::shared_ptr<Request> read(const host::OperatorEntry& definition, size_t input_count,
                                const nb::kwargs& keywords) {
    if (definition_ == &definition && request_->form.input_count == input_count &&
        repeats(keywords))
      return request_;
    auto request = std::make_shared<Request>(read_keywords(definition, input_count, keywords));
    forget();
    if (!request->places.empty()) return request;
    for (const auto& [key, value] : keywords) {
      // A list may change, so a copy of it is kept.
      nb::object kept = is_sequence(value) ? nb::tuple(value) : nb::borrow(value);
      if (!is_constant(key.ptr()) ||
          !(is_sequence(kept) ? std::ranges::all_of(items_of(kept), is_constant)
                              : is_constant(kept.ptr())))
        return request;
      keywords_.emplace_back(nb::borrow(key), std::move(kept));
    }
    definition_ = &definition;
    return request_ = std::move(request);
  }

  void forget() {
    definition_ = nullptr;
    keywords_.clear();
  }

 private:
  static bool is_constant(PyObject* object) {
    return PyLong_CheckExact(object) || PyBool_Check(object) || PyFloat_CheckExact(object) ||
           PyUnicode_CheckExact(object);
  }
  static bool is_sequence(nb::handle object) {
    return PyList_CheckExact(object.ptr()) || PyTuple_CheckExact(object.ptr());
  }
  static std::span<PyObject*> items_of(nb::handle sequence) {
    return {PySequence_Fast_ITEMS(sequence.ptr()), static_cast<size_t>(Py_SIZE(sequence.ptr()))};
  }

  bool repeats(const nb::kwargs& keywords) const {
    if (keywords.size() != keywords_.size()) return false;
    Py_ssize_t position = 0;
    return std::ranges::all_of(keywords_, [&](const auto& kept) {
      PyObject* key = nullptr;
      PyObject* value = nullptr;
      PyDict_Next(keywords.ptr(), &position, &key, &value);
      return kept.first.is(key) && (kept.second.is(value) ||
                                    (is_sequence(value) && is_sequence(kept.second) &&
                                     std::ranges::equal(items_of(value), items_of(kept.second))));
    });
  }

  const host::OperatorEntry* definition_ = nullptr;  // null while nothing is kept
  std::vector<std::pair<nb::object, nb::object>> keywords_;
  std::shared_ptr<Request> request_;
};

class OperatorFunction {
 public:
  explicit OperatorFunction(const std::string& name)
      : name_(full_operator_name(Runtime::current()->host().registry(), name)) {
    follow_runtime();
  }

  const std::string& name() const { return name_; }
  std::string help() {
    follow_runtime();
    return host::reference_text(*definition_, runtime_->host().registry());
  }
  bool is_random() const { return definition_->is(OPD_OPERATOR_RANDOM); }

  nb::object call(const nb::args& inputs, const nb::kwargs& keywords) {
    follow_runtime();
    const std::shared_ptr<Runtime> runtime = runtime_;
    const host::OperatorEntry& definition = *definition_;
    const std::shared_ptr<Request> asked = reader_.read(definition, inputs.size(), keywords);
    Request& request = *asked;
    std::vector<Feed> feeds;
    feeds.reserve(inputs.size());
    for (const nb::handle input : inputs) {
      const std::string& slot = definition.inputs.at(feeds.size(), inputs.size()).name;
      feeds.push_back({{}, Argument(input, *runtime, slot)});
    }
    request.form.overwrites = find_overwrites(definition, request.places, feeds);
    request.form.gpu = gpu_of(feeds);
    std::unique_ptr<PreparedCall> prepared = prepare(runtime, definition, request);
    for (size_t i = 0; i < feeds.size(); ++i) feeds[i].name = prepared->feeds[i];
    std::vector<host::Value> values =
        request.places.empty() ? prepared->runner.run(feeds)
                               : run_into_places(prepared->runner, feeds, request.places);
    put_back(std::move(prepared));

    const auto result = [&](size_t i) {
      const bool is_placed = i < request.places.size() && request.places[i].array;
      return is_placed ? request.places[i].object : to_python(std::move(values[i]), runtime);
    };
    if (values.size() == 1) return result(0);
    nb::list results;
    for (size_t i = 0; i < values.size(); ++i) results.append(result(i));
    if (values.empty()) return nb::none();
    return nb::tuple(results);
  }

  // The least and the most inputs, the same for outputs, and the number of each attribute's type.
  // None stands for any number.
  nb::tuple signature() {
    follow_runtime();
    const auto counts = [](const host::Slots& slots) {
      const bool is_open = slots.admits(slots.all().size() + 1);
      return nb::make_tuple(slots.least(), is_open ? nb::none() : nb::cast(slots.all().size()));
    };
    nb::dict attributes;
    for (const host::AttributeSpec& spec : definition_->attributes)
      attributes[nb::cast(spec.name)] = static_cast<int>(spec.type);
    return nb::make_tuple(counts(definition_->inputs), counts(definition_->outputs), attributes);
  }

  nb::list infer(const nb::list& inputs, const nb::kwargs& keywords) {
    follow_runtime();
    const std::shared_ptr<Runtime> runtime = runtime_;
    const host::OperatorEntry& definition = *definition_;
    Request request = read_keywords(definition, inputs.size(), keywords);
    request.form.engine.clear();
    return infer_call(*runtime, net_for_call(definition, request.form, runtime->host().registry()),
                      inputs);
  }

  // For the inputs and then the outputs, whether the gradient reads more than their shapes; and for
  // each input, whether it gets a gradient. The keywords are those of the forward call.
  std::pair<std::vector<bool>, std::vector<bool>> plan_gradient(const std::vector<bool>& wanted,
                                                                const std::vector<bool>& given,
                                                                const nb::kwargs& keywords) {
    std::unique_ptr<PreparedCall> prepared = prepare_gradient(wanted, given, keywords);
    std::vector<bool> is_read = prepared->is_read;
    is_read.resize(wanted.size() + given.size());
    std::vector<bool> is_made;
    is_made.reserve(wanted.size());
    for (const std::string& blob : prepared->results) is_made.push_back(!blob.empty());
    put_back(std::move(prepared));
    return {is_read, is_made};
  }

  // For each input its gradient, or None. `saved` has the inputs, the outputs, and their gradients.
  nb::list backward(const std::vector<bool>& wanted, const std::vector<bool>& given,
                    const nb::list& saved, const nb::kwargs& keywords) {
    std::unique_ptr<PreparedCall> prepared = prepare_gradient(wanted, given, keywords);
    const std::shared_ptr<Runtime> runtime = prepared->runtime;
    require(saved.size() == prepared->feeds.size(), "the values do not fit the call of ", name_);
    std::vector<Feed> feeds;
    for (size_t i = 0; i < prepared->feeds.size(); ++i) {
      const std::string& name = prepared->feeds[i];
      if (!name.empty()) feeds.push_back({name, Argument(saved[i], *runtime, name)});
    }
    if (host::Device* gpu = gpu_of(feeds)) {
      put_back(std::move(prepared));
      prepared = prepare_gradient(wanted, given, keywords, gpu);
    }
    std::vector<host::Value> values = prepared->runner.run(feeds);
    nb::list results;
    auto value = values.begin();
    for (const std::string& blob : prepared->results)
      results.append(blob.empty() ? nb::none() : to_python(std::move(*value++), runtime));
    put_back(std::move(prepared));
    return results;
  }

 private:
  void follow_runtime() {
    const std::shared_ptr<Runtime> current = Runtime::current();
    if (runtime_ == current && plugin_count_ == current->host().plugins().size()) return;
    // A new plugin may have brought a better kernel.
    idle_.clear();
    reader_.forget();
    definition_ = &current->host().registry().at(name_);
    runtime_ = current;
    plugin_count_ = current->host().plugins().size();
  }

  std::unique_ptr<PreparedCall> prepare(const std::shared_ptr<Runtime>& runtime,
                                        const host::OperatorEntry& definition,
                                        const Request& request) {
    std::unique_ptr<PreparedCall> prepared =
        runtime == runtime_ ? idle_.take(request.form) : nullptr;
    if (!prepared) {
      CallNet call = net_for_call(definition, request.form, runtime->host().registry());
      host::PlanOptions options{.fetches = call.results, .device = request.form.device};
      if (options.device.empty() && request.form.gpu != nullptr)
        options.device = request.form.gpu->name();
      options.replay = false;  // the next call's tensors lie elsewhere
      std::erase(options.fetches, "");
      runtime->load_plugins_for(call.net, options);
      runtime->host().registry().require_engine(request.form.engine);
      prepared = std::make_unique<PreparedCall>(runtime, request.form, std::move(call),
                                                std::move(options));
    }
    prepared->run_counter = request.seed ? *request.seed : runtime->fresh_seed();
    return prepared;
  }

  std::unique_ptr<PreparedCall> prepare_gradient(const std::vector<bool>& wanted,
                                                 const std::vector<bool>& given,
                                                 const nb::kwargs& keywords,
                                                 host::Device* gpu = nullptr) {
    follow_runtime();
    const std::shared_ptr<Runtime> runtime = runtime_;
    const host::OperatorEntry& definition = *definition_;
    Request request = read_keywords(definition, wanted.size(), keywords);
    require(!given.empty() && given.size() == request.form.output_count,
            "the gradients do not fit the call of ", name_);
    request.form.wants_gradient = wanted;
    request.form.has_gradient = given;
    request.form.gpu = gpu;
    return prepare(runtime, definition, request);
  }

  void put_back(std::unique_ptr<PreparedCall> prepared) {
    if (prepared->runtime == runtime_) idle_.put_back(std::move(prepared));
  }

  std::string name_;
  std::shared_ptr<Runtime> runtime_;
  const host::OperatorEntry* definition_ = nullptr;
  size_t plugin_count_ = 0;
  IdleRunners<PreparedCall> idle_;
  KeywordReader reader_;
};

// The type's own slot for calls. A method named __call__ would take as long as a small operator.
PyObject* call_operator(PyObject* self, PyObject* inputs, PyObject* keywords) {
  try {
    try {
      return nb::cast<OperatorFunction&>(nb::handle(self))
          .call(nb::borrow<nb::args>(inputs),
                keywords != nullptr ? nb::borrow<nb::kwargs>(keywords) : nb::kwargs())
          .release()
          .ptr();
    } catch (const std::exception&) {
      // Only a function of nanobind's can have an exception translated.
      nb::cpp_function([thrown = std::current_exception()] { std::rethrow_exception(thrown); })();
    }
  } catch (nb::python_error& error) {
    error.restore();
  }
  return nullptr;
}

}  // namespace

void bind_operators(nb::module_& module) {
  static const PyType_Slot kSlots[] = {{Py_tp_call, reinterpret_cast<void*>(call_operator)}, {}};
  nb::class_<OperatorFunction>(module, "Operator", nb::dynamic_attr(), nb::type_slots(kSlots))
      .def(nb::init<std::string>(), "name"_a)
      .def("__repr__",
           [](const OperatorFunction& op) { return concat("<opdock.Operator ", op.name(), ">"); })
      .def_prop_ro("name", &OperatorFunction::name)
      .def_prop_ro("_is_random", &OperatorFunction::is_random)
      .def("_help", &OperatorFunction::help)
      .def("_signature", &OperatorFunction::signature)
      .def("_infer", &OperatorFunction::infer)
      .def("_plan_gradient", &OperatorFunction::plan_gradient)
      .def("_backward", &OperatorFunction::backward);
  module.def("operator_names",
             [] { return Runtime::current()->host().registry().operator_names(); });
}

}  // namespace opdock::python
