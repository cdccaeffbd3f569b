// What a kernel keeps from run to run, or shares between threads.
#include <latch>
#include <thread>

#include "conformance/checks/checks.hpp"
#include "conformance/vary.hpp"

namespace opdock::conformance {
namespace {

using Clock = std::chrono::steady_clock;

}  // namespace

std::string check_repeat(const Exam& exam) {
  const Subject& subject = exam.subject;
  Trial trial(exam.lab, subject);
  trial.try_run(scrambled(exam.lab.memory, subject.feeds));
  const auto deadline = Clock::now() + exam.effort.race_time;
  for (int run = 2; run <= 4 || Clock::now() < deadline; ++run) {
    const std::string report = inequality(subject, trial.run(subject.feeds), exam.baseline);
    if (!report.empty())
      return concat("run ", run, " of one kernel differs from a new kernel's first; ", report);
  }
  return "";
}

static std::string check_sizes_in_turn(const Exam& exam, const host::PlanOptions& options) {
  Trial trial(exam.lab, exam.subject, options);
  const auto check = [&](const Subject& subject, const Results& expected) {
    const std::string report = disagreement(exam.lab, subject, trial.run(subject.feeds), expected);
    return report.empty() ? ""
                          : concat("one kernel was given other shapes in turn, and ",
                                   subject.describe(), ", ", report);
  };
  std::string report = check(exam.subject, exam.baseline);
  for (const Subject& other : exam.other_sizes) {
    if (report.empty() && other.net == exam.subject.net && other.fetches == exam.subject.fetches)
      report = check(other, run_once(exam.lab, other));
    if (report.empty()) report = check(exam.subject, exam.baseline);
  }
  return report;
}

// First the sizes are bound before each run, and then they are unknown until the kernel runs.
std::string check_shapes(const Exam& exam) {
  host::PlanOptions options = exam.lab.options;
  if (std::string report = check_sizes_in_turn(exam, options); !report.empty()) return report;
  options.hides_sizes = true;
  options.variable_inputs = variable_inputs(exam.lab.host.registry(), exam.subject.forward);
  for (size_t i = exam.subject.input_count(); i < exam.subject.feeds.size(); ++i)
    options.variable_inputs.push_back(exam.subject.feeds[i].name);
  const std::string report = check_sizes_in_turn(exam, options);
  return report.empty() ? "" : "with sizes that were unknown when it was created, " + report;
}

std::string check_history(const Exam& exam) {
  const Subject& subject = exam.subject;
  const auto after = [&](const Feeds& earlier, const std::string& name) -> std::string {
    // A new kernel each time, or one that keeps its first input would keep the right one.
    Trial trial(exam.lab, subject);
    try {
      trial.feed_in_place(earlier, false);
      trial.run();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // Nor may a refusal leave anything behind.
    }
    trial.feed_in_place(subject.feeds, false);
    const std::string report = disagreement(exam.lab, subject, trial.run(), exam.baseline);
    return report.empty() ? ""
                          : concat("after a run with other contents of '", name,
                                   "' at the same address, ", report);
  };
  for (size_t input = 0; input < subject.feeds.size(); ++input) {
    const auto& [name, value] = subject.feeds[input];
    if (!value.type().is_dense() || value.shape().count() == 0) continue;
    Feeds earlier = copied(exam.lab.memory, subject.feeds);
    host::Value& changed = earlier[input].value;
    // A kernel may tell contents by a few of them, so the ends stay as they are.
    const int64_t count = value.shape().count();
    const auto inner = [&](double x, int64_t i) { return i == count * 5 / 9 ? x / 2 + 0.125 : x; };
    is_real(value) ? edit(changed, inner) : reverse(changed);
    if (std::string report = after(earlier, name); !report.empty()) return report;
  }
  return "";
}

std::string check_concurrency(const Exam& exam) {
  constexpr int kThreads = 3;
  const Subject& subject = exam.subject;
  // Kernels that share memory go wrong only if their data differ.
  const std::vector<NamedValue> others = scrambled(exam.lab.memory, subject.feeds);
  Trial alone(exam.lab, subject);
  const std::optional<Results> other_results = alone.try_run(others);

  std::array<std::string, kThreads> reports;
  std::latch start(kThreads);
  const auto race = [&](int index) {
    const bool is_other = index % 2 == 1 && other_results;
    start.arrive_and_wait();
    const auto deadline = Clock::now() + exam.effort.race_time;
    try {
      Trial trial(exam.lab, subject);
      for (int run = 0; reports[index].empty() && (run < 3 || Clock::now() < deadline); ++run) {
        reports[index] = inequality(subject, trial.run(is_other ? others : subject.feeds),
                                    is_other ? *other_results : exam.baseline);
      }
    } catch (const std::exception& error) {
      reports[index] = error.what();
    }
  };
  {
    std::array<std::jthread, kThreads> threads;
    for (int index = 0; index < kThreads; ++index) threads[index] = std::jthread(race, index);
  }
  for (const std::string& report : reports) {
    if (!report.empty())
      return concat("with ", kThreads, " instances of the kernel at once, ", report);
  }
  return "";
}

}  // namespace opdock::conformance
