#pragma once

#include "compute/gemm.hpp"
#include "opdock/standard/products.hpp"

namespace opdock::cpu {

inline Matrix matrix_in(const Tensor& tensor, const MatrixShape& shape) {
  return {tensor.data<float>(), shape.rows, shape.columns, shape.stride(), shape.is_transposed};
}

// As NumPy's matmul gives it for the first two inputs, which have these shapes.
inline Shape product_shape(const InferContext& c, const BatchMatMulSettings& settings,
                           const Shape& a, const Shape& b) {
  c.expect_least_rank(0, 1);
  c.expect_least_rank(1, 1);
  const MatrixShape left = a.rank() == 1 ? MatrixShape{1, a[0]} : settings.a(a);
  const MatrixShape right = b.rank() == 1 ? MatrixShape{b[0], 1} : settings.b(b);
  require(agree(left.columns, right.rows), "the inner dimensions of '", c.input_name(0), "' ", a,
          " and '", c.input_name(1), "' ", b, " differ: ", left.columns, " and ", right.rows);
  const auto batch = [](const Shape& shape) {
    return shape.slice(0, std::max(shape.rank() - 2, 0));
  };
  Shape y = BroadcastRule::as_numpy(batch(a), batch(b)).result;
  if (a.rank() > 1) y.append(left.rows);
  if (b.rank() > 1) y.append(right.columns);
  return y;
}

}  // namespace opdock::cpu
