// Many pieces and many threads, judged by what the kernel gives for few.
#include <cmath>

#include "conformance/checks/checks.hpp"
#include "conformance/compare.hpp"
#include "conformance/resize.hpp"
#include "conformance/vary.hpp"

namespace opdock::conformance {
namespace {

// How a result follows when some dimensions of the inputs are repeated: it is repeated along some
// axes, and multiplied by a power of the number of repeats. That is 1 for a sum, and 0 for a mean.
struct Law {
  Shape growth;  // 1 on those axes, and 0 on the others
  int power = 0;

  Shape shape_for(Shape shape, int64_t times) const {
    for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] *= growth[axis] == 1 ? times : 1;
    return shape;
  }
};

class Repeats {
 public:
  Repeats(const Exam& exam, const DimensionGroup& group)
      : exam_(exam),
        memory_(exam.lab.memory),
        subject_(exam.subject),
        forward_(forward_part(exam.lab, exam.subject)),
        group_(group),
        feeds_(copied(memory_, subject_.feeds)),
        trial_(exam.lab, subject_) {
    // Rounding errors add up where all terms have one sign.
    for (NamedValue& feed : feeds_) {
      if (is_real(feed.value)) edit(feed.value, [](double x, int64_t) { return std::abs(x); });
    }
  }

  // Whether any result follows a law.
  bool learn() {
    const std::optional<Results> outputs = Trial(exam_.lab, forward_).try_run(inputs_for(2));
    if (!outputs) return false;
    for (size_t s = 0; s < subject_.seeded.size(); ++s) {
      const std::optional<Shape> growth = growth_from(
          feeds_[subject_.input_count() + s].value.shape(), (*outputs)[subject_.seeded[s]].shape());
      if (!growth) return false;
      seed_laws_.push_back({*growth});
    }
    std::optional<Results> once = trial_.try_run(feeds_);
    const std::optional<Results> twice = trial_.try_run(feeds_for(2));
    const std::optional<Results> thrice = trial_.try_run(feeds_for(3));
    if (!once || !twice || !thrice) return false;
    once_ = std::move(*once);
    laws_.resize(once_.size());
    for (size_t f = 0; f < once_.size(); ++f) {
      const std::optional<Shape> growth = growth_from(once_[f].shape(), (*twice)[f].shape());
      if (!once_[f].type().is_dense() || !growth) continue;
      for (const int power : {0, 1, -1}) {
        const Law law{*growth, power};
        if (laws_[f] || error_of(f, law, (*twice)[f], 2) > 1e-5 ||
            error_of(f, law, (*thrice)[f], 3) > 1e-5)
          continue;
        laws_[f] = law;
      }
    }
    return std::ranges::any_of(laws_,
                               [](const std::optional<Law>& law) { return law.has_value(); });
  }

  std::string grow() {
    const Effort& effort = exam_.effort;
    for (int64_t times = 7;; times = times * (is_on_one_axis() ? 4 : 2) + 1) {
      const Feeds feeds = feeds_for(times);
      std::optional<Results> results;
      exam_.lab.pool->take_short_loop();
      const double seconds = seconds_of([&] { results = trial_.try_run(feeds); });
      if (!results) return "";
      if (std::string report = judge(feeds, *results, times); !report.empty()) return report;
      int64_t elements = times;  // an empty tensor never grows
      for (const NamedValue& feed : feeds)
        elements = std::max(elements, feed.value.shape().count());
      for (const host::Value& result : *results)
        elements = std::max(elements, result.shape().count());
      const bool wants_more = exam_.lab.pool->take_short_loop();
      if (seconds > effort.run_seconds ||
          elements >= (wants_more ? effort.most_elements : effort.elements))
        return "";
    }
  }

 private:
  static std::optional<Shape> growth_from(const Shape& once, const Shape& twice) {
    if (once.rank() != twice.rank() || once.count() == 0) return std::nullopt;
    Shape growth = once;
    for (int axis = 0; axis < once.rank(); ++axis) {
      if (twice[axis] != once[axis] && twice[axis] != 2 * once[axis]) return std::nullopt;
      growth[axis] = twice[axis] == once[axis] ? 0 : 1;
    }
    return growth;
  }

  bool is_on_one_axis() const {
    return std::ranges::adjacent_find(group_, {}, &DimensionGroup::value_type::first) ==
           group_.end();
  }

  Feeds inputs_for(int64_t times) const {
    Feeds feeds;
    for (size_t input = 0; input < subject_.input_count(); ++input) {
      Shape shape = feeds_[input].value.shape();
      for (const auto& [member, axis] : group_) {
        if (member == input) shape[axis] *= times;
      }
      feeds.emplace_back(NamedValue{feeds_[input].name}).value =
          tiled(memory_, feeds_[input].value, shape);
    }
    return feeds;
  }

