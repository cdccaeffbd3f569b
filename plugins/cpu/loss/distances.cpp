// Operators that compare two matrices row by row.
#include <cmath>

#include "compute/broadcast.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/loss.hpp"
#include "simd/arithmetic.hpp"
#include "simd/rows.hpp"

namespace opdock::cpu {
namespace {

float dot(const float* a, const float* b, int64_t width) {
  return row_loops().dot(a, 0, b, 0, width);
}

struct SquaredL2Distance {
  static float value(const float* a, const float* b, int64_t width) {
    return row_loops().squared_distance(a, b, width) / 2;
  }
  static DistanceSlopes slopes(const float*, const float*, int64_t) { return {1, 1, -1}; }
};

struct CosineSimilarity {
  static RowProducts products(const float* a, const float* b, int64_t width) {
    RowProducts p{dot(a, a, width), dot(b, b, width), dot(a, b, width)};
    if (std::isfinite(p.aa + p.bb + p.ab)) return p;
    p = {};
    for (int64_t i = 0; i < width; ++i) {
      const double x = a[i];
      const double y = b[i];
      p = p + RowProducts{x * x, y * y, x * y};
    }
    return p;
  }
  static float value(const float* a, const float* b, int64_t width) {
    return products(a, b, width).cosine();
  }
  static DistanceSlopes slopes(const float* a, const float* b, int64_t width) {
    return products(a, b, width).cosine_slopes();
  }
};

// result = on_x x + on_y y, with factors that a float may not hold
void combine_rows(double on_x, const float* x, double on_y, const float* y, float* result,
                  int64_t width) {
  const Scalars factors{static_cast<float>(on_x), static_cast<float>(on_y)};
  if ((on_x == 0 || std::isnormal(factors.a)) && (on_y == 0 || std::isnormal(factors.b)))
    return map(arithmetic_loops().weighted_sum, factors, {x, y}, {result}, width);
  for (int64_t i = 0; i < width; ++i) result[i] = static_cast<float>(on_x * x[i] + on_y * y[i]);
}

int64_t row_count(const Tensor& tensor) { return compared_rows(tensor.shape()).count; }

template <class Measure>
void forward(const RunContext& c) {
  const int64_t width = c.input(0).shape().count(1);
  for_each_row(c, row_count(c.input(0)), width, [&](int64_t row) {
    c.out<float>(0)[row] =
        Measure::value(c.in<float>(0) + row * width, c.in<float>(1) + row * width, width);
  });
}

template <class Measure>
void backward(const RunContext& c) {
  const int64_t width = c.input(0).shape().count(1);
  for_each_row(c, row_count(c.input(0)), width, [&](int64_t row) {
    const float* a = c.in<float>(0) + row * width;
    const float* b = c.in<float>(1) + row * width;
    const float dy = c.in<float>(2)[row];
    const DistanceSlopes s = Measure::slopes(a, b, width);
    if (c.wants(0))
      combine_rows(dy * s.own_a, a, dy * s.other, b, c.out<float>(0) + row * width, width);
    if (c.wants(1))
      combine_rows(dy * s.own_b, b, dy * s.other, a, c.out<float>(1) + row * width, width);
  });
}

void dot_products(const RunContext& c) {
  const int64_t width = c.input(0).shape().count(1);
  c.parallel_for(row_count(c.input(0)), rows_per_piece(width), [&](int64_t begin, int64_t end) {
    row_loops().dot_rows(c.in<float>(0) + begin * width, c.in<float>(1) + begin * width,
                         end - begin, width, c.out<float>(0) + begin);
  });
}

void dot_product_gradients(const RunContext& c) {
  const Shape rows{row_count(c.input(0)), c.input(0).shape().count(1)};
  for (const int side : {0, 1}) {
    if (!c.wants(side)) continue;
    broadcast(c, arithmetic_loops().multiply, {rows, rows.with(1, 1), rows}, c.in<float>(1 - side),
              c.in<float>(2), c.out<float>(side));
  }
}

template <auto Forward, auto Backward>
void add_measure(Registry& r, const char* name, const char* doc) {
  r.define(name, doc)
      .input("A", "N rows.")
      .input("B", "The shape of A.")
      .output("Y", "N values.")
      .infer([](const InferContext& c) {
        c.expect_like(1, 0);
        c.output(0, c.dtype(0), {row_count(c.input(0))});
      })
      .gradient([](const GradientContext& g) {
        g.emit(concat(g.type(), "Gradient").c_str(), {g.input(0), g.input(1), g.output_gradient(0)},
               g.input_gradients());
      });
  r.kernel<Forward>(name, {kFloat32});

  const char* gradient = r.keep(concat(name, "Gradient"));
  r.define(gradient, "The gradients of both matrices.")
      .input("A", "As for the forward operator.")
      .input("B", "As for the forward operator.")
      .input("dY", "The gradient of the result.")
      .output("dA", "The gradient of A.")
      .output("dB", "The gradient of B.")
      .infer([](const InferContext& c) {
        c.expect_like(1, 0);
        c.expect_count(2, row_count(c.input(0)), "one for each row");
        c.output_like(0, 0);
        c.output_like(1, 1);
      });
  r.kernel<Backward>(gradient, {kFloat32}).skips_unread_outputs();
}

}  // namespace

void add_distances(Registry& r) {
  add_measure<dot_products, dot_product_gradients>(r, "DotProduct",
                                                   "The dot product of each pair of rows.");
  add_measure<forward<SquaredL2Distance>, backward<SquaredL2Distance>>(
      r, "SquaredL2Distance", "Half the squared distance of each pair of rows.");
  add_measure<forward<CosineSimilarity>, backward<CosineSimilarity>>(
      r, "CosineSimilarity", "The cosine of the angle between each pair of rows.");
}

}  // namespace opdock::cpu
