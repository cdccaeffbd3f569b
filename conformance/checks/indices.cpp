// Integers that are just outside a dimension, negative, or too large for 32 bits.
#include <set>

#include "conformance/checks/checks.hpp"
#include "conformance/compare.hpp"

namespace opdock::conformance {
namespace {

constexpr int64_t kWrap = int64_t{1} << 32;
constexpr int64_t kPastFloat = (1 << 24) + 1;  // the first integer that a float32 does not hold

class IndexTrials {
 public:
  IndexTrials(const Exam& exam, const Subject& subject) : exam_(exam), subject_(subject) {}

  std::string run(size_t input) {
    const host::Value& value = subject_.feeds[input].value;
    // The last one too, as all must be checked before anything changes.
    for (const int64_t at : std::set{int64_t{0}, value.shape().count() - 1}) {
      const int64_t given = value.tensor().integer(at);
      if (given < -kWrap || given > kWrap) continue;
      std::optional<double> usual;
      for (const int64_t index : candidates(given, value.type().dtype)) {
        std::string report;
        const double seconds = seconds_of([&] { report = examine(input, at, index); });
        if (!report.empty()) {
          return concat("with ", index, " at element ", at, " of ", exam_.names_of({&input, 1}),
                        ", ", report);
        }
        // The integer is a count, and a larger one would take for ever.
        if (!usual) usual = seconds;
        if (seconds > 0.01 + 20 * *usual) break;
      }
    }
    return "";
  }

 private:
  // From the smallest magnitude up.
  std::vector<int64_t> candidates(int64_t given, DType dtype) const {
    std::set<int64_t> all{-1, kPastFloat, given + 65536};
    if (dtype == DType::int64) all.insert({given + kWrap, given - kWrap});
    const auto add_bounds = [&](int64_t size) { all.insert({size - 1, size, -size, -size - 1}); };
    for (const NamedValue& feed : subject_.feeds)
      std::ranges::for_each(feed.value.shape(), add_bounds);
    for (const host::Value& result : exam_.baseline)
      std::ranges::for_each(result.shape(), add_bounds);
    all.erase(given);
    std::vector<int64_t> sorted(all.begin(), all.end());
    std::ranges::stable_sort(sorted, {}, [](int64_t index) { return std::abs(index); });
    return sorted;
  }

  Feeds with_index(size_t input, int64_t at, int64_t index) const {
    Feeds feeds = copied(exam_.lab.memory, subject_.feeds);
    host::Value& value = feeds[input].value;
    visit_among<int32_t, int64_t>(value.type().dtype,
                                  [&]<class T>(T) { value.data<T>()[at] = static_cast<T>(index); });
    return feeds;
  }

  std::string examine(size_t input, int64_t at, int64_t index) const {
    const Feeds feeds = with_index(input, at, index);
    std::optional<Results> expected;
    if (exam_.reference != nullptr) {
      try {
        expected = Trial(*exam_.reference, subject_).run(feeds);
      } catch (const Error& error) {
        if (error.status() == OPD_OUT_OF_MEMORY) return "";
      }
    }
    Results actual;
    {
      Trial trial(exam_.lab, subject_);
      try {
        actual = trial.run(feeds);
      } catch (const Error& error) {
        if (error.status() == OPD_UNSUPPORTED || error.status() == OPD_OUT_OF_MEMORY) return "";
        return expected ? error.what() : changes_in_place(trial, feeds);
      }
    }
    if (exam_.traits.is_random) return "";
    if (expected)
      return Oracle(exam_.lab, exam_.reference, subject_, exam_.traits)
          .judge(feeds, actual, Inputs::rounded);
    if (exam_.reference != nullptr && !is_counter(input, at))
      return "it runs, but the CPU's default kernel refuses that";
    return judge_alone(feeds, actual, input, at, index);
  }

  // One number without an upper bound, such as a step's, addresses nothing.
  bool is_counter(size_t input, int64_t at) const {
    return subject_.feeds[input].value.shape().count() == 1 &&
           Trial(*exam_.reference, subject_).try_run(with_index(input, at, kPastFloat));
  }

  std::string changes_in_place(Trial& refused, const Feeds& feeds) const {
    for (const auto& [name, given] : feeds) {
      if (std::ranges::count(subject_.op.outputs, name) > 0 &&
          !difference(refused.blob(name), given, {}).empty())
        return concat("it is refused only after '", name, "' has been changed");
    }
    return "";
  }

  std::string judge_alone(const Feeds& feeds, const Results& actual, size_t input, int64_t at,
                          int64_t index) const {
    exam_.lab.guards.set_poison(Guards::kOtherPoison);
    const std::optional<Results> again = Trial(exam_.lab, subject_).try_run(feeds);
    exam_.lab.guards.set_poison(Guards::kPoison);
    if (!again || !inequality(subject_, actual, *again).empty())
      return "it runs, and a result comes from memory that nothing wrote";
    // An index that is far out is refused, unless its low bits are in range.
    const int64_t given = subject_.feeds[input].value.tensor().integer(at);
    if (std::abs(index - given) != kWrap ||
        !inequality(subject_, actual, run_once(exam_.lab, subject_)).empty())
      return "";
    const int64_t far = index + (index > 0 ? 1 << 20 : -(1 << 20));
    return Trial(exam_.lab, subject_).try_run(with_index(input, at, far))
               ? ""
               : concat("it is taken for ", given, ", as only its low 32 bits are read");
  }

  const Exam& exam_;
  const Subject& subject_;
};

}  // namespace

std::string check_indices(const Exam& exam) {
  const Subject forward = forward_part(exam.lab, exam.subject);
  for (const size_t input : exam.data_inputs()) {
    const DType dtype = exam.subject.feeds[input].value.type().dtype;
    if (dtype != DType::int32 && dtype != DType::int64) continue;
    // The gradient's kernels may refuse what the operator's own has taken.
    std::string report = IndexTrials(exam, forward).run(input);
    if (report.empty() && !exam.subject.differentiated.empty())
      report = IndexTrials(exam, exam.subject).run(input);
    if (!report.empty()) return report;
  }
  return "";
}

}  // namespace opdock::conformance
