#include <cfenv>
#include <clocale>
#include <cmath>
#include <numeric>
#include <utility>

#include "subtle.hpp"

namespace subtle {
namespace {

using namespace opdock;

// x sigmoid(x), in pieces.
class Silu {
 public:
  explicit Silu(const KernelSetup&) {}

  void run(const RunContext& c) {
    if (has("mode_left")) std::fesetround(FE_UPWARD);
    if (has("mode_reset")) std::fesetround(FE_TONEAREST);
    if (has("locale_set")) std::setlocale(LC_ALL, "C.UTF-8");
    const float* x = c.in<float>(0);
    const int64_t count = c.input(0).count();
    if (has("cached_by_address")) {
      if (x != address_ || std::ssize(copy_) != count || copy_[0] != x[0])
        copy_.assign(x, x + count);
      address_ = std::exchange(x, copy_.data());
    }
    if (has("needs_alignment") && count >= 8 && reinterpret_cast<uintptr_t>(x) % 32 != 0)
      std::abort();
    const bool restarts = has("piece_from_start");
    const bool overflows = has("overflow");
    c.parallel_for(count, 1 << 18, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const float v = x[restarts ? i - begin : i];
        const float e = std::exp(overflows ? v : -std::abs(v));
        c.out<float>(0)[i] = v * ((overflows || v < 0 ? e : 1) / (1 + e));
      }
    });
  }

 private:
  const float* address_ = nullptr;
  std::vector<float> copy_;
};

// The variance of a matrix's columns or rows.
class Variance {
 public:
  explicit Variance(const KernelSetup& setup) : axis_(setup.integer("axis")) {}

  void run(const RunContext& c) const {
    const bool is_of_rows = axis_ == 1 || (axis_ == -1 && !has("negative_axis"));
    const int64_t width = c.input(0).dim(1);
    const int64_t terms = c.input(0).dim(is_of_rows ? 1 : 0);
    for (int64_t at = 0; at < c.output(0).count(); ++at) {
      const float* x = c.in<float>(0) + (is_of_rows ? at * width : at);
      const int64_t step = is_of_rows ? 1 : width;
      double sum = 0;
      double squares = 0;
      for (int64_t i = 0; i < terms; ++i) sum += x[i * step];
      const double mean = sum / static_cast<double>(terms);
      const double centre = has("one_pass_variance") ? 0 : mean;
      for (int64_t i = 0; i < terms; ++i) squares += std::pow(x[i * step] - centre, 2);
      c.out<float>(0)[at] = static_cast<float>(squares / static_cast<double>(terms)) -
                            static_cast<float>(std::pow(mean - centre, 2));
    }
  }

 private:
  int64_t axis_;
};

void largest(const RunContext& c) {
  const bool drops_nan = has("own_nan_dropped");
  float best = -INFINITY;
  for (const float x : c.input(0).elements<float>())
    best = x > best || (std::isnan(x) && !drops_nan) ? x : best;
  *c.out<float>(0) = best;
}

// A share for each thread.
void total(const RunContext& c) {
  const std::span<const float> x = c.input(0).elements<float>();
  const int64_t count = std::ssize(x);
  const int64_t shares = has("eight_workers") ? std::min(c.thread_count(), 8) : c.thread_count();
  const bool is_narrow = has("long_sum");
  auto* sums = c.scratch<double>(c.thread_count());
  c.parallel_for(c.thread_count(), 1, [&](int64_t share, int64_t) {
    double sum = 0;
    for (int64_t i = count * share / c.thread_count(); i < count * (share + 1) / c.thread_count();
         ++i)
      sum = is_narrow ? static_cast<float>(sum + x[i]) : sum + x[i];
    sums[share] = sum;
  });
  *c.out<float>(0) = static_cast<float>(std::accumulate(sums, sums + shares, 0.0));
}

