// The floating-point mode, which a kernel must keep whatever it is.
#include "conformance/surroundings.hpp"

#include "conformance/checks/checks.hpp"

namespace opdock::conformance {

std::string check_surroundings(const Exam& exam) {
  exam.lab.pool->act_as(3);  // so that what pieces do to their threads shows on this one
  Trial trial(exam.lab, exam.subject);
  Surroundings usual(Surroundings::arithmetic);
  trial.run(exam.subject.feeds);
  if (std::string report = usual.take_changes(); !report.empty()) return report;
  // A kernel may put back the default mode, where it should put back the caller's.
  const UnusualMode mode;
  Surroundings unusual(Surroundings::arithmetic);
  trial.try_run(exam.subject.feeds);
  return unusual.take_changes();
}

}  // namespace opdock::conformance
