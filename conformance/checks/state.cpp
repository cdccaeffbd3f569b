// What a kernel keeps from run to run, or shares between threads.
#include <latch>
#include <thread>

#include "conformance/checks/checks.hpp"
#include "conformance/resize.hpp"

namespace opdock::conformance {
namespace {

using Clock = std::chrono::steady_clock;

// Nothing for inputs that the operator refuses.
std::optional<Results> try_run(Trial& trial, const std::vector<NamedValue>& feeds) {
  try {
    return trial.run(feeds);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::string check_repeat(const Exam& exam) {
  const Subject& subject = exam.subject;
  Trial trial(exam.lab, subject);
  try_run(trial, scrambled(exam.lab.memory, subject.feeds));
  const auto deadline = Clock::now() + exam.race_time;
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
    if (report.empty() && other.fetches == exam.subject.fetches)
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
  options.variable_inputs =
      variable_inputs(exam.lab.host.registry(), {.operators = {exam.subject.op}});
  for (size_t i = exam.subject.input_count(); i < exam.subject.feeds.size(); ++i)
    options.variable_inputs.push_back(exam.subject.feeds[i].name);
  return check_sizes_in_turn(exam, options);
}

std::string check_concurrency(const Exam& exam) {
  constexpr int kThreads = 3;
  const Subject& subject = exam.subject;
  // Kernels that share memory go wrong only if their data differ.
  const std::vector<NamedValue> others = scrambled(exam.lab.memory, subject.feeds);
  Trial alone(exam.lab, subject);
  const std::optional<Results> other_results = try_run(alone, others);

  std::array<std::string, kThreads> reports;
  std::latch start(kThreads);
  const auto race = [&](int index) {
    const bool is_other = index % 2 == 1 && other_results;
    start.arrive_and_wait();
    const auto deadline = Clock::now() + exam.race_time;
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
