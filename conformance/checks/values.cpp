// Values that cases seldom have, judged by the default kernel or by float64.
#include <cmath>
#include <set>

#include "conformance/checks/checks.hpp"
#include "conformance/compare.hpp"
#include "conformance/vary.hpp"

namespace opdock::conformance {
namespace {

// What a change may know of the input.
struct Sample {
  double largest;
  int64_t row;  // its last dimension
};

struct Variation {
  const char* words;
  Inputs kind;
  double (*change)(double x, int64_t position, const Sample& sample);
  bool is_for_elementwise = false;  // any other operator may overflow on the way
};

// Halves are exact in every dtype, and are what rounding must decide on.
double to_halves(double x) { return std::round(2 * x) / 2; }

constexpr Variation kVariations[] = {
    {"negated", Inputs::rounded, [](double x, int64_t, const Sample&) { return -x; }},
    {"all negative", Inputs::rounded,
     [](double x, int64_t, const Sample&) { return -std::abs(x); }},
    {"scaled to 0.001", Inputs::rounded,
     [](double x, int64_t, const Sample& s) { return x * 1e-3 / s.largest; }},
    {"scaled to 12", Inputs::rounded,
     [](double x, int64_t, const Sample& s) { return x * 12 / s.largest; }},
    {"scaled to 200", Inputs::rounded,
     [](double x, int64_t, const Sample& s) { return x * 200 / s.largest; }},
    {"scaled to 30,000", Inputs::rounded,
     [](double x, int64_t, const Sample& s) { return x * 3e4 / s.largest; }},
    {"scaled to 1e11", Inputs::rounded,
     [](double x, int64_t, const Sample& s) { return x * 1e11 / s.largest; }, true},
    {"moved up by 300 times its size", Inputs::rounded,
     [](double x, int64_t, const Sample& s) { return x + 300 * s.largest; }},
    {"moved down by 2,000 times its size", Inputs::rounded,
     [](double x, int64_t, const Sample& s) { return x - 2000 * s.largest; }},
    {"rounded to halves", Inputs::exact,
     [](double x, int64_t, const Sample&) { return to_halves(x); }},
    {"in halves up to 4", Inputs::exact,
     [](double x, int64_t, const Sample& s) { return to_halves(4 * x / s.largest); }},
    {"of two values", Inputs::exact,
     [](double x, int64_t, const Sample&) { return x > 0 ? 1 : 0.5; }},
    {"all equal", Inputs::exact, [](double, int64_t, const Sample&) { return 0.5; }},
    {"all zeros of either sign", Inputs::exact,
     [](double x, int64_t, const Sample&) { return std::copysign(0.0, x); }},
    {"-inf but for the end of each row", Inputs::with_infinity,
     [](double x, int64_t i, const Sample& s) { return i % s.row == s.row - 1 ? x : -INFINITY; }}};

class ValueTrials {
 public:
  explicit ValueTrials(const Exam& exam)
      : exam_(exam),
        oracle_(exam.lab, exam.reference, exam.subject, exam.traits),
        trial_(exam.lab, exam.subject) {}

  std::string run() {
    if (!oracle_.exists()) return "";
    for (const std::vector<size_t>& inputs : exam_.real_input_sets()) {
      for (const Variation& variation : kVariations) vary(inputs, variation);
      if (inputs.size() == 1) put_special_values(inputs[0]);
    }
    if (report_.empty() && exam_.traits.is_elementwise && exam_.subject.input_count() == 1)
      check_signs_of_zero();
    return report_;
  }

 private:
  void judge(const Feeds& feeds, Inputs kind, const std::string& circumstance) {
    if (!report_.empty()) return;
    try {
      report_ = oracle_.judge(feeds, trial_.run(feeds), kind);
    } catch (const Error& error) {
      if (error.status() != OPD_UNSUPPORTED && oracle_.reference_accepts(feeds))
        report_ = error.what();
    }
    if (!report_.empty()) report_ = concat("with ", circumstance, ", ", report_);
  }

