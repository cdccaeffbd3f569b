// The gradient against slopes measured on the operator itself.
#include <cmath>

#include "conformance/checks/checks.hpp"
#include "conformance/compare.hpp"
#include "opdock/random.hpp"

namespace opdock::conformance {
namespace {

constexpr int64_t kMostElements = 12;    // of each input
constexpr int64_t kLargeInput = 10'000;  // of which half as many are tried
constexpr double kFlatSlack = 1e-4;      // for terms that should cancel
constexpr double kRounding = 4e-7;       // of a float32 result that took a few operations

// The one-sided slopes of sum(seed * output) in one element of an input.
class Slopes {
 public:
  explicit Slopes(const Exam& exam)
      : exam_(exam), forward_(forward_part(exam.lab, exam.subject)), trial_(exam.lab, forward_) {
    for (size_t s = 0; s < exam.subject.seeded.size(); ++s) {
      seeds_.push_back(
          numbers_of(exam.lab.memory, exam.subject.feeds[exam.subject.input_count() + s].value));
      centres_.push_back(numbers_of(exam.lab.memory, exam.baseline[exam.subject.seeded[s]]));
    }
  }

  struct Range {
    double low = INFINITY;
    double high = -INFINITY;
    double noise = 0;
  };

  // Nothing where a step leaves the domain, or the slopes disagree, as at a kink or a jump.
  std::optional<Range> measure(size_t input, int64_t element) {
    Range range;
    for (const double step : {-8e-3, -2e-3, 2e-3, 8e-3}) {
      host::Value moved;
      moved.assign(exam_.lab.memory, exam_.subject.feeds[input].value);
      double distance = 0;
      visit_among<float, double>(moved.type().dtype, [&]<class T>(T) {
        T& x = moved.data<T>()[element];
        const double before = x;
        x = static_cast<T>(before + step * std::max(std::abs(before), 0.25));
        distance = x - before;
      });
      if (!add_slope(input, moved, distance, range)) return std::nullopt;
    }
    const double magnitude = std::max(std::abs(range.low), std::abs(range.high));
    return range.high - range.low <= magnitude / 4 + range.noise ? std::optional(range)
                                                                 : std::nullopt;
  }

 private:
  bool add_slope(size_t input, const host::Value& moved, double distance, Range& range) {
    Results outputs;
    try {
      for (size_t i = 0; i < exam_.subject.input_count(); ++i)
        trial_.feed(exam_.subject.feeds[i].name, i == input ? moved : exam_.subject.feeds[i].value);
      outputs = trial_.run();
    } catch (const Error&) {
      return false;
    }
    double change = 0;
    double magnitude = 0;
    for (size_t s = 0; s < seeds_.size(); ++s) {
      const std::vector<double> numbers =
          numbers_of(exam_.lab.memory, outputs[exam_.subject.seeded[s]]);
      if (numbers.size() != seeds_[s].size()) return false;
      const double largest = largest_of(numbers);
      magnitude += largest;  // a change may be lost in rounding altogether
      for (size_t i = 0; i < numbers.size(); ++i) {
        change += seeds_[s][i] * (numbers[i] - centres_[s][i]);
        if (numbers[i] != centres_[s][i]) magnitude += std::abs(seeds_[s][i] * numbers[i]);
      }
    }
    range = {std::min(range.low, change / distance), std::max(range.high, change / distance),
             std::max(range.noise, kRounding * magnitude / std::abs(distance))};
    return std::isfinite(change / distance);
  }

  const Exam& exam_;
  Subject forward_;
  Trial trial_;
  std::vector<std::vector<double>> seeds_;
  std::vector<std::vector<double>> centres_;
};

}  // namespace

std::string check_finite_differences(const Exam& exam) {
  const Subject& subject = exam.subject;
  const auto is_half = [](const NamedValue& feed) {
    return feed.value.type().dtype == DType::float16 || feed.value.type().dtype == DType::bfloat16;
  };
  if (subject.differentiated.empty() || std::ranges::any_of(subject.feeds, is_half)) return "";
  Slopes slopes(exam);
  for (size_t g = 0; g < subject.differentiated.size(); ++g) {
    const size_t input = subject.differentiated[g];
    if (!subject.feeds[input].value.type().is_dense()) continue;
    const std::vector<double> gradient =
        numbers_of(exam.lab.memory, exam.baseline[subject.op.outputs.size() + g]);
    const int64_t count = std::ssize(gradient);
    for (int64_t i = 0;
         i < std::min(count, count > kLargeInput ? kMostElements / 2 : kMostElements); ++i) {
      const int64_t drawn =
          i == 0 ? 0 : (i == 1 ? count - 1 : static_cast<int64_t>(RandomStream(g).below(i, count)));
      const int64_t element = count <= kMostElements ? i : drawn;
      const std::optional<Slopes::Range> range = slopes.measure(input, element);
      if (!range) continue;
      const double given = gradient[element];
      const double slack = range->high - range->low + range->noise +
                           std::max(5e-3, subject.tolerance.relative) * std::abs(range->high) +
                           1e-3 * largest_of(gradient) + std::numeric_limits<float>::min() +
                           (range->low == 0 && range->high == 0 ? kFlatSlack : 0);
      if (given >= range->low - slack && given <= range->high + slack) continue;
      return concat("element ", element, " of the gradient of '", subject.feeds[input].name,
                    "' is ", static_cast<float>(given),
                    ", but the operator's slopes there are from ", static_cast<float>(range->low),
                    " to ", static_cast<float>(range->high));
    }
  }
  return "";
}

}  // namespace opdock::conformance
