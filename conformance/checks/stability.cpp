// What can be told of a kernel's arithmetic without any other to compare it with.
#include <cfenv>
#include <cmath>
#include <utility>

#include "conformance/checks/checks.hpp"
#include "conformance/compare.hpp"
#include "conformance/vary.hpp"
#include "opdock/random.hpp"

namespace opdock::conformance {
namespace {

using Fetched = std::vector<std::vector<double>>;

// Runs a subject on changed inputs, and gives the results that are floats of full width.
class Probe {
 public:
  Probe(const Exam& exam, const Subject& subject)
      : exam_(exam), subject_(subject), trial_(exam.lab, subject), start_(numbers(subject.feeds)) {}

  const Fetched& start() const { return start_; }
  // Whether something overflowed or underflowed in the last run.
  bool has_left_range() const { return has_left_range_; }

  // Nothing if the inputs are refused, or if sizes change.
  Fetched run(std::span<const size_t> inputs, Change change) {
    Fetched results = numbers(edited(exam_.lab.memory, subject_.feeds, inputs, change));
    const auto size = [](const std::vector<double>& list) { return list.size(); };
    return std::ranges::equal(results, start_, {}, size, size) ? results : Fetched();
  }

 private:
  Fetched numbers(const Feeds& feeds) {
    std::feclearexcept(FE_ALL_EXCEPT);
    const std::optional<Results> results = trial_.try_run(feeds);
    has_left_range_ = std::fetestexcept(FE_OVERFLOW | FE_UNDERFLOW) != 0;
    Fetched all;
    if (!results) return all;
    for (const host::Value& result : *results) {
      const DType dtype = result.type().dtype;
      const bool is_wide = dtype == DType::float32 || dtype == DType::float64;
      all.push_back(is_wide ? numbers_of(exam_.lab.memory, result) : std::vector<double>());
    }
    return all;
  }