  // Later inputs are mostly weights, which one kernel multiplies by padding and another does not.
  bool takes_infinity(std::span<const size_t> inputs) const {
    return exam_.traits.is_elementwise || inputs.back() == 0;
  }

  void vary(std::span<const size_t> inputs, const Variation& variation) {
    if (variation.is_for_elementwise && !exam_.traits.is_elementwise) return;
    if (variation.kind == Inputs::with_infinity && !takes_infinity(inputs)) return;
    Feeds feeds = copied(exam_.lab.memory, exam_.subject.feeds);
    for (const size_t input : inputs) {
      host::Value& value = feeds[input].value;
      const double largest = largest_of(numbers_of(exam_.lab.memory, value));
      const Sample sample{largest > 0 ? largest : 1,
                          value.shape().rank() == 0 ? 1 : value.shape()[value.shape().rank() - 1]};
      edit(value, [&](double x, int64_t i) { return variation.change(x, i, sample); });
      const std::vector<double> numbers = numbers_of(exam_.lab.memory, value);
      const bool overflows =
          std::ranges::any_of(numbers, [](double x) { return !std::isfinite(x); });
      if (overflows && variation.kind != Inputs::with_infinity) return;
    }
    judge(feeds, variation.kind, concat(exam_.names_of(inputs), " ", variation.words));
  }

  // At both ends, as a loop's first element, its vectors and its tail are each their own code.
  void put_special_values(size_t input) {
    const int64_t count = exam_.subject.feeds[input].value.shape().count();
    for (const int64_t at :
         std::set{int64_t{0}, std::min<int64_t>(1, count - 1), count / 2, count - 1}) {
      for (const double special : {NAN, INFINITY, -INFINITY}) {
        // Within a net, an infinity soon becomes a NaN that a later operator may or may not drop.
        if (std::isinf(special) && (exam_.definition == nullptr || !takes_infinity({&input, 1})))
          continue;
        judge(with_element(exam_.lab.memory, exam_.subject.feeds, input, at, special),
              std::isnan(special) ? Inputs::with_nan : Inputs::with_infinity,
              concat(special, " at element ", at, " of ", exam_.names_of({&input, 1})));
      }
    }
  }

  // A zero's sign counts where the kernel itself gives its neighbours on that side a sign.
  void check_signs_of_zero() {
    const size_t input = 0;
    if (exam_.reference == nullptr || !is_real(exam_.subject.feeds[input].value)) return;
    Trial reference(*exam_.reference, exam_.subject);
    const auto at = [&](Trial& trial, double x) {
      const std::optional<Results> results = trial.try_run(edited(
          exam_.lab.memory, exam_.subject.feeds, {&input, 1}, [&](double, int64_t) { return x; }));
      return results ? numbers_of(exam_.lab.memory, results->front()) : std::vector<double>();
    };
    for (const double zero : {0.0, -0.0}) {
      const std::vector<double> got = at(trial_, zero);
      const std::vector<double> wanted = at(reference, zero);
      const std::vector<double> near = at(trial_, std::copysign(1e-30, zero));
      for (size_t i = 0; i < std::min({got.size(), wanted.size(), near.size()}); ++i) {
        if (got[i] != 0 || wanted[i] != 0 || !(std::abs(near[i]) > 0)) continue;
        if (std::signbit(near[i]) != std::signbit(wanted[i]) ||
            std::signbit(got[i]) == std::signbit(wanted[i]))
          continue;
        const auto text = [](double x) { return std::signbit(x) ? "-0" : "+0"; };
        report_ = concat("for ", text(zero), ", element ", i, " is ", text(got[i]), ", expected ",
                         text(wanted[i]));
        return;
      }
    }
  }

  const Exam& exam_;
  Oracle oracle_;
  Trial trial_;
  std::string report_;
};

}  // namespace

std::string check_values(const Exam& exam) { return ValueTrials(exam).run(); }

}  // namespace opdock::conformance
