// Running sums and products.
#include <cmath>

#include "compute/dtypes.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"
#include "opdock/standard/elementwise.hpp"

namespace opdock::cpu {
namespace {

enum class Running { sum, product, log_sum_exp };

template <Running R, class T>
T run_on(T so_far, T x) {
  if constexpr (R == Running::log_sum_exp) {
    if (so_far == x) return x + std::log(2.0);  // also for two infinities
    const T larger = so_far > x ? so_far : x;
    return larger + std::log1p(std::exp(-std::abs(so_far - x)));
  } else {
    return compute(R == Running::sum ? Operation::add : Operation::multiply, so_far, x);
  }
}

template <Running R>
class Cumulative {
 public:
  explicit Cumulative(const KernelSetup& setup)
      : is_exclusive_(setup.flag("exclusive")), is_reversed_(setup.flag("reverse")) {}

  void run(const RunContext& c) const {
    const auto typed = [&]<class T>(T) { accumulate<T>(c); };
    if constexpr (R == Running::log_sum_exp) {
      visit_reals(c.input(0).dtype(), typed);
    } else {
      visit_wide_numbers(c.input(0).dtype(), typed);
    }
  }

 private:
  static constexpr int64_t kStrip = 256;

  template <class T>
  void accumulate(const RunContext& c) const {
    // A float would stop growing after 2^24 equal terms.
    using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;
    const Shape shape = c.input(0).shape();
    const int axis = canonical_axis(c.input(1).integer(0), shape.rank());
    const int64_t length = shape[axis];
    const int64_t inner = shape.count(axis + 1);
    const int64_t strips = ceil_div(inner, kStrip);
    const T* x = c.in<T>(0);
    T* y = c.out<T>(0);
    for_each_row(
        c, shape.count(0, axis) * strips, length * std::min(inner, kStrip), [&](int64_t item) {
          const int64_t column = item % strips * kStrip;
          const int64_t width = std::min(kStrip, inner - column);
          Total totals[kStrip];
          std::fill_n(totals, width,
                      R == Running::log_sum_exp ? -std::numeric_limits<Total>::infinity()
                                                : Total{R == Running::product});
          for (int64_t step = 0; step < length; ++step) {
            const int64_t at =
                (item / strips * length + (is_reversed_ ? length - 1 - step : step)) * inner +
                column;
            for (int64_t i = 0; i < width; ++i) {
              const Total before = totals[i];
              totals[i] = run_on<R, Total>(before, x[at + i]);
              y[at + i] = static_cast<T>(is_exclusive_ ? before : totals[i]);
            }
          }
        });
  }

  bool is_exclusive_;
  bool is_reversed_;
};

template <Running R>
void differentiate_running(const Backward& b) {
  const auto run_back = [&](const char* type, const char* terms) {
    return b.emit(type, {terms, b.x(1)}, 1, {{"reverse", !b.flag("reverse")}}, true).front();
  };
  if (R == Running::sum) return b.give(0, run_back("CumSum@2", b.dy()));
  if (R == Running::product) {
    // Only the first zero has a slope that the results do not show.
    const char* is_zero = b.is_zero(b.x());
    const char* earlier =
        b.emit("CumSum@2", {b.cast(is_zero), b.x(1)}, 1, {{"exclusive", 1}}, true).front();
    const char* is_first = b("And@2", is_zero, b.is_zero(earlier));
    const auto terms = [&](const char* y) { return run_back("CumSum@2", b("Mul", b.dy(), y)); };
    const auto one_for = [&](const char* chosen) {
      return b("Where@2", chosen, b.number(1), b.x());
    };
    return b.give(0, b("Where@2", is_first, terms(b.again({one_for(is_first)})),
                       b("Div", terms(b.y()), one_for(is_zero))));
  }
  // The sum of dy exp(x - y), in logarithms, and so for each sign by itself. In float32, a large y
  // would have too few digits left for that difference.
  const auto number = [&](double value) { return scalar(b, value, DType::float64); };
  const char* nothing = number(-HUGE_VAL);
  const char* x = converted(b, b.x(), DType::float64);
  const char* y = b.again({x});
  const auto part = [&](const char* dy) {
    const char* counts = b("And@2", b("GT@2", dy, number(0)), b("GT@2", y, nothing));
    const char* logs = b("Where@2", counts, b("Sub", b("Log", dy), y), nothing);
    return b("Exp", b("Add", x, run_back("LogCumSumExp@2", logs)));
  };
  const char* dy = converted(b, b.dy(), DType::float64);
  b.give(0, b.cast(b("Sub", part(dy), part(b("Negative", dy)))));
}

template <Running R>
void add_running(Registry& r, const char* name, const char* doc) {
  r.define(name, doc)
      .input("X", "At least one axis.")
      .input("axis", "One integer.")
      .output("Y", "The shape of X.")
      .attribute("exclusive", 0, "Leave out each element itself.")
      .attribute("reverse", 0, "Start from the end.")
      .may_run_in_place(0, 0)
      .expand(widen_numbers)
      .infer([](const InferContext& c) {
        c.expect_count(1, 1, "a single axis");
        c.output_like(0, 0);
      })
      .gradient(backward<differentiate_running<R>>, inputs_at({0}));
  r.kernel<Cumulative<R>>(name, {R == Running::log_sum_exp ? kReals : kWideNumbers, kIndex});
}

}  // namespace

void add_cumulative(Registry& r) {
  add_running<Running::sum>(r, "CumSum@2", "The running sum along an axis.");
  add_running<Running::product>(r, "CumProd@2", "The running product along an axis.");
  add_running<Running::log_sum_exp>(
      r, "LogCumSumExp@2", "The logarithm of the running sum of exp(x), without overflow.");
}

}  // namespace opdock::cpu
