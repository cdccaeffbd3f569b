#include <cmath>

#include "compute/indices.hpp"
#include "compute/parallel.hpp"
#include "loss/weighted_loss.hpp"
#include "simd/arithmetic.hpp"
#include "simd/rows.hpp"
#include "simd/segments.hpp"

namespace opdock::cpu {
namespace {

void declare(Definition& definition) {
  definition.with(Rows::declare_axis)
      .with(declare_scale)
      .attribute("label_prob", 0, "Labels are rows of probabilities, not class numbers.")
      .attribute("average_by_batch_size", 0,
                 "Divide by the number of rows, not by the sum of the weights.");
}

void expect_labels(const InferContext& c, bool has_weights) {
  const Rows rows = Rows::from(c.integer("axis"), c.shape(0));
  require(rows.width != 0 || agree(rows.count, 0), "the logits ", c.shape(0), " have no classes");
  if (c.flag("label_prob")) {
    c.expect_dtype(1, DType::float32);
    c.expect_count(1, c.input(0).count(), "one for each logit");
    if (c.input(1).rank() == c.input(0).rank()) c.expect_shape(1, c.shape(0));
  } else {
    c.expect_integers(1);
    c.expect_count(1, rows.count, "one label for each row");
  }
  if (has_weights) c.expect_count(2, rows.count, "one weight for each row");
}

// float16 is computed in float32, on copies.
const float* widened_input(const RunContext& c, int input) {
  const Tensor x = c.input(input);
  if (x.dtype() == DType::float32) return x.data<float>();
  auto* wide = c.scratch<float>(x.count());
  segment_loops().widen(x.data<Half>(), wide, x.count());
  return wide;
}

float* wide_output(const RunContext& c, int output) {
  const MutableTensor y = c.output(output);
  return y.dtype() == DType::float32 ? y.data<float>() : c.scratch<float>(y.count());
}

void finish_output(const RunContext& c, int output, const float* wide) {
  const MutableTensor y = c.output(output);
  if (y.dtype() == DType::float16) segment_loops().narrow(wide, y.data<Half>(), y.count());
}

// The labels and weights of one run, checked.
struct Targets {
  Rows rows;
  IndexList labels;
  const float* probabilities = nullptr;
  const float* weights = nullptr;
  double factor = 0;  // on the weighted sum of the rows' losses

  float weight(int64_t row) const { return weights == nullptr ? 1 : weights[row]; }
};

class LossKernel : SoftmaxLossSettings {
 public:
  explicit LossKernel(const KernelSetup& setup) : SoftmaxLossSettings(setup) {}

 protected:
  Targets read_targets(const RunContext& c, bool has_weights) const {
    Targets t{Rows::from(axis, c.input(0).shape())};
    if (c.input(1).dtype() == DType::float32) {
      t.probabilities = c.in<float>(1);
    } else {
      t.labels = checked_indices(c.input(1), t.rows.width, "label");
    }
    auto divisor = static_cast<double>(t.rows.count);
    if (has_weights) t.weights = widened_input(c, 2);
    if (has_weights && !divides_by_rows) {
      divisor = 0;
      for (int64_t row = 0; row < t.rows.count; ++row) divisor += t.weights[row];
    }
    t.factor = loss_factor(scale, divisor);
    return t;
  }
};

double soft_label_loss(const float* x, const float* label, int64_t width, SoftmaxNorm norm,
                       int64_t row) {
  double total = 0;
  double loss = 0;
  for (int64_t i = 0; i < width; ++i) {
    require(label[i] >= 0, "the label probability ", label[i], " in row ", row,
            " is not in [0, 1]");
    total += label[i];
    if (label[i] > 0) loss += label[i] * static_cast<double>(norm.peak - x[i]);
  }
  require(std::abs(total - 1) < kLabelSumTolerance, "the label probabilities of row ", row,
          " add up to ", total, ", not to 1");
  return loss + total * std::log(norm.sum);
}

class SoftmaxWithLoss : public LossKernel {
 public:
  using LossKernel::LossKernel;