  const Exam& exam_;
  const Subject& subject_;
  Trial trial_;
  bool has_left_range_ = false;
  Fetched start_;
};

struct Element {
  size_t fetch;
  size_t position;
};

std::optional<Element> first_not_finite(const Fetched& results) {
  for (size_t f = 0; f < results.size(); ++f) {
    const auto found = std::ranges::find_if(results[f], [](double x) { return !std::isfinite(x); });
    if (found != results[f].end())
      return Element{f, static_cast<size_t>(found - results[f].begin())};
  }
  return std::nullopt;
}

double distance_between(const std::vector<double>& a, const std::vector<double>& b) {
  double distance = 0;
  for (size_t i = 0; i < a.size(); ++i)
    distance = std::isfinite(a[i] - b[i]) ? std::max(distance, std::abs(a[i] - b[i])) : INFINITY;
  return distance;
}

// A true result passes through the largest floats on its way to infinity. One that leaps there from
// a modest value has overflowed on the way. `move` takes an element and an amount from 1 to 4,096.
std::string find_overflow(const Exam& exam, Probe& probe, std::span<const size_t> inputs,
                          const char* words, double (*move)(double, double)) {
  const auto at = [&](double amount) {
    return probe.run(inputs, [&](double x, int64_t) { return move(x, amount); });
  };
  double low = 1;
  double high = 4;
  while (!first_not_finite(at(high))) {
    if (high >= 4096) return "";
    low = std::exchange(high, high * 4);
  }
  for (int step = 0; step < 10; ++step) {
    const double middle = std::sqrt(low * high);
    (first_not_finite(at(middle)) ? high : low) = middle;
  }
  const Fetched before = at(low);
  const Fetched after = at(high);
  const std::optional<Element> bad = first_not_finite(after);
  if (!bad || before.empty() || !probe.has_left_range()) return "";
  if (first_not_finite(before) || std::ranges::any_of(before, [](const std::vector<double>& list) {
        return largest_of(list) > 1e15;
      }))
    return "";
  return concat("with ", exam.names_of(inputs), " ", words, " ", static_cast<float>(high), ", ",
                exam.subject.noun_for(bad->fetch), ": element ", bad->position, " leaps from ",
                static_cast<float>(before[bad->fetch][bad->position]), " to ",
                after[bad->fetch][bad->position], ", as a step on the way leaves the range");
}

// A result that small offsets do not change must survive a large one.
std::string find_cancellation(const Exam& exam, Probe& probe, std::span<const size_t> inputs,
                              double sign) {
  double size = 0;
  for (const size_t input : inputs)
    size = std::max(size, largest_of(numbers_of(exam.lab.memory, exam.subject.feeds[input].value)));
  const auto moved_by = [&](double times) {
    return probe.run(inputs, [&](double x, int64_t) { return x + times * size; });
  };
  constexpr double kFar = 2048;
  const Fetched up = moved_by(5);
  const Fetched down = moved_by(-3);
  const Fetched far = moved_by(sign * kFar);
  // By as much as the inputs are rounded there.
  const RandomStream stream(1);
  const Fetched blurred = probe.run(inputs, [&](double x, int64_t i) {
    return x + (2 * stream.uniform(i) - 1) * kFar * size * 0x1p-23;
  });
  if (up.empty() || down.empty() || far.empty() || blurred.empty()) return "";
  for (size_t f = 0; f < far.size(); ++f) {
    const std::vector<double>& start = probe.start()[f];
    const double blur = distance_between(blurred[f], start);
    const double near = std::max(distance_between(up[f], start), distance_between(down[f], start));
    const double error = distance_between(far[f], start);
    if (blur == 0 || near > std::min(blur, 1e-3 * largest_of(start))) continue;
    if (error <= 32 * blur + 1e-2 * largest_of(start)) continue;
    return concat(exam.subject.noun_for(f), " does not depend on an offset to ",
                  exam.names_of(inputs), ", but one of ", static_cast<float>(sign * kFar * size),
                  " moves it by ", static_cast<float>(error),
                  ", far more than rounding the inputs does");
  }
  return "";
}

// From the first to the last, as a loop's start, its vectors and its tail are each their own code.
std::vector<int64_t> positions_in(const host::Value& value) {
  const int64_t count = value.shape().count();
  std::vector<int64_t> positions(std::min<int64_t>(count, 12));
  for (int64_t turn = 1; turn < std::ssize(positions); ++turn)
    positions[turn] = turn * (count - 1) / (std::ssize(positions) - 1);
  return positions;
}

std::string find_lost_nan(const Exam& exam, Probe& probe, std::span<const size_t> input) {
  for (const int64_t at : positions_in(exam.subject.feeds[input[0]].value)) {
    const auto times = [&](double factor) {
      return probe.run(input, [&](double x, int64_t i) { return i == at ? x * factor : x; });
    };
    const Fetched spoilt = times(NAN);
    if (first_not_finite(spoilt)) continue;
    const Fetched less = times(0.999);
    const Fetched more = times(1.001);
    for (size_t f = 0; f < std::min({spoilt.size(), less.size(), more.size()}); ++f) {
      for (size_t i = 0; i < spoilt[f].size(); ++i) {
        const double y = probe.start()[f][i];
        const bool follows = (less[f][i] - y) * (more[f][i] - y) < -1e-8 * y * y;
        if (!follows) continue;
        return concat(exam.subject.noun_for(f), ": element ", i, " depends on element ", at, " of ",
                      exam.names_of(input), ", but is ", static_cast<float>(spoilt[f][i]),
                      " if that is NaN. If that is meant, record a case with a NaN");
      }
    }
  }
  return "";
}

// Where results have a limit as one element grows, infinity may give that or NaN. But a kernel that
// takes it in some positions, as a softmax takes a mask, must take it in all.
std::string find_stray_nan(const Exam& exam, Probe& probe, std::span<const size_t> input,
                           double sign) {
  std::optional<int64_t> taken;
  std::optional<int64_t> spoilt;
  for (const int64_t at : positions_in(exam.subject.feeds[input[0]].value)) {
    const auto with = [&](double value) {
      return probe.run(input, [&](double x, int64_t i) { return i == at ? sign * value : x; });
    };
    const Fetched limit = with(1e6);
    if (limit.empty() || limit == probe.start() || first_not_finite(limit) || with(1e4) != limit)
      continue;
    const Fetched results = with(INFINITY);
    if (results == limit) taken = at;
    if (first_not_finite(results)) spoilt = at;
  }
  if (!taken || !spoilt) return "";
  return concat(sign < 0 ? "-inf" : "inf", " acts as a very large number at element ", *taken,
                " of ", exam.names_of(input), ", but at element ", *spoilt,
                " gives a result that is not finite");
}

bool is_full_width(const Exam& exam) {
  return std::ranges::none_of(exam.subject.feeds, [](const NamedValue& feed) {
    return rounding_of(feed.value.type().dtype) > rounding_of(DType::float32);
  });
}

}  // namespace

std::string check_nan(const Exam& exam) {
  if (exam.reference != nullptr || exam.traits.is_random) return "";
  const Subject forward = forward_part(exam.lab, exam.subject);
  Probe probe(exam, forward);
  for (const std::vector<size_t>& input : exam.real_input_sets()) {
    if (input.size() != 1) continue;
    std::string report = exam.effort.is_nan_recorded ? "" : find_lost_nan(exam, probe, input);
    for (const double sign : {-1, 1}) {
      if (report.empty() && is_full_width(exam) && forward.feeds.size() == 1)
        report = find_stray_nan(exam, probe, input, sign);
    }
    if (!report.empty()) return report;
  }
  return "";
}

std::string check_stability(const Exam& exam) {
  if (exam.reference != nullptr || exam.traits.is_random || !is_full_width(exam)) return "";
  exam.lab.pool->act_as(1);  // the flags of the floating-point unit are a thread's own
  Probe probe(exam, exam.subject);
  if (probe.start().empty() || first_not_finite(probe.start())) return "";
  using Move = std::pair<const char*, double (*)(double, double)>;
  constexpr Move kMoves[] = {
      {"multiplied by", [](double x, double amount) { return x * amount; }},
      {"moved up by about", [](double x, double amount) { return x + (amount - 1); }},
      {"moved down by about", [](double x, double amount) { return x - (amount - 1); }}};
  for (const std::vector<size_t>& inputs : exam.real_input_sets()) {
    std::string report = find_cancellation(exam, probe, inputs, 1);
    if (report.empty()) report = find_cancellation(exam, probe, inputs, -1);
    for (const auto& [words, move] : kMoves) {
      if (report.empty()) report = find_overflow(exam, probe, inputs, words, move);
    }
    if (!report.empty()) return report;
  }
  return "";
}

}  // namespace opdock::conformance
