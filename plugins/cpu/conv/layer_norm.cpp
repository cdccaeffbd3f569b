#include <cmath>

#include "compute/moments.hpp"
#include "compute/parallel.hpp"
#include "compute/reduction.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/rows.hpp"
#include "simd/arithmetic.hpp"
#include "simd/normalization.hpp"
#include "simd/rows.hpp"

namespace opdock::cpu {
namespace {

void declare_settings(Definition& definition) {
  definition.with(Rows::declare_axis)
      .attribute("epsilon", 1e-5, "Added to the variance.")
      .attribute("elementwise_affine", 0, "Each row is then scaled by gamma and shifted by beta.");
}

// Checks the inputs after X, which are gamma and beta. Returns the shape of a value for each row.
Shape infer_statistics(const InferContext& c, int x, int affine_inputs) {
  const int count = x + 1 + (c.flag("elementwise_affine") ? affine_inputs : 0);
  require(c.input_count() == count, "with elementwise_affine=", c.integer("elementwise_affine"),
          " it has ", count, " input(s)");
  const Shape shape = c.shape(x);
  const int axis = canonical_axis(c.integer("axis"), shape.rank());
  for (int i = x + 1; i < count; ++i) c.expect_count(i, shape.count(axis), "as many as a row");
  return shape.slice(0, axis).append(1);
}

class LayerNorm {
 public:
  explicit LayerNorm(const KernelSetup& setup)
      : axis_(setup.integer("axis")), epsilon_(setup.real("epsilon")) {}

  void run(const RunContext& c) const {
    const Rows rows = Rows::from(axis_, c.input(0).shape());
    const RowLoops& loops = row_loops();
    const float* gamma = c.in<float>(1);
    const float* beta = c.in<float>(2);
    const ScalarLoop finish =
        gamma == nullptr ? arithmetic_loops().normalise_by_scalars : normalization_loops().affine;
    float* means = c.out<float>(1);
    float* deviations = c.out<float>(2);
    for_each_row(c, rows.count, rows.width, [&](int64_t row) {
      const float* x = c.in<float>(0) + row * rows.width;
      const Moments moments = moments_of(loops, x, rows.width);
      const auto deviation = static_cast<float>(std::sqrt(moments.variance() + epsilon_));
      const float inverse = 1 / deviation;
      map(finish, {moments.centre(), inverse, -moments.remainder() * inverse}, {x, gamma, beta},
          {c.out<float>(0) + row * rows.width}, rows.width);
      if (means != nullptr) means[row] = moments.centre();
      if (deviations != nullptr) deviations[row] = deviation;
    });
  }

 private:
  int64_t axis_;
  float epsilon_;
};

// dY, Y, mean, std, X, gamma
class LayerNormGradient {
 public:
  explicit LayerNormGradient(const KernelSetup& setup) : axis_(setup.integer("axis")) {}

  static void infer(const InferContext& c) {
    const int64_t rows = infer_statistics(c, 4, 1).count();
    const int outputs = c.input_count() == 6 ? 3 : 1;
    require(c.output_count() == outputs, "it should have ", outputs, " output(s)");
    c.expect_like(0, 4);
    for (const int input : {2, 3}) c.expect_count(input, rows, "one for each row");
    c.output_like(0, 4);
    for (int i = 1; i < outputs; ++i) c.output_like(i, 5);
  }

