// What a kernel does to memory that is not its result.
#include <malloc.h>

#include "conformance/checks/checks.hpp"
#include "conformance/compare.hpp"
#include "conformance/surroundings.hpp"

// Present under AddressSanitizer, whose heap mallinfo2 does not see.
extern "C" [[gnu::weak]] size_t __sanitizer_get_current_allocated_bytes();

namespace opdock::conformance {
namespace {

int64_t heap_in_use() {
  if (__sanitizer_get_current_allocated_bytes != nullptr)
    return static_cast<int64_t>(__sanitizer_get_current_allocated_bytes());
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

}  // namespace

std::string check_unwritten(const Exam& exam) {
  // Results that vary anyway are another check's business.
  if (!inequality(exam.subject, run_once(exam.lab, exam.subject), exam.baseline).empty()) return "";
  exam.lab.guards.set_poison(Guards::kOtherPoison);
  const std::string report =
      inequality(exam.subject, exam.baseline, run_once(exam.lab, exam.subject));
  return report.empty() ? ""
                        : "a result is not written, or comes from memory that nothing wrote; "
                          "between two poisons, " +
                              report;
}

std::string check_inputs(const Exam& exam) {
  Trial trial(exam.lab, exam.subject);
  trial.run(exam.subject.feeds);
  for (const auto& [name, given] : exam.subject.feeds) {
    if (std::ranges::count(exam.subject.op.outputs, name) > 0) continue;
    const std::string report = difference(trial.blob(name), given, {});
    if (!report.empty()) return concat("the input '", name, "' was changed: ", report);
  }
  return "";
}

std::string check_alignment(const Exam& exam) {
  host::PlanOptions options = exam.lab.options;
  options.separate_fetches = true;
  Trial trial(exam.lab, exam.subject, options);
  trial.feed_in_place(exam.subject.feeds, true);
  trial.shift_outputs(exam.baseline);
  const std::string report = disagreement(exam.lab, exam.subject, trial.run(), exam.baseline);
  return report.empty() ? "" : "with buffers that have only their dtype's alignment, " + report;
}

std::string check_allocation(const Exam& exam) {
  constexpr int64_t kMostTried = 32;
  Guards& guards = exam.lab.guards;
  for (int64_t count = 0; count < kMostTried; ++count) {
    Trial trial(exam.lab, exam.subject);
    trial.feed(exam.subject.feeds);
    guards.fail_after(count);
    std::string report;
    try {
      report = disagreement(exam.lab, exam.subject, trial.run(), exam.baseline);
    } catch (const Error&) {
      if (guards.is_armed()) throw;
    }
    if (guards.is_armed()) return "";  // it needs no more than that
    if (!report.empty())
      return concat("allocation ", count, " failed, and the run went on to a wrong result; ",
                    report);
    report = disagreement(exam.lab, exam.subject, trial.run(exam.subject.feeds), exam.baseline);
    if (!report.empty())
      return concat("after allocation ", count, " had failed, the next run was wrong; ", report);
  }
  return "";
}

// Caches and pools grow for a while, but a leak never stops. The least is 32 bytes each time, of
// which malloc's own cache hides the first few.
int64_t steady_heap_growth(host::FunctionRef<void()> cycle) {
  constexpr int64_t kLeastGrowth = 30;
  constexpr int64_t kHiddenCycles = 10;
  int64_t growth = 0;
  for (const int64_t cycles : {16, 64, 256, 1024}) {
    const int64_t before = heap_in_use();
    for (int64_t i = 0; i < cycles; ++i) cycle();
    const int64_t total = heap_in_use() - before;
    if (total < kLeastGrowth * (cycles - kHiddenCycles)) return 0;
    growth = total / cycles;
  }
  return growth;
}

std::string check_leaks(const Exam& exam) {
  int64_t cycles = 0;
  const Handles before = count_handles();
  const int64_t growth = steady_heap_growth([&] { run_once(exam.lab, exam.subject), ++cycles; });
  const Handles after = count_handles();
  if (after.files - before.files >= cycles) return "each kernel leaves a file open";
  if (after.threads - before.threads >= cycles) return "each kernel leaves a thread running";
  return growth == 0 ? ""
                     : concat("the heap grows by about ", growth,
                              " bytes each time the kernel is created, run and destroyed");
}

}  // namespace opdock::conformance
