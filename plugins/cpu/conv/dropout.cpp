#include "opdock/standard/dropout.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

struct Masking : DropoutSettings {
  using DropoutSettings::DropoutSettings;

  void apply(const float* x, const bool* mask, float* y, int64_t begin, int64_t end) const {
    const float factors[] = {0, factor()};
    for (int64_t i = begin; i < end; ++i) y[i] = x[i] * factors[mask[i] ? 1 : 0];
  }
};

struct Dropout : Masking {
  using Masking::Masking;

  void run(const RunContext& c) const {
    const int64_t count = c.input(0).count();
    if (is_test) {
      if (c.wants(0)) parallel_copy(c, c.in<float>(0), c.out<float>(0), count);
      if (c.wants(1)) parallel_fill(c, c.out<bool>(1), count, true);
      return;
    }
    bool* mask = c.wants(1) ? c.out<bool>(1) : c.scratch<bool>(count);
    const RandomStream stream(c.seed());
    c.parallel_for(count, kGrain / 4, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) mask[i] = keeps(stream, i);
      if (c.wants(0)) apply(c.in<float>(0), mask, c.out<float>(0), begin, end);
    });
  }
};

struct DropoutGrad : Masking {
  using Masking::Masking;

  void run(const RunContext& c) const {
    if (is_test) return parallel_copy(c, c.in<float>(0), c.out<float>(0), c.input(0).count());
    c.parallel_for(c.input(0).count(), kGrain, [&](int64_t begin, int64_t end) {
      apply(c.in<float>(0), c.in<bool>(1), c.out<float>(0), begin, end);
    });
  }
};

}  // namespace

void add_dropout(Registry& r) {
  r.define("Dropout", "Zeroes elements at random, and scales the others by 1 / (1 - ratio).")
      .input("X", "Any shape.")
      .output("Y", "The shape of X.")
      .output("mask", "True where an element is kept. The gradient needs it.", kOptional)
      .with(Masking::declare)
      .may_run_in_place(0, 0)
      .random()
      .infer([](const InferContext& c) {
        c.output_like(0, 0);
        c.output(1, DType::boolean, c.shape(0));
      })
      .gradient([](const GradientContext& g) {
        if (g.flag("is_test")) return g.pass_gradient(0, g.output_gradient(0));
        require(g.output_count() == 2, "its gradient needs the mask as a second output");
        g.emit("DropoutGrad", {g.output_gradient(0), g.output(1)}, {g.input_gradient(0)});
      });
  r.kernel<Dropout>("Dropout", {kFloat32}).skips_unread_outputs();

  r.define("DropoutGrad", "The gradient of Dropout.")
      .input("dY", "The gradient of the result.")
      .input("mask", "Not needed with is_test.", kOptional)
      .output("dX", "The gradient of X.")
      .with(Masking::declare)
      .may_run_in_place(0, 0)
      .infer([](const InferContext& c) {
        require(c.flag("is_test") || c.input_count() == 2, "the mask is missing");
        if (!c.flag("is_test")) c.expect_shape(1, c.shape(0));
        c.output_like(0, 0);
      });
  r.kernel<DropoutGrad>("DropoutGrad", {kFloat32, DType::boolean});
}

}  // namespace opdock::cpu