  void run(const RunContext& c) const {
    const Rows rows = Rows::from(axis_, c.input(4).shape());
    const int64_t width = rows.width;
    const float* dy = c.in<float>(0);
    const float* mean = c.in<float>(2);
    const float* deviation = c.in<float>(3);
    const float* x = c.in<float>(4);
    const float* gamma = c.in<float>(5);
    float* dx = c.out<float>(0);
    // Each block of rows has sums of its own for dgamma and dbeta, so that X and dY are read once.
    const int64_t block = std::clamp<int64_t>(rows.count / 8, 1, 256);
    const int64_t blocks = width == 0 ? 0 : ceil_div(rows.count, block);
    float* on_gamma = c.scratch<float>(gamma == nullptr ? 0 : blocks * width);
    float* on_beta = c.scratch<float>(gamma == nullptr ? 0 : blocks * width);
    const ArithmeticLoops& loops = arithmetic_loops();
    const RowLoops& sums = row_loops();
    const ScalarLoop add_terms = normalization_loops().add_affine_terms;
    for_each_row(c, blocks, block * width, [&](int64_t index) {
      float* dgamma = gamma == nullptr ? nullptr : on_gamma + index * width;
      float* dbeta = gamma == nullptr ? nullptr : on_beta + index * width;
      if (gamma != nullptr) std::fill_n(dgamma, width, 0.0F), std::fill_n(dbeta, width, 0.0F);
      for (int64_t row = index * block; row < std::min((index + 1) * block, rows.count); ++row) {
        const int64_t at = row * width;
        // The standardised row is (x - mean) inverse + shift.
        const float inverse = 1 / deviation[row];
        const float share = inverse / static_cast<float>(width);
        const float shift =
            needs_remainder(mean[row], inverse)
                ? -static_cast<float>(sums.deviations(x + at, mean[row], width).sum) * share
                : 0;
        if (gamma != nullptr) {
          map(add_terms, {mean[row], inverse, shift}, {x + at, dy + at, gamma, dgamma, dbeta},
              {dx + at, dgamma, dbeta}, width);
        }
        const float* slope = (gamma == nullptr ? dy : dx) + at;
        const float sum = sums.sum(slope, width);
        const float along = sums.dot(x + at, mean[row], slope, 0, width) * inverse + shift * sum;
        map(loops.normalise_and_add_by_scalars,
            {mean[row], -along * inverse * share, -(sum + along * shift) * share, inverse},
            {x + at, slope}, {dx + at}, width);
      }
    });
    if (gamma == nullptr) return;
    reduce(c, Reduction::sum, on_gamma, {blocks, width}, c.out<float>(1), {1, width});
    reduce(c, Reduction::sum, on_beta, {blocks, width}, c.out<float>(2), {1, width});
  }

 private:
  int64_t axis_;
};

}  // namespace

void add_layer_norm(Registry& r) {
  r.define("LayerNorm", "Standardises each row.")
      .input("X", "Everything from `axis` on is one row.")
      .input("gamma", "With elementwise_affine.", kOptional)
      .input("beta", "Likewise.", kOptional)
      .output("Y", "The shape of X.")
      .output("mean", "Of each row. No gradient flows back from it, nor from std.")
      .output("std", "sqrt(variance + epsilon).")
      .with(declare_settings)
      .may_run_in_place(0, 0)
      .infer([](const InferContext& c) {
        const Shape statistics = infer_statistics(c, 0, 2);
        c.output_like(0, 0);
        c.output(1, c.dtype(0), statistics);
        c.output(2, c.dtype(0), statistics);
      })
      .gradient([](const GradientContext& g) {
        Names inputs{g.output_gradient(0), g.output(0), g.output(1), g.output(2), g.input(0)};
        if (g.input_count() > 1) inputs.push_back(g.input(1));
        g.emit("LayerNormGradient", inputs, g.input_gradients());
      });
  r.kernel<LayerNorm>("LayerNorm", {kFloat32});

  r.define("LayerNormGradient", "The gradient of LayerNorm.")
      .input("dY", "The gradient of the result.")
      .input("Y", "What the forward operator gave.", kShapeOnly)
      .input("mean", "What the forward operator gave.")
      .input("std", "What the forward operator gave.")
      .input("X", "As for the forward operator.")
      .input("gamma", "With elementwise_affine.", kOptional)
      .output("dX", "The gradient of X.")
      .output("dgamma", "Likewise.", kOptional)
      .output("dbeta", "Likewise.", kOptional)
      .with(declare_settings)
      .infer(LayerNormGradient::infer);
  r.kernel<LayerNormGradient>("LayerNormGradient", {kFloat32});
}

}  // namespace opdock::cpu
