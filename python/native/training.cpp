// Jobs, and the models that they export.
#include <condition_variable>
#include <future>

#include "host/core/text.hpp"
#include "host/files/file.hpp"
#include "host/model/model_files.hpp"
#include "python/native/cells.hpp"
#include "python/native/runner.hpp"
#include "python/native/values.hpp"
#include "train/formats/array_file.hpp"
#include "train/parallel/launch.hpp"
#include "train/predictions.hpp"

namespace opdock::python {
namespace {

void append_columns(train::TableFile& table, const Names& names, const nb::list& cells) {
  std::vector<train::TableColumn> batch(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    batch[i].name = names[i];
    batch[i].decimal_mark = table.decimal_mark();
    read_cells(cells[i], batch[i]);
  }
  check_signals();
  const WithoutGil released;
  table.append(batch);
}

void append_stream(train::TableFile& table, nb::handle source) {
  read_arrow_table(
      source, table.decimal_mark(), [](const std::string&) { return true; },
      [&](std::span<const train::TableColumn> batch) {
        table.append(batch);
        const nb::gil_scoped_acquire held;
        check_signals();
      });
}

// Examples in arrays, by name, or in a table.
class Given {
 public:
  explicit Given(bool has_decimal_comma) : mark_(has_decimal_comma ? ',' : '.') {}

  train::GivenData data;

  train::TableFile& table() {
    if (!table_) data.table = table_ = std::make_shared<train::TableFile>(mark_);
    return *table_;
  }

  void borrow(const std::string& name, nb::handle object) {
    const Array& array = held_.emplace_back(Array::from(object, concat("'", name, "'")));
    data.arrays[name] =
        host::located([&] { return concat("'", name, "'"); },
                      [&] {
                        return std::make_shared<train::ArrayFile>(
                            array.type().dtype, array.type().shape, array.memory().data());
                      });
  }

  // Copies a batch to a temporary file.
  void append(const std::string& name, nb::handle object) {
    const Array array = Array::from(object, concat("'", name, "'"));
    std::shared_ptr<train::ArrayFile>& file = growing_[name];
    if (!file) data.arrays[name] = file = std::make_shared<train::ArrayFile>();
    host::located(
        [&] { return concat("'", name, "'"); },
        [&] { file->append(array.type().dtype, array.type().shape, array.memory().data()); });
  }

 private:
  char mark_;
  std::vector<Array> held_;
  std::map<std::string, std::shared_ptr<train::ArrayFile>> growing_;
  std::shared_ptr<train::TableFile> table_;
};

// The job runs on a thread of its own, so that the caller's can take signals and call Python.
class BackgroundJob {
 public:
  using Result = std::optional<train::TrainResult>;

  const std::atomic<bool>* stop_flag() const { return &stop_; }

  // From the job. It returns when Python has seen the report.
  void hand_over(const train::Report& report) {
    std::unique_lock lock(mutex_);
    report_ = host::json_text(report.json(), -1);
    changed_.notify_all();
    changed_.wait(lock, [&] { return !report_ || stop_; });
  }

  // An exception from Python stops the job, and goes on once that has saved its checkpoint.
  Result run(host::FunctionRef<Result()> job, Runtime& runtime, nb::handle on_report) {
    std::packaged_task<Result()> task(job);
    std::future<Result> result = task.get_future();
    std::thread thread([&] {
      task();
      announce([&] { is_done_ = true; });
    });
    const auto join = [&] {
      const WithoutGil released;
      thread.join();
    };
    try {
      while (attend(on_report)) runtime.warn();
    } catch (...) {
      announce([&] { stop_ = true; });
      join();
      throw;
    }
    join();
    runtime.warn();
    return result.get();
  }

 private:
  void announce(host::FunctionRef<void()> change) {
    const std::lock_guard lock(mutex_);
    change();
    changed_.notify_all();
  }

