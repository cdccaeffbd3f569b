#include "conformance/oracle.hpp"

#include <cmath>
#include <limits>

#include "conformance/compare.hpp"
#include "conformance/vary.hpp"
#include "opdock/random.hpp"

namespace opdock::conformance {
namespace {

double highest_of(DType dtype) {
  if (dtype == DType::float16) return 65504;
  return dtype == DType::float64 || !is_floating(dtype) ? std::numeric_limits<double>::max()
                                                        : std::numeric_limits<float>::max();
}

// Smaller results may be flushed to zero.
double least_of(DType dtype) {
  return dtype == DType::float16 ? 0x1p-23 : std::numeric_limits<float>::min();
}

// Two units in the last place.
double nudge_for(DType dtype) {
  return dtype == DType::float16 ? 0x1p-9 : (dtype == DType::bfloat16 ? 0x1p-6 : 0x1p-22);
}

bool is_same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

// What may stand for one element of a result.
struct Rule {
  Inputs kind;
  bool is_strict;  // an elementwise output, where no order of operations excuses anything
  bool may_spread;
  double highest;
  bool knows_dependence;  // so that `allowed` is infinite for what depends on a NaN

  bool allows(double actual, double expected, double allowed) const {
    if (std::isnan(expected)) {
      // A kernel may skip what cannot matter, such as what a mask hides.
      const bool is_due = kind == Inputs::with_nan ? !knows_dependence || std::isinf(allowed)
                                                   : is_strict && kind != Inputs::with_infinity;
      return !is_due || !std::isfinite(actual);
    }
    if (std::isinf(allowed) || actual == expected) return true;
    // At the end of the range, one kernel overflows where another just does not.
    if (std::abs(expected) > highest / 4) {
      if (is_strict)
        return actual / expected > 0.25 ||
               (std::abs(actual) > highest / 8 && (actual > 0) == (expected > 0));
      return kind != Inputs::with_infinity || !(std::abs(actual) < highest / 8);
    }
    return std::isfinite(actual) ? std::abs(actual - expected) <= allowed : may_spread;
  }
};

}  // namespace

Oracle::Oracle(const Lab& lab, const Lab* reference, const Subject& subject, Traits traits)
    : memory_(lab.memory), subject_(subject), traits_(traits) {
  if (traits.is_random) return;
  if (reference != nullptr) plain_.emplace(*reference, subject);
  if (traits.has_float64) wide_.emplace(reference != nullptr ? *reference : lab, subject);
}

Oracle::Numbers Oracle::numbers(const std::optional<Results>& results) const {
  Numbers all;
  if (!results) return all;
  for (const host::Value& result : *results) all.push_back(numbers_of(memory_, result));
  return all;
}

Oracle::Numbers Oracle::run_best(const Feeds& feeds, bool is_wide) {
  return numbers(is_wide ? wide_->try_run(widened(memory_, feeds)) : plain_->try_run(feeds));
}

// How far each element moves with the inputs' last bits. What depends on a NaN may be anything.
Oracle::Numbers Oracle::leeway(const Feeds& feeds, const Numbers& best, bool is_wide, Inputs kind) {
  Numbers leeway = best;
  for (std::vector<double>& of_fetch : leeway) std::ranges::fill(of_fetch, 0);
  Numbers start = best;
  for (uint64_t draw = 0; draw < 4; ++draw) {
    Feeds others = copied(memory_, feeds);
    for (size_t input = 0; input < others.size(); ++input) {
      if (!is_real(others[input].value)) continue;
      const RandomStream stream(draw / 2 * others.size() + input);
      const double sign = draw % 2 == 0 ? 1 : -1;
      const double nudge = sign * nudge_for(others[input].value.type().dtype);
      edit(others[input].value, [&](double x, int64_t i) {
        if (kind == Inputs::with_nan) return std::isnan(x) ? sign * (draw < 2 ? 1e3 : 0.1) : x;
        return x * (stream.uniform(i) < 0.5 ? 1 + nudge : 1 - nudge);
      });
    }
    const Numbers moved = run_best(others, is_wide);
    for (size_t f = 0; f < moved.size(); ++f) {
      for (size_t i = 0; i < best[f].size(); ++i) {
        const bool is_alike = moved[f].size() == best[f].size();
        if (is_alike && kind == Inputs::with_nan && draw == 0 && std::isnan(best[f][i]))
          start[f][i] = moved[f][i];
        if (is_alike && is_same(moved[f][i], start[f][i])) continue;
        const double distance = is_alike ? std::abs(moved[f][i] - start[f][i]) : NAN;
        const bool is_open = kind == Inputs::with_nan || !std::isfinite(distance);
        leeway[f][i] = is_open ? INFINITY : std::max(leeway[f][i], 8 * distance);
      }
    }
  }
  return leeway;
}

std::string Oracle::compare(const Results& actual, const Numbers& plain, const Numbers& best,
                            const Numbers& leeway, Inputs kind) const {
  const bool is_finite = kind == Inputs::rounded || kind == Inputs::exact;
  for (size_t f = 0; f < actual.size(); ++f) {
    const DType dtype = actual[f].type().dtype;
    const bool is_gradient = f >= subject_.op.outputs.size();
    // Nothing defines the slope at infinity, or the rank of a NaN.
    if ((is_gradient && !is_finite) || (kind == Inputs::with_nan && !is_floating(dtype))) continue;
    const std::vector<double> got = numbers_of(memory_, actual[f]);
    const std::vector<double>& wanted = best[f];
    const std::vector<double>& usual =
        plain.empty() || plain[f].size() != got.size() ? wanted : plain[f];
    if (got.size() != usual.size()) continue;  // the two dtypes differ in what counts as equal
    const std::vector<double>& centre = wanted.size() == got.size() ? wanted : usual;
    const bool has_leeway = !leeway.empty() && leeway[f].size() == got.size();
    const Rule rule{kind, traits_.is_elementwise && !is_gradient,
                    !is_finite && traits_.works_in_tiles &&
                        !std::ranges::all_of(centre, [](double x) { return std::isfinite(x); }),
                    highest_of(dtype), has_leeway};
    const double relative =
        is_floating(dtype) ? std::max(subject_.tolerance.relative, rounding_of(dtype)) : 0;
    // A sum's error follows its terms, which may be larger than the sum.
    const double largest = largest_of(centre);
    double common = relative * (rule.is_strict ? std::min(largest, 1.0) : largest);
    if (is_floating(dtype)) common += subject_.tolerance.absolute + least_of(dtype);
    if (is_floating(dtype) && !rule.is_strict) {
      std::vector<double> errors(got.size());
      std::ranges::transform(usual, centre, errors.begin(), std::minus());
      common += 2 * largest_of(errors) + (has_leeway ? largest_of(leeway[f]) : 0);
    }
    for (size_t i = 0; i < got.size(); ++i) {
      const auto fits = [&](double expected) {
        const double own = std::isfinite(expected) ? relative * std::abs(expected) : 0;
        return rule.allows(got[i], expected, common + own + (has_leeway ? leeway[f][i] : 0));
      };
      if (fits(centre[i]) || fits(usual[i])) continue;
      return concat(subject_.noun_for(f), ": element ", i, " is ", static_cast<float>(got[i]),
                    ", expected ", static_cast<float>(centre[i]));
    }
  }
  return "";
}

std::string Oracle::judge(const Feeds& feeds, const Results& actual, Inputs kind) {
  const std::optional<Results> results = plain_ ? plain_->try_run(feeds) : std::nullopt;
  if (plain_ && !results) return "";
  const std::string source =
      plain_ ? "it differs from the reference; " : "it differs from float64; ";
  for (size_t f = 0; results && f < actual.size(); ++f) {
    const host::ValueType& type = (*results)[f].type();
    if (type.kind != OPD_TENSOR || kind == Inputs::with_nan) continue;
    if (actual[f].type().dtype != type.dtype || actual[f].shape() != type.shape)
      return concat(source, subject_.noun_for(f), " is ", actual[f].type(), ", expected ", type);
  }
  const Numbers plain = numbers(results);
  if (results && compare(actual, plain, plain, {}, kind).empty()) return "";
  const Numbers wide = wide_ ? run_best(feeds, true) : Numbers();
  const Numbers& best = wide.empty() ? plain : wide;
  if (best.empty()) return "";
  std::string report = compare(actual, plain, best, {}, kind);
  if (!report.empty() && kind != Inputs::exact)
    report = compare(actual, plain, best, leeway(feeds, best, !wide.empty(), kind), kind);
  return report.empty() ? "" : source + report;
}

Traits traits_of(const Lab& lab, const Lab* reference, const Subject& sample,
                 const Results& results) {
  Traits traits{.is_elementwise = sample.forward.operators.size() == 1,
                .works_in_tiles = sample.forward.operators.size() > 1};
  for (const host::Operator& op : sample.forward.operators) {
    const host::OperatorEntry& definition = *lab.host.registry().find(host::OperatorKey::of(op));
    traits.is_elementwise = traits.is_elementwise && definition.is(OPD_OPERATOR_ELEMENTWISE);
    traits.is_random = traits.is_random || definition.is(OPD_OPERATOR_RANDOM);
    // Windows and a second operand make a convolution.
    traits.works_in_tiles =
        traits.works_in_tiles ||
        (definition.find_attribute("strides") != nullptr && op.inputs.size() > 1);
  }
  const auto is_narrow = [](const NamedValue& feed) {
    return is_real(feed.value) && feed.value.type().dtype != DType::float64;
  };
  if (traits.is_random || std::ranges::none_of(sample.feeds, is_narrow)) return traits;
  const Lab& place = reference != nullptr ? *reference : lab;
  if (!Trial(place, sample).try_run(widened(lab.memory, sample.feeds))) return traits;
  Traits wide = traits;
  wide.has_float64 = true;
  // An operator on bits, say, means something else there.
  return Oracle(place, nullptr, sample, wide).judge(sample.feeds, results, Inputs::rounded).empty()
             ? wide
             : traits;
}

}  // namespace opdock::conformance
