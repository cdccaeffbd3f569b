#include "opdock/standard/reductions.hpp"
#include "compute/broadcast.hpp"
#include "compute/reduction.hpp"
#include "opdock/plugin.hpp"
#include "simd/rows.hpp"

namespace opdock::cpu {
namespace {

enum class Kind { sum, mean, max };

template <Kind K>
class Reduce {
 public:
  explicit Reduce(const KernelSetup& setup) : axes_(setup, setup.input(0).rank()) {}

  void run(const RunContext& c) const {
    const Shape from = c.input(0).shape();
    const Shape to = axes_.reduced(from);
    float* y = c.out<float>(0);
    reduce(c, K == Kind::max ? Reduction::max : Reduction::sum, c.in<float>(0), from, y, to);
    if (K != Kind::mean) return;
    parallel_map(c, arithmetic_loops().multiply.scalar_right,
                 {mean_factor(from.count(), to.count())}, {y}, {y}, to.count());
  }

 private:
  ReducedAxes axes_;
};

// dY, X, Y
template <Kind K>
class ReduceGradient {
 public:
  explicit ReduceGradient(const KernelSetup& setup) : axes_(setup, setup.input(1).rank()) {}

  void run(const RunContext& c) const {
    const Shape full = c.input(1).shape();
    const Shape small = axes_.reduced(full);
    float* dx = c.out<float>(0);
    expand(c, c.in<float>(0), small, K == Kind::mean ? mean_factor(full.count(), small.count()) : 1,
           dx, full);
    if (K != Kind::max) return;
    auto* peaks = c.scratch<float>(full.count());
    expand(c, c.in<float>(2), small, 1, peaks, full);
    parallel_map(c, arithmetic_loops().where_equal, {}, {c.in<float>(1), peaks, dx}, {dx},
                 full.count());
  }

 private:
  ReducedAxes axes_;
};

template <Kind K>
void add_reduction(Registry& r, const char* name, const char* doc) {
  r.define(name, doc)
      .input("X", "Any shape.")
      .output("Y", "X with size 1 along those axes, or without them.")
      .with(ReducedAxes::declare)
      .infer([](const InferContext& c) {
        c.output(0, c.dtype(0),
                 ReducedAxes(c, c.input(0).rank()).reduced(c.shape(0), c.flag("keepdims")));
      })
      .gradient([](const GradientContext& g) {
        g.emit(concat(g.type(), "Gradient").c_str(),
               {g.output_gradient(0), g.input(0), g.output(0)}, {g.input_gradient(0)});
      });
  r.kernel<Reduce<K>>(name, {kFloat32});

  const char* gradient = r.keep(concat(name, "Gradient"));
  const uint32_t use = K == Kind::max ? 0 : kShapeOnly;
  r.define(gradient, K == Kind::max ? "Gives the whole gradient to every maximum."
                                    : "Spreads the gradient over the reduced axes.")
      .input("dY", "The gradient of the result.")
      .input("X", "As for the forward operator.", use)
      .input("Y", "What the forward operator gave.", use)
      .output("dX", "The gradient of X.")
      .with(ReducedAxes::declare)
      .infer([](const InferContext& c) {
        const int64_t results = ReducedAxes(c, c.input(1).rank()).reduced(c.shape(1)).count();
        c.expect_count(0, results, "one for each result");
        c.expect_count(2, results, "one for each result");
        c.output_like(0, 1);
      });
  r.kernel<ReduceGradient<K>>(gradient, {kFloat32});
}

template <bool Squares>
class Total {
 public:
  explicit Total(const KernelSetup& setup) : averages_(averages(setup)) {}

  void run(const RunContext& c) const {
    const int64_t count = c.input(0).count();
    const double sum = parallel_sum(c, count, kGrain / 4, [&](int64_t begin, int64_t end) {
      const float* x = c.in<float>(0) + begin;
      return Squares ? row_loops().dot(x, 0, x, 0, end - begin) : row_loops().sum(x, end - begin);
    });
    *c.out<float>(0) =
        static_cast<float>(averages_ && count > 0 ? sum / static_cast<double>(count) : sum);
  }

 private:
  bool averages_;
};

class TotalGradient {
 public:
  explicit TotalGradient(const KernelSetup& setup) : averages_(averages(setup)) {}

  void run(const RunContext& c) const {
    const int64_t count = c.output(0).count();
    parallel_fill(c, c.out<float>(0), count,
                  *c.in<float>(1) * (averages_ ? mean_factor(count, 1) : 1));
  }

 private:
  bool averages_;
};

void declare_average(Definition& definition) {
  definition.attribute("average", 0, "Divide by the number of elements.");
}

void emit_total_gradient(const GradientContext& g) {
  g.emit(concat(g.type(), "Gradient").c_str(), {g.input(0), g.output_gradient(0)},
         {g.input_gradient(0)});
}

template <bool Squares>
Definition& define_total(Registry& r, const char* name, const char* doc) {
  r.kernel<Total<Squares>>(name, {kFloat32});
  return r.define(name, doc)
      .input("X", "Any shape.")
      .output("Y", "A scalar.")
      .infer([](const InferContext& c) { c.output(0, c.dtype(0), {}); });
}

Definition& define_total_gradient(Registry& r, const char* name) {
  r.kernel<TotalGradient>(name, {kFloat32});
  return r.define(name, "Spreads the gradient over all elements.")
      .input("X", "As for the forward operator.", kShapeOnly)
      .input("dY", "The gradient of the result.")
      .output("dX", "The gradient of X.")
      .infer([](const InferContext& c) {
        c.expect_count(1, 1, "a single number");
        c.output_like(0, 0);
      });
}

}  // namespace

void add_reductions(Registry& r) {
  add_reduction<Kind::sum>(r, "ReduceSum", "The sum along some axes.");
  add_reduction<Kind::mean>(r, "ReduceMean", "The mean along some axes.");
  add_reduction<Kind::max>(r, "ReduceMax", "The maximum along some axes.");

  define_total<false>(r, "AveragedLoss", "The mean of all elements; 0 if there are none.")
      .gradient(emit_total_gradient);
  define_total_gradient(r, "AveragedLossGradient");
  define_total<false>(r, "SumElements", "The sum of all elements.")
      .with(declare_average)
      .gradient(emit_total_gradient);
  define_total_gradient(r, "SumElementsGradient").with(declare_average);
  define_total<true>(r, "SumSqrElements", "The sum of all elements' squares.")
      .with(declare_average)
      .gradient([](const GradientContext& g) {
        const char* slope = g.temporary();
        g.emit("SumElementsGradient", {g.input(0), g.output_gradient(0)}, {slope});
        g.emit_plain("Mul", {slope, g.input(0)}, {slope});
        g.emit_plain("Scale", {slope}, {g.input_gradient(0)}, {{"scale", 2.0}});
      });
}

}  // namespace opdock::cpu
