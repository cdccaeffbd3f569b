#include <cmath>

#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"
#include "opdock/standard/widen.hpp"

namespace opdock::extras {
namespace {

// By Gaussian elimination with partial pivoting, which destroys the matrix.
double determinant(double* matrix, int64_t size) {
  // A pivot of 0 ends the elimination before it has met every element.
  if (std::any_of(matrix, matrix + size * size, [](double x) { return std::isnan(x); })) return NAN;
  double product = 1;
  for (int64_t k = 0; k < size && product != 0; ++k) {
    double* own = matrix + k * size;
    double* pivot = own;
    for (double* row = own; row < matrix + size * size; row += size) {
      if (std::abs(row[k]) > std::abs(pivot[k])) pivot = row;
    }
    if (pivot != own) std::swap_ranges(own, own + size, pivot);
    product *= pivot != own ? -own[k] : own[k];
    for (double* row = own + size; row < matrix + size * size && product != 0; row += size) {
      const double factor = row[k] / own[k];
      for (int64_t i = k; i < size; ++i) row[i] -= factor * own[i];
    }
  }
  return product;
}

void determinants(const RunContext& c) {
  const int64_t size = c.input(0).dim(-1);
  auto* copy = c.scratch<double>(size * size);
  for (int64_t i = 0; i < c.output(0).count(); ++i) {
    std::copy_n(c.in<double>(0) + i * size * size, size * size, copy);
    c.out<double>(0)[i] = determinant(copy, size);
  }
}

// An element's slope is the determinant with its row replaced by a unit row. Unlike a formula with
// the inverse, that holds for singular matrices too.
void differentiate_determinant(const Backward& b) {
  const char* places = b("Range@2", b.list({0}), b.sizes(b.x(), {-1}), b.list({1}));
  const auto along = [&](const Shape& shape) { return b("Reshape", places, b.list(shape)); };
  const char* is_replaced = b("EQ@2", along({-1, 1, 1, 1}), along({-1, 1}));
  const char* unit = b.cast(b("EQ@2", along({-1, 1, 1}), places));
  const char* slopes =
      b("Det@2", b("Where@2", is_replaced, unit, b("ExpandDims", b.x(), b.list({-4, -3}))));
  b.give(0, b("Mul", slopes, b("ExpandDims", b.dy(), b.list({-2, -1}))));
}

}  // namespace

void add_determinant(Registry& r) {
  r.define("Det@2", "The determinants of the square matrices in the last two axes.")
      .input("X", "Of rank 2 or more.")
      .output("Y", "The shape of X, without those axes.")
      .expand(widen_to_float64)
      .infer([](const InferContext& c) {
        c.expect_least_rank(0, 2);
        require(agree(c.input(0).dim(-1), c.input(0).dim(-2)), "the matrices of ", c.shape(0),
                " are not square");
        c.output(0, c.dtype(0), c.shape(0).slice(0, c.input(0).rank() - 2));
      })
      .gradient(backward<differentiate_determinant>);
  r.kernel<determinants>("Det@2", {kFloat64});
}

}  // namespace opdock::extras