  void run(const RunContext& c) const {
    const Targets t = read_targets(c, c.input_count() == 3);
    const int64_t width = t.rows.width;
    const auto softmax = row_loops().softmax;
    const float* logits = widened_input(c, 0);
    float* p = wide_output(c, 0);
    const double sum =
        parallel_sum(c, t.rows.count, rows_per_piece(width), [&](int64_t begin, int64_t end) {
          double piece = 0;
          for (int64_t row = begin; row < end; ++row) {
            const float* x = logits + row * width;
            const SoftmaxNorm norm =
                softmax(x, p + row * width, width, row + 1 < t.rows.count ? x + width : x);
            const double term =
                t.probabilities != nullptr
                    ? soft_label_loss(x, t.probabilities + row * width, width, norm, row)
                    : std::log(norm.sum) + (norm.peak - x[t.labels[row]]);
            // A row of weight 0 is left out, not multiplied: its loss may be NaN.
            if (t.weight(row) != 0) piece += t.weight(row) * term;
          }
          return piece;
        });
    float* loss = wide_output(c, 1);
    *loss = static_cast<float>(t.factor == 0 ? 0 : sum * t.factor);
    finish_output(c, 0, p);
    finish_output(c, 1, loss);
  }
};

class SoftmaxWithLossGradient : public LossKernel {
 public:
  using LossKernel::LossKernel;

  void run(const RunContext& c) const {
    const Targets t = read_targets(c, c.input_count() == 5);
    const int64_t width = t.rows.width;
    const ArithmeticLoops& loops = arithmetic_loops();
    const double common = t.factor * *widened_input(c, c.input_count() - 1);
    const float* probabilities = widened_input(c, c.input_count() - 2);
    float* gradient = wide_output(c, 0);
    for_each_row(c, t.rows.count, width, [&](int64_t row) {
      const float* p = probabilities + row * width;
      float* dx = gradient + row * width;
      const float factor = gradient_factor(common, t.weight(row));
      if (factor == 0) {
        std::fill_n(dx, width, 0.0F);
      } else if (t.probabilities != nullptr) {
        map(loops.weighted_sum, {factor, -factor}, {p, t.probabilities + row * width}, {dx}, width);
      } else {
        const float at_label = (p[t.labels[row]] - 1) * factor;
        map(loops.multiply.scalar_right, {factor}, {p}, {dx}, width);
        dx[t.labels[row]] = at_label;
      }
    });
    finish_output(c, 0, gradient);
  }
};

}  // namespace

void add_softmax_with_loss(Registry& r) {
  r.define("SoftmaxWithLoss",
           "Softmax, and the weighted mean of the rows' cross entropy. With no weight at all, the "
           "loss is 0.")
      .input("X", "Logits.")
      .input("label", "A class for each row, or with label_prob the shape of X.")
      .input("weights", "One for each row.", kOptional)
      .output("P", "Probabilities.")
      .output("loss", "A scalar.")
      .with(declare)
      .infer([](const InferContext& c) {
        expect_labels(c, c.input_count() == 3);
        c.output_like(0, 0);
        c.output(1, c.dtype(0), {});
      })
      .gradient(emit_loss_gradient);
  r.kernel<SoftmaxWithLoss>("SoftmaxWithLoss",
                            {kFloat32 | kFloat16, kIndex | kFloat32, kFloat32 | kFloat16});

  define_loss_gradient(r, "SoftmaxWithLossGradient").with(declare).infer([](const InferContext& c) {
    expect_labels(c, c.input_count() == 5);
    infer_loss_gradient(c);
  });
  r.kernel<SoftmaxWithLossGradient>("SoftmaxWithLossGradient",
                                    {kFloat32 | kFloat16, kIndex | kFloat32, kFloat32 | kFloat16});
}

}  // namespace opdock::cpu