void take(const RunContext& c) {
  const int64_t size = c.input(0).count() + (has("index_one_past") ? 1 : 0);
  for (int64_t i = 0; i < c.input(1).count(); ++i) {
    const int64_t given = c.in<int64_t>(1)[i];
    const int64_t index = has("index_in_32_bits") ? static_cast<int32_t>(given) : given;
    require(index < size && (index >= 0 || (index == -1 && has("index_negative"))),
            "an index is out of range");
    c.out<float>(0)[i] = c.in<float>(0)[index];
  }
}

// gain X W, where W has X's length or one element.
struct Weigh {
  explicit Weigh(const KernelSetup& setup) : gain(static_cast<float>(setup.real("gain"))) {}
  void run(const RunContext& c) const {
    for (int64_t i = 0; i < c.input(0).count(); ++i)
      c.out<float>(0)[i] = gain * c.in<float>(0)[i] * c.in<float>(1)[i % c.input(1).count()];
  }
  float gain;
};

// Of W, from X, W and dY.
struct WeighGradient : Weigh {
  using Weigh::Weigh;
  void run(const RunContext& c) const {
    const double factor = has("gradient_ignores_attribute") ? 1 : gain;
    const bool overwrites = has("broadcast_gradient");
    const int64_t count = c.output(0).count();
    for (int64_t at = 0; at < count; ++at) {
      double sum = 0;
      for (int64_t i = at; i < c.input(0).count(); i += count)
        sum = (overwrites ? 0 : sum) + factor * c.in<float>(0)[i] * c.in<float>(2)[i];
      c.out<float>(0)[at] = static_cast<float>(sum);
    }
  }
};

void infer_scalar(const InferContext& c) { c.output(0, DType::float32, {}); }

void add_weighing(Registry& r) {
  r.define("subtle::Weigh", "")
      .input("X", "")
      .input("W", "")
      .output("Y", "")
      .attribute("gain", 1.0, "")
      .attribute("unused", 1.0, "")
      .infer([](const InferContext& c) {
        c.expect_rank(0, 1);
        if (c.shape(1) != Shape{1}) c.expect_shape(1, c.shape(0));
        c.output(0, DType::float32, c.shape(0));
      })
      .gradient([](const GradientContext& g) {
        g.emit("subtle::WeighGradient", {g.input(0), g.input(1), g.output_gradient(0)},
               {g.input_gradient(1)});
      });
  r.kernel<Weigh>("subtle::Weigh", {kFloat32});
  r.define("subtle::WeighGradient", "")
      .input("X", "")
      .input("W", "")
      .input("dY", "")
      .output("dW", "")
      .attribute("gain", 1.0, "")
      .infer([](const InferContext& c) { c.output(0, DType::float32, c.shape(1)); });
  r.kernel<WeighGradient>("subtle::WeighGradient", {kFloat32});
}

}  // namespace

void add_own_operators(Registry& r) {
  const auto unary = [&](const char* name) -> Definition& {
    return r.define(name, "").input("X", "").output("Y", "");
  };
  unary("subtle::Silu").infer(infer_alike);
  r.kernel<Silu>("subtle::Silu", {kFloat32});
  unary("subtle::Largest").infer(infer_scalar);
  r.kernel<largest>("subtle::Largest", {kFloat32});
  unary("subtle::Total").infer(infer_scalar);
  r.kernel<total>("subtle::Total", {kFloat32});
  unary("subtle::Variance").attribute("axis", 1, "").infer([](const InferContext& c) {
    c.expect_rank(0, 2);
    const int64_t axis = c.integer("axis");
    require(axis >= -2 && axis < 2, "a matrix has no axis ", axis);
    c.output(0, DType::float32, {c.shape(0)[axis % 2 == 0 ? 1 : 0]});
  });
  r.kernel<Variance>("subtle::Variance", {kFloat32});
  unary("subtle::Take").input("I", "").infer([](const InferContext& c) {
    c.output(0, DType::float32, c.shape(1));
  });
  r.kernel<take>("subtle::Take", {kFloat32, {DType::int64}});
  add_weighing(r);
}

}  // namespace subtle
