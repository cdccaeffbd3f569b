// An axis means the same from the front and from the end.
#include <set>

#include "conformance/attributes.hpp"
#include "conformance/checks/checks.hpp"

namespace opdock::conformance {

std::string check_axes(const Exam& exam) {
  const Subject& subject = exam.subject;
  if (exam.definition == nullptr || subject.input_count() == 0 || exam.traits.is_random) return "";
  for (const host::AttributeSpec& spec : exam.definition->attributes) {
    const host::Attribute* given = value_of(subject.op, spec);
    if (!is_axis(spec) || given == nullptr || given->ints.empty() ||
        std::ranges::min(given->ints) < 0)
      continue;
    // The axis may be any input's or the output's, or lie between two of theirs.
    std::set<int> ranks{exam.baseline[0].shape().rank(), subject.feeds[0].value.shape().rank() + 1};
    for (const NamedValue& feed : subject.feeds) ranks.insert(feed.value.shape().rank());
    const int usual_rank = subject.feeds[0].value.shape().rank();
    std::string report;
    bool is_matched = false;
    for (const int rank : ranks) {
      host::Attribute negative = *given;
      for (int64_t& axis : negative.ints) axis -= rank;
      if (std::ranges::max(negative.ints) >= 0) continue;
      Subject other = forward_part(exam.lab, subject);
      other.net.operators[0].set(negative);
      const std::optional<Results> results = Trial(exam.lab, other).try_run(other.feeds);
      if (!results) continue;
      const std::string difference = disagreement(exam.lab, other, *results, exam.baseline);
      is_matched = is_matched || difference.empty();
      if (rank == usual_rank)
        report = concat(describe(negative), " differs from ", describe(*given), "; ", difference);
    }
    if (!is_matched && !report.empty()) return report;
  }
  return "";
}

}  // namespace opdock::conformance
