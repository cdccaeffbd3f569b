#include <cmath>

#include "subtle.hpp"

namespace subtle {
namespace {

using namespace opdock;

template <class Formula>
void map(const RunContext& c, const Formula& formula) {
  std::ranges::transform(c.input(0).elements<float>(), c.out<float>(0), formula);
}

void relu(const RunContext& c) {
  const bool drops_nan = has("nan_dropped");
  map(c, [&](float x) { return x < 0 || (drops_nan && std::isnan(x)) ? 0 : x; });
}

void negative(const RunContext& c) {
  const bool loses_sign = has("zero_unsigned");
  map(c, [&](float x) { return loses_sign && x == 0 ? 0 : -x; });
}

void tanh(const RunContext& c) {
  const bool overflows = has("overflow_in_engine");
  map(c, [&](float x) {
    return overflows ? std::expm1(2 * x) / (std::exp(2 * x) + 1) : std::tanh(x);
  });
}

class LeakyRelu {
 public:
  explicit LeakyRelu(const KernelSetup& setup)
      : alpha_(has("attribute_ignored") ? 0.01F : static_cast<float>(setup.real("alpha"))) {}
  void run(const RunContext& c) const {
    map(c, [&](float x) { return x < 0 ? alpha_ * x : x; });
  }

 private:
  float alpha_;
};

// Of a matrix's rows.
struct ArgMax {
  explicit ArgMax(const KernelSetup& setup) {
    const int64_t axis = setup.integer("axis");
    if (setup.input(0).rank() != 2 || (axis != 1 && axis != -1)) decline("it takes rows");
  }
  static void run(const RunContext& c) {
    const int64_t width = c.input(0).dim(1);
    const bool takes_last = has("ties_to_last");
    for (int64_t row = 0; row < c.input(0).dim(0); ++row) {
      const float* x = c.in<float>(0) + row * width;
      int64_t best = 0;
      for (int64_t i = 1; i < width; ++i)
        best = x[i] > x[best] || (takes_last && x[i] == x[best]) ? i : best;
      c.out<int64_t>(0)[row] = best;
    }
  }
};

// In float64, which is more exact than the default kernel.
struct SumElements {
  explicit SumElements(const KernelSetup& setup) {
    if (setup.flag("average")) decline("it only sums");
  }
  static void run(const RunContext& c) {
    const bool is_narrow = has("long_sum_in_engine");
    double sum = 0;
    for (const float x : c.input(0).elements<float>())
      sum = is_narrow ? static_cast<float>(sum + x) : sum + x;
    *c.out<float>(0) = static_cast<float>(sum);
  }
};

// Of a vector. Its gradient is the default's, which refuses what this may not.
struct Gather {
  explicit Gather(const KernelSetup& setup) {
    if (setup.input(0).rank() != 1 || setup.integer("axis") != 0 || setup.has("wrap_indices") ||
        setup.flag("match_outer"))
      decline("it takes a vector");
  }
  static void run(const RunContext& c) {
    const int64_t size = c.input(0).count();
    for (int64_t i = 0; i < c.input(1).count(); ++i) {
      const int64_t given = c.in<int64_t>(1)[i];
      const int64_t index = has("engine_cuts_index") ? static_cast<int32_t>(given) : given;
      require(index >= -size && index < size, "an index is out of range");
      c.out<float>(0)[i] = c.in<float>(0)[index < 0 ? index + size : index];
    }
  }
};

}  // namespace

void add_engines(Registry& r) {
  r.kernel<relu>("Relu", {kFloat32}).engine("SUBTLE");
  r.kernel<negative>("Negative", {kFloat32}).engine("SUBTLE");
  r.kernel<tanh>("Tanh", {kFloat32}).engine("SUBTLE");
  r.kernel<LeakyRelu>("LeakyRelu", {kFloat32}).engine("SUBTLE");
  r.kernel<ArgMax>("ArgMax", {kFloat32}).engine("SUBTLE");
  r.kernel<SumElements>("SumElements", {kFloat32}).engine("SUBTLE");
  r.kernel<Gather>("Gather", {kFloat32, kInt64}).engine("SUBTLE");
  if (has("misspelt_operator")) r.kernel<relu>("UnsortedSegmentsSum", {kFloat32});
}

}  // namespace subtle
