// What opdock.Tuner is made of.
#include "python/native/binding.hpp"
#include "python/native/runner.hpp"
#include "python/native/turns.hpp"
#include "train/pretrained/tuner.hpp"

namespace opdock::python {
namespace {

// Threads take turns with it.
class SharedTuner {
 public:
  using Text = const std::optional<std::string>&;

  SharedTuner(nb::handle path, const std::string& settings, Text device,
              const std::string& fallback, Text precision) {
    const std::string file = path_of(path);
    const host::PlanOptions options = plan_options(device, {}, {}, fallback, precision);
    runtime_->load_plugins_for({}, options);
    runtime_->work([&] { tuner_.emplace(runtime_->host(), file, settings, options); });
  }

  const train::Tuner& tuner() const { return *tuner_; }

  template <float (train::Tuner::*Pass)(train::Tuner::Batch)>
  float loss(const nb::dict& batch) {
    float mean = 0;
    with_batch(batch, [&](train::Tuner::Batch inputs) { mean = (*tuner_.*Pass)(inputs); });
    return mean;
  }

  template <train::Tuner::Results (train::Tuner::*Pass)(train::Tuner::Batch)>
  nb::dict results(const nb::dict& batch) {
    train::Tuner::Results values;
    with_batch(batch, [&](train::Tuner::Batch inputs) { values = (*tuner_.*Pass)(inputs); });
    nb::dict arrays;
    for (auto& [name, value] : values)
      arrays[nb::cast(name)] = to_python(std::move(value), runtime_);
    return arrays;
  }

  template <void (train::Tuner::*Use)(const std::string&)>
  void with_file(nb::handle path) {
    const std::string file = path_of(path);
    const auto lock = take_turn(mutex_);
    runtime_->work([&] { (*tuner_.*Use)(file); });
  }

 private:
  void with_batch(const nb::dict& batch, host::FunctionRef<void(train::Tuner::Batch)> body) {
    std::deque<Array> arrays;
    std::deque<host::Blob> views;
    std::vector<train::Tuner::Input> inputs;
    for (const auto& [key, value] : batch) {
      const std::string name = text_of(key, "the name of an input");
      const Array& array = arrays.emplace_back(Array::from(value, name));
      views.emplace_back().lend(array.type(), array.memory().data());
      inputs.push_back({name, views.back().value().tensor()});
    }
    const auto lock = take_turn(mutex_);
    runtime_->work([&] { body(inputs); });
  }

  std::shared_ptr<Runtime> runtime_ = Runtime::current();
  std::optional<train::Tuner> tuner_;
  std::recursive_timed_mutex mutex_;
};

}  // namespace

void bind_tuners(nb::module_& module) {
  using train::Tuner;
  using Text = SharedTuner::Text;
  nb::class_<SharedTuner>(module, "Tuner")
      .def(nb::init<nb::handle, const std::string&, Text, const std::string&, Text>(), "path"_a,
           "settings"_a, "device"_a.none(), "fallback"_a, "precision"_a.none())
      .def_prop_ro("steps", [](const SharedTuner& self) { return self.tuner().steps(); })
      .def_prop_ro("weights",
                   [](const SharedTuner& self) {
                     nb::dict shapes;
                     for (const train::Parameter& weight : self.tuner().trained())
                       shapes[nb::cast(weight.name)] = nb::tuple(
                           nb::cast(std::vector(weight.shape.begin(), weight.shape.end())));
                     return shapes;
                   })
      .def("step", &SharedTuner::loss<&Tuner::step>, "batch"_a)
      .def("evaluate", &SharedTuner::loss<&Tuner::evaluate>, "batch"_a)
      .def("predict", &SharedTuner::results<&Tuner::predict>, "batch"_a)
      .def("gradients", &SharedTuner::results<&Tuner::gradients>, "batch"_a)
      .def("save", &SharedTuner::with_file<&Tuner::save>, "path"_a)
      .def("save_checkpoint", &SharedTuner::with_file<&Tuner::save_checkpoint>, "path"_a)
      .def("load_checkpoint", &SharedTuner::with_file<&Tuner::load_checkpoint>, "path"_a);
}

}  // namespace opdock::python
