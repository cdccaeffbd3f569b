#include <cmath>

#include "compute/dtypes.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

template <class T>
int64_t range_length(T start, T limit, T step) {
  require(step != 0, "the step is 0");
  if (!(step > 0 ? start < limit : start > limit)) return 0;
  double length = 0;
  if constexpr (std::is_floating_point_v<T>) {
    length = std::ceil((double{limit} - start) / step);
  } else {
    const auto distance = [](int64_t a, int64_t b) {
      return static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b));
    };
    const uint64_t whole_steps = (distance(start, limit) - 1) / distance(0, step);
    length = static_cast<double>(whole_steps) + 1;
  }
  require(length < 0x1p53, "the range from ", start, " to ", limit, " is too long");
  return static_cast<int64_t>(length);
}

void infer_range(const InferContext& c) {
  bool is_known = true;
  for (int i = 0; i < 3; ++i) {
    c.expect_dtype(i, c.dtype(0));
    c.expect_count(i, 1, "a single number");
    is_known = is_known && c.input(i).has_contents();
  }
  int64_t length = kUnknown;
  if (is_known && size_of(c.dtype(0)) >= 4) {
    visit_among<float, double, int32_t, int64_t>(c.dtype(0), [&]<class T>(T) {
      length = range_length(*c.input(0).data<T>(), *c.input(1).data<T>(), *c.input(2).data<T>());
    });
  }
  c.output(0, c.dtype(0), {length});
}

void count_up(const RunContext& c) {
  visit_among<float, double, int32_t, int64_t>(c.output(0).dtype(), [&]<class T>(T) {
    using Exact = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
    const auto start = static_cast<Exact>(*c.in<T>(0));
    const auto step = static_cast<Exact>(*c.in<T>(2));
    T* y = c.out<T>(0);
    for (int64_t i = 0, count = c.output(0).count(); i < count; ++i)
      y[i] = static_cast<T>(start + static_cast<Exact>(i) * step);
  });
}

}  // namespace

void add_range(Registry& r) {
  r.define("Range@2", "start, start + step, and so on, up to the limit and without it.")
      .input("start", "One number.", kReadByInference)
      .input("limit", "One number of that dtype.", kReadByInference)
      .input("step", "Likewise; it may be negative.", kReadByInference)
      .output("Y", "A vector.")
      .expand(widen_numbers)
      .infer(infer_range)
      .no_gradient();
  r.kernel<count_up>("Range@2", {kReals | kIndex});
}

}  // namespace opdock::cpu