  Feeds feeds_for(int64_t times) const {
    Feeds feeds = inputs_for(times);
    for (const Law& law : seed_laws_) {
      const auto& [name, seed] = feeds_[feeds.size()];
      feeds.emplace_back(NamedValue{name}).value =
          tiled(memory_, seed, law.shape_for(seed.shape(), times));
    }
    return feeds;
  }

  // Relative to the largest element. Integers must be equal.
  double error_of(size_t fetch, const Law& law, const host::Value& result, int64_t times) const {
    const Shape shape = law.shape_for(once_[fetch].shape(), times);
    if (result.shape() != shape) return INFINITY;
    const double factor = std::pow(static_cast<double>(times), law.power);
    const std::vector<double> got = numbers_of(memory_, result);
    const std::vector<double> unit = numbers_of(memory_, tiled(memory_, once_[fetch], shape));
    double error = 0;
    for (size_t i = 0; i < got.size(); ++i) {
      const double distance = std::abs(got[i] - unit[i] * factor);
      error = std::isfinite(distance) ? std::max(error, distance) : INFINITY;
    }
    const double largest = largest_of(unit) * factor;
    if (!is_floating(result.type().dtype)) return error == 0 ? 0 : INFINITY;
    return largest > 0 ? error / largest : INFINITY;
  }

  std::string judge(const Feeds& feeds, const Results& results, int64_t times) const {
    for (size_t f = 0; f < results.size(); ++f) {
      const std::optional<Law>& law = laws_[f];
      // An operator may limit the size of its result, as one that keeps the best few does.
      if (!law || results[f].shape() != law->shape_for(once_[f].shape(), times)) continue;
      const DType dtype = results[f].type().dtype;
      // A sum may outgrow a short type.
      if (law->power != 0 && size_of(dtype) < 4) continue;
      const double error = error_of(f, *law, results[f], times);
      if (error <= std::max({1e-3, 2 * subject_.tolerance.relative, 2 * rounding_of(dtype)}))
        continue;
      if (exam_.reference != nullptr) {
        const std::optional<Results> usual = Trial(*exam_.reference, subject_).try_run(feeds);
        if (!usual || error <= 4 * error_of(f, *law, (*usual)[f], times)) continue;
      }
      const size_t input = group_.front().first;
      return concat("with the inputs repeated ", times, " times, so that '", feeds[input].name,
                    "' is ", feeds[input].value.type(), ", ", subject_.noun_for(f),
                    " does not follow from that for 1, 2 and 3 repeats: it is off by ",
                    static_cast<float>(error), " of its largest element",
                    error < 0.1 ? ". Is a long sum kept in one float?" : "");
    }
    return "";
  }

  const Exam& exam_;
  host::Allocator& memory_;
  const Subject& subject_;
  Subject forward_;
  const DimensionGroup& group_;
  Feeds feeds_;
  Trial trial_;
  Results once_;
  std::vector<Law> seed_laws_;
  std::vector<std::optional<Law>> laws_;
};

}  // namespace

std::string check_threads(const Exam& exam) {
  if (exam.traits.is_random || exam.lab.options.device != "cpu") return "";
  // The last is more than a kernel with an array for its workers is likely to expect.
  for (const int threads : {1, 3, 8, 67}) {
    exam.lab.pool->act_as(threads);
    std::string report;
    try {
      report =
          disagreement(exam.lab, exam.subject, run_once(exam.lab, exam.subject), exam.baseline);
    } catch (const Error& error) {
      // Scratch memory for each of so many may pass the suite's limit.
      if (error.status() != OPD_OUT_OF_MEMORY) throw;
    }
    if (!report.empty()) {
      return concat("on ", threads,
                    threads == 1 ? " thread, " : " threads that take the pieces in reverse order, ",
                    report);
    }
  }
  return "";
}

std::string check_extent(const Exam& exam) {
  if (exam.traits.is_random) return "";
  constexpr size_t kMostTried = 16;
  const std::vector<DimensionGroup> groups =
      dimension_groups(std::span(exam.subject.feeds).first(exam.subject.input_count()));
  for (size_t g = 0, grown = 0;
       g < std::min(groups.size(), kMostTried) && grown < exam.effort.groups; ++g) {
    Repeats repeats(exam, groups[g]);
    if (!repeats.learn()) continue;
    ++grown;
    if (std::string report = repeats.grow(); !report.empty()) return report;
  }
  return "";
}

}  // namespace opdock::conformance
