#include "conformance/suite.hpp"

#include <fnmatch.h>

#include <filesystem>
#include <utility>

#include "conformance/budget.hpp"
#include "conformance/checks/whole.hpp"
#include "conformance/examiner.hpp"
#include "conformance/messages.hpp"
#include "conformance/model_case.hpp"
#include "conformance/worker.hpp"
#include "host/core/machine.hpp"
#include "host/core/text.hpp"
#include "host/devices/device.hpp"

namespace opdock::conformance {
namespace {

using Clock = std::chrono::steady_clock;
using host::Json;

bool matches_any(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

std::string installed_cases() { return host::installed_path("share/opdock/cases"); }

std::vector<std::string> default_cases(const SuiteOptions& options) {
  std::vector<std::string> paths{installed_cases()};
  for (const std::string& plugin : options.plugins) {
    const std::filesystem::path own = std::filesystem::path(plugin).replace_extension(".cases");
    std::error_code ignored;
    if (std::filesystem::exists(own, ignored)) paths.push_back(own);
  }
  return paths;
}

// What wrote out of bounds may have damaged the heap, and a GPU's context is dead after a fault.
// Changed surroundings would fail the cases that follow.
bool ends_worker(const Result& result) {
  return std::ranges::any_of(result.findings, [](const Finding& finding) {
    return finding.check == "guards" || finding.check == "device" ||
           finding.check == "surroundings";
  });
}

// A fault is the task's that caused it, even if that passed, as a case that must be refused does.
void check_device_works(Rig& rig, const std::string& name, Result& result) {
  try {
    host::Device* device = rig.host().device(name);
    if (device == nullptr) return;
    int32_t word = 0;
    const host::Buffer buffer = device->allocator().allocate(sizeof word);
    host::copy_now({nullptr, &word}, buffer.location(), sizeof word);
  } catch (const Error& error) {
    result.verdict = Verdict::failed;
    result.findings.push_back({"device", concat("the device has stopped working: ", error.what())});
  }
}

class Suite {
 public:
  Suite(const SuiteOptions& options, host::FunctionRef<void(const Result&)> on_result)
      : options_(options), on_result_(on_result), report_{options} {}

  Report run() {
    read_all_cases();
    if (take_survey()) {
      budget_ = std::make_unique<Budget>(report_.survey.operators.size(), cases_);
      add_plugin_tasks();
      add_reader_tasks();
      for (const Target& target : report_.survey.targets) add_tasks_for(target);
      while (next_ < tasks_.size()) run_worker();
      sum_up();
    }
    return std::move(report_);
  }

 private:
  // A rig is made by the first task that needs one, as the checks of a whole plugin want it
  // unloaded.
  using LazyRig = host::FunctionRef<Rig&()>;
  struct Task {
    Result result;
    std::function<Result(LazyRig, Progress)> run;
  };

  Clock::time_point deadline() const {
    return Clock::now() + std::chrono::duration_cast<Clock::duration>(
                              std::chrono::duration<double>(options_.time_limit));
  }

  void read_all_cases() {
    const Tolerance least = options_.profile.least;
    const std::vector<std::string> paths =
        options_.cases.empty() ? default_cases(options_) : options_.cases;
    for (const std::string& folder : find_model_cases(paths)) {
      const std::string name = std::filesystem::canonical(folder).filename();
      if (options_.filters.empty() || matches_any(options_.filters, name))
        models_.emplace_back(name, folder);
    }
    for (const std::string& path : paths) {
      if (path == installed_cases()) continue;
      std::error_code ignored;
      for (const auto& entry : std::filesystem::recursive_directory_iterator(path, ignored)) {
        if (entry.is_regular_file(ignored) && entry.path().extension() != ".jsonl")
          samples_.push_back(entry.path());
      }
    }
    std::ranges::sort(samples_);
    for (const std::string& file : find_case_files(paths)) {
      for (Case& c : read_cases(memory_, file)) {
        c.tolerance = {std::max(c.tolerance.relative, least.relative),
                       std::max(c.tolerance.absolute, least.absolute)};
        if (options_.filters.empty() || matches_any(options_.filters, c.name) ||
            matches_any(options_.filters, c.op.type))
          cases_.push_back(std::move(c));
      }
    }
  }

  static Finding ending(const Worker::Event& event, const std::string& during, double limit) {
    if (event.kind == Worker::Event::late)
      return {"hang", concat("no answer within ", limit, " s, during ", during)};
    return {"crash", concat("the process ended with ", event.how, " during ", during)};
  }

  bool take_survey() {
    Worker worker([&](Worker::Send send) { send(to_message(Rig(options_).survey())); });
    const Worker::Event event = worker.next(deadline());
    if (event.kind == Worker::Event::message) {
      report_.survey = survey_from(host::JsonPath(event.json));
      return true;
    }
    publish({.name = "load",
             .target = Target(),
             .verdict = Verdict::failed,
             .findings = {ending(event, "loading and unloading", options_.time_limit)}});
    return false;
  }

  void add_whole_check(const std::string& check, const std::string& of, const Target& target,
                       std::function<std::string(LazyRig)> body) {
    const auto run = [check, body = std::move(body)](LazyRig rig, Progress progress) {
      progress(the_check(check));
      std::string report;
      try {
        report = body(rig);
      } catch (const Error& error) {
        report = error.what();
      }
      if (report.empty()) return Result();
      return Result{.target = Target(), .verdict = Verdict::failed, .findings = {{check, report}}};
    };
    tasks_.push_back({Result{.name = concat(of, "/", check), .target = target}, run});
  }

  void add_plugin_tasks() {
    for (const std::string& file : options_.plugins) {
      const std::string name = std::filesystem::path(file).filename();
      if (options_.checks.contains("surroundings"))
        add_whole_check("surroundings", name, {}, [file](LazyRig) { return check_loading(file); });
      if (options_.checks.contains("symbols"))
        add_whole_check("symbols", name, {}, [file](LazyRig) { return check_symbols(file); });
      if (options_.checks.contains("unload"))
        add_whole_check("unload", name, {}, [file](LazyRig) { return check_unload(file); });
    }
    for (const std::string& file : options_.plugins) {
      add_whole_check(
          "definitions", std::filesystem::path(file).filename(), {}, [file](LazyRig rig) {
            return check_definitions(rig().host().registry(), rig().host().load_plugin(file));
          });
    }
  }

  void add_reader_tasks() {
    if (options_.plugins.empty() || !options_.checks.contains("readers")) return;
    for (const std::string& name : report_.survey.readers) {
      const std::string label = name + "/readers";
      if (!options_.filters.empty() && !matches_any(options_.filters, label)) continue;
      const auto run = [this, &name](LazyRig rig, Progress progress) {
        progress(concat("the check 'readers', in the reader '", name, "'"));
        return examine_reader(rig(), name, samples_);
      };
      tasks_.push_back({Result{.name = label, .op = "(readers)", .target = Target()}, run});
    }
  }

  void add_tasks_for(const Target& target) {
    if (!target.why_dormant.empty()) return;
    if (target.device != "cpu" && checked_devices_.insert(target.device).second) {
      for (const DeviceCheck& check : device_checks()) {
        add_whole_check(check.name, target.device, target, [&check, &target](LazyRig rig) {
          return check.run(*rig().host().device(target.device));
        });
      }
    }
    for (const Case& c : cases_) {
      const auto run = [this, &target, &c](LazyRig rig, Progress progress) {
        Result result =
            examine(rig(), options_, target, c, budget_->effort_for(c, target), progress);
        if (!result.exercised.empty()) budget_->count(c, target);
        return result;
      };
      tasks_.push_back(
          {Result{.name = c.name, .op = c.op.type, .place = c.place, .target = target}, run});
    }
    for (const auto& [name, folder] : models_) {
      tasks_.push_back({Result{.name = name, .op = "(models)", .place = folder, .target = target},
                        [this, &target, path = folder](LazyRig rig, Progress progress) {
                          progress(the_check("outputs"));
                          return examine_model(rig(), options_, target, path);
                        }});
    }
  }

  void serve(Worker::Send send) const {
    std::unique_ptr<Rig> rig;
    const auto lazy_rig = [&]() -> Rig& {
      return *(rig ? rig : rig = std::make_unique<Rig>(options_));
    };
    std::string current;
    const auto progress = [&](const std::string& check) {
      if (std::exchange(current, check) != check) send(Json::object({{"check", check}}));
    };
    for (size_t task = next_; task < tasks_.size(); ++task) {
      Result result = tasks_[task].run(lazy_rig, progress);
      const std::string& device = tasks_[task].result.target.device;
      if (rig && !device.empty()) check_device_works(*rig, device, result);
      send(to_message(result));
      if (ends_worker(result)) std::_Exit(0);
    }
  }

  // Until it has done all the tasks that are left, or cannot go on.
  void run_worker() {
    Worker worker([&](Worker::Send send) { serve(send); });
    std::string check = the_check("outputs");
    auto start = Clock::now();
    auto limit = deadline();
    for (bool may_end = false;;) {
      const Worker::Event event = worker.next(limit);
      const host::JsonPath message(event.json);
      if (event.kind == Worker::Event::message && message.has("check")) {
        check = message["check"].text();
        continue;
      }
      const bool is_done = next_ == tasks_.size();
      if (event.kind == Worker::Event::finished && (may_end || is_done)) return;
      Result result = is_done ? Result{.name = "exit"} : tasks_[next_++].result;
      result.seconds =
          std::chrono::duration<double>(Clock::now() - std::exchange(start, Clock::now())).count();
      if (event.kind != Worker::Event::message) {
        result.verdict = Verdict::failed;
        result.exercised = {result.op};
        result.findings = {ending(event, is_done ? "its exit" : check, options_.time_limit)};
        return publish(std::move(result));
      }
      complete(result, message);
      may_end = ends_worker(result);
      publish(std::move(result));
      limit = deadline();
    }
  }

  void publish(Result result) {
    const bool is_installed = options_.cases.empty() && result.place.starts_with(installed_cases());
    if (result.verdict == Verdict::unrelated && is_installed) return;
    if (result.verdict == Verdict::unrelated) return unrelated_.push_back(std::move(result));
    result.was_expected_to_fail = matches_any(options_.expected_failures, result.name);
    if (result.was_expected_to_fail && result.verdict == Verdict::failed)
      result.verdict = Verdict::expected_failure;
    on_result_(report_.results.emplace_back(std::move(result)));
  }

  // A case that no target took is skipped once.
  void publish_unrelated() {
    std::set<std::string> places;
    for (const Result& result : report_.results) places.insert(result.place);
    for (Result& result : unrelated_) {
      result.verdict = Verdict::skipped;
      if (places.insert(result.place).second) publish(std::move(result));
    }
  }

  std::vector<std::string> not_among(const std::set<std::string>& all,
                                     std::set<std::string> Result::*seen) const {
    std::set<std::string> rest = all;
    for (const Result& result : report_.results) {
      for (const std::string& name : result.*seen) rest.erase(name);
    }
    return {rest.begin(), rest.end()};
  }

  void sum_up() {
    publish_unrelated();
    std::set<std::string> passed;
    for (const Result& result : report_.results) {
      if (result.verdict != Verdict::passed) continue;
      passed.insert(result.exercised.begin(), result.exercised.end());
      if (!result.exercised.empty()) passed.insert(result.op);
    }
    const bool covers_all =
        !options_.plugins.empty()
            ? options_.filters.empty()
            : options_.filters.empty() && options_.cases.empty() && options_.plan.device.empty();
    const Survey& survey = report_.survey;
    if (covers_all) report_.untested = not_among(survey.operators, &Result::exercised);
    if (covers_all && options_.checks.contains("rewrites"))
      report_.unfired = not_among(survey.rewrites, &Result::fired);
    if (covers_all && options_.checks.contains("attributes"))
      report_.unvaried = not_among(survey.attributes, &Result::varied);
    for (const std::string& name : options_.required_operators) {
      if (passed.contains(name)) continue;
      publish({.name = name + "/required",
               .target = Target(),
               .verdict = Verdict::failed,
               .findings = {{"required", "the operator is required, and no case of it passed"}}});
    }
  }

  const SuiteOptions& options_;
  host::FunctionRef<void(const Result&)> on_result_;
  host::Allocator memory_{host::usable_memory()};
  std::vector<Case> cases_;
  std::vector<std::pair<std::string, std::string>> models_;  // names and folders
  std::vector<std::string> samples_;                         // for readers
  std::unique_ptr<Budget> budget_;                           // each worker counts in its own copy
  std::vector<Result> unrelated_;
  Report report_;
  std::set<std::string> checked_devices_;
  std::vector<Task> tasks_;
  size_t next_ = 0;
};

}  // namespace

Report run_suite(const SuiteOptions& options, host::FunctionRef<void(const Result&)> on_result) {
  return Suite(options, on_result).run();
}

}  // namespace opdock::conformance