  // False once the job has ended.
  bool attend(nb::handle on_report) {
    std::optional<std::string> report;
    {
      const WithoutGil released;
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, std::chrono::milliseconds(20), [&] { return report_ || is_done_; });
      report = report_;
    }
    check_signals();
    if (report) {
      on_report(*report);
      announce([&] { report_.reset(); });
    }
    return !is_done_;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<std::string> report_;
  std::atomic<bool> is_done_ = false;
  std::atomic<bool> stop_ = false;
};

// The result as JSON, which only the first of several MPI ranks has. Without a text, the job is
// read from its path.
std::optional<std::string> train_job(nb::handle job_path, const std::optional<std::string>& text,
                                     const Given& train, const Given& validation, const Given& test,
                                     nb::handle start_from, nb::handle output_dir, bool resume,
                                     bool discard, const Names& devices, int hogwild,
                                     int64_t report_steps, nb::handle on_report,
                                     const std::optional<std::string>& precision) {
  const std::shared_ptr<Runtime> runtime = Runtime::current();
  const std::string path = path_of(job_path);
  const train::Parallelism parallelism{devices, hogwild};
  require(hogwild >= 0 && hogwild <= train::kMostLocalTrainers, "hogwild is not from 0 to ",
          train::kMostLocalTrainers);
  require(report_steps >= 0, "report_steps is negative");
  const int threads = runtime->settings().threads;
  const train::HostMaker make_host =
      runtime->host_maker(threads > 0 ? threads : train::threads_for_each_trainer(parallelism));

  BackgroundJob background;
  train::TrainOptions options{.output_folder = path_of(output_dir),
                              .resumes = resume,
                              .discards = discard,
                              .report_interval = {report_steps},
                              .stop = background.stop_flag()};
  options.plan = plan_options({}, {}, {}, "warn", precision);
  if (!on_report.is_none())
    options.on_report = [&](const train::Report& report) { background.hand_over(report); };
  const train::DataSupply supply{train.data, test.data, background.stop_flag(), validation.data,
                                 start_from.is_none() ? "" : path_of(start_from)};
  const auto result = background.run(
      [&] {
        const std::unique_ptr<host::Host> host = make_host();
        for (const std::string& device : devices) host->load_device_plugin(device);
        const train::Job job = text ? train::parse_job(*text, path, host->registry(), supply)
                                    : train::read_job(path, host->registry(), supply);
        return train::launch_job(*host, make_host, job, options, parallelism);
      },
      *runtime, on_report);
  if (!result) return std::nullopt;
  return host::json_text(result->json(options.output_folder), -1);
}

// The outputs with a row for each example of the current batch.
std::map<std::string, host::Value> batch_results(train::Predictions& batch,
                                                 host::Allocator& allocator) {
  std::map<std::string, host::Value> results;
  if (batch.schema().task != train::Task::next_token) {
    for (const host::Port& port : batch.model().outputs())
      results[port.name].clone(allocator, batch.rows(port.name));
    if (!batch.has_positive_class() || results.contains("probability")) return results;
    host::Value& positive = results["probability"] =
        host::Value(allocator, DType::float32, {batch.size()});
    for (int64_t row = 0; row < batch.size(); ++row)
      positive.data<float>()[row] = batch.positive_probability(row);
    return results;
  }
  host::Value& tokens = results["tokens"] = host::Value(allocator, DType::int64, {batch.size()});
  host::Value& sums = results["log_probability"] =
      host::Value(allocator, DType::float32, {batch.size()});
  for (int64_t row = 0; row < batch.size(); ++row)
    std::tie(tokens.data<int64_t>()[row], sums.data<float>()[row]) = batch.likelihood(row);
  return results;
}

// The job's "data" that an export was trained with, as JSON.
std::string data_section(nb::handle model) {
  const std::string path = train::features_path(host::find_model_file(path_of(model)));
  const std::string text = train::read_features_file(path);
  return host::located([&]() -> const std::string& { return path; },
                       [&] {
                         const host::Json saved = host::parse_json(text);
                         const host::JsonPath section = host::JsonPath(saved)["data"];
                         train::Format::from_section(section);
                         return host::json_text(*section, -1);
                       });
}

// A job file as plain JSON.
std::string job_text(nb::handle job) {
  const std::string path = path_of(job);
  const std::string text = host::read_file(path, train::kLargestJobFile);
  return host::located([&]() -> const std::string& { return path; },
                       [&] { return host::json_text(host::parse_json(text), -1); });
}

// A dict for each batch, and the names of the classes.
std::pair<nb::list, Names> predict_data(nb::handle model, const nb::list& files, const Given& given,
                                        int64_t batch_size,
                                        const std::optional<std::string>& device) {
  const std::shared_ptr<Runtime> runtime = Runtime::current();
  train::PredictOptions options{.model = path_of(model),
                                .batch_size = batch_size,
                                .plan = host::PlanOptions{.device = device.value_or("")},
                                .arrays = given.data.arrays,
                                .table = given.data.table};
  for (const nb::handle file : files) options.data.push_back(path_of(file));
  runtime->load_plugins_for({}, options.plan);
  std::unique_ptr<train::Predictions> predictions;
  runtime->work(
      [&] { predictions = std::make_unique<train::Predictions>(runtime->host(), options); });
  nb::list batches;
  while (true) {
    std::map<std::string, host::Value> results;
    runtime->work([&] {
      if (predictions->next()) results = batch_results(*predictions, runtime->host().allocator());
    });
    check_signals();
    if (results.empty()) return {batches, predictions->schema().class_names};
    const nb::dict batch;
    for (auto& [name, value] : results)
      batch[nb::cast(name)] = to_python(std::move(value), runtime);
    batches.append(batch);
  }
}

}  // namespace

void bind_training(nb::module_& module) {
  nb::class_<train::TableFile>(module, "Table")
      .def("append_columns", &append_columns, "names"_a, "cells"_a)
      .def("append_stream", &append_stream, "source"_a);
  nb::class_<Given>(module, "Given")
      .def(nb::init<bool>(), "has_decimal_comma"_a = false)
      .def("table", &Given::table, nb::rv_policy::reference_internal)
      .def_prop_rw(
          "column_names", [](const Given& self) { return self.data.column_names; },
          [](Given& self, const std::map<std::string, Names>& names) {
            self.data.column_names = names;
          })
      .def("borrow", &Given::borrow, "name"_a, "array"_a.none())
      .def("append", &Given::append, "name"_a, "array"_a.none());
  module.def("train", &train_job, "path"_a, "text"_a.none(), "train"_a, "validation"_a, "test"_a,
             "start_from"_a.none(), "output_dir"_a, "resume"_a, "discard"_a, "devices"_a,
             "hogwild"_a, "report_steps"_a, "on_report"_a.none(), "precision"_a.none());
  module.def("data_section", &data_section, "model"_a);
  module.def("job_text", &job_text, "job"_a);
  module.def("predict", &predict_data, "model"_a, "files"_a, "given"_a, "batch_size"_a,
             "device"_a.none());
}

}  // namespace opdock::python
