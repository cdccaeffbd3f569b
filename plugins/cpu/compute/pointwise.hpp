// A 1 x 1 convolution of images with their channels first is the product of the filters and each
// image as it lies, with no transposing.
#pragma once

#include "compute/gemm.hpp"
#include "opdock/standard/convolution.hpp"

namespace opdock::cpu {

// The pixels are the product's columns, so there must be enough to fill vectors.
inline bool is_plain_pointwise(const ConvShape& shape) {
  return shape.order == Order::nchw && shape.pixels() >= 64 &&
         std::ranges::all_of(shape.window.axes, [](const WindowAxis& axis) {
           return axis.kernel == 1 && axis.stride == 1 && axis.head == 0 && axis.tail == 0;
         });
}

// With `is_backward` it multiplies by the transposed filters, which gives dX from dY.
inline void convolve_pointwise(const RunContext& c, const ConvShape& shape, const float* x,
                               const float* w, const float* bias, float* y,
                               bool is_backward = false) {
  struct Groups {
    Gemm first;
    int64_t count;
  };
  const Matrix filters =
      Matrix::row_major(w, shape.filters, shape.channels).transposed(is_backward);
  const Groups groups{{.a = filters,
                       .b = Matrix::row_major(x, filters.columns, shape.pixels()),
                       .c = y,
                       .bias = bias,
                       .has_bias_by_row = true},
                      shape.groups};
  const auto locate = [](const void* user, int64_t index) {
    const auto& all = *static_cast<const Groups*>(user);
    Gemm g = all.first;
    g.a.data += index % all.count * g.a.rows * g.a.columns;
    g.b.data += index * g.b.rows * g.b.columns;
    g.c += index * g.a.rows * g.b.columns;
    if (g.bias != nullptr) g.bias += index % all.count * g.a.rows;
    return g;
  };
  gemm(c, GemmBatch{shape.batch * shape.groups, locate, &groups});
}

}  // namespace opdock::cpu
