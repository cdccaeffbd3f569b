// The settings, limits and row layouts of the losses, as every back end must read them.
#pragma once

#include <cmath>

#include "opdock/standard/rows.hpp"

namespace opdock {

inline constexpr float kLeastProbability = 1e-20F;  // under LabelCrossEntropy's logarithm
inline constexpr float kLeastSquaredNorm = 1e-12F;  // of a row in CosineSimilarity
inline constexpr double kLabelSumTolerance = 1e-4;  // of a row of label probabilities, about 1
inline constexpr int64_t kIgnoredLabel = -1;        // in SpatialSoftmaxWithLoss

// LabelCrossEntropy's rows. A vector is one row.
inline Rows labelled_rows(const Shape& shape) {
  return Rows::from(shape.rank() > 1 ? 1 : 0, shape);
}

// The rows of DotProduct, SquaredL2Distance and CosineSimilarity. A vector is many rows of one.
inline Rows compared_rows(const Shape& shape) {
  return {shape.rank() == 0 ? 1 : shape[0], shape.count(1)};
}

// scale / divisor, and 0 if there is nothing to divide by.
constexpr double loss_factor(double scale, double divisor) {
  return divisor == 0 ? 0 : scale / divisor;
}

// On a row's or a pixel's gradient. One of weight 0 is left out, even if `common` is not finite.
constexpr float gradient_factor(double common, float weight) {
  return weight == 0 ? 0 : static_cast<float>(common * weight);
}

struct SoftmaxLossSettings {
  int64_t axis;
  float scale;
  bool divides_by_rows;  // and not by the sum of the weights

  explicit SoftmaxLossSettings(const Node& node)
      : axis(node.integer("axis")),
        scale(node.real("scale")),
        divides_by_rows(node.flag("average_by_batch_size")) {}
};

// The gradient of each distance combines the two rows: dA = dY (own_a A + other B), likewise dB.
struct DistanceSlopes {
  double own_a;
  double own_b;
  double other;
};

// The dot products of two rows with themselves and each other. A double holds any of them.
struct RowProducts {
  double aa;
  double bb;
  double ab;

  constexpr RowProducts operator+(const RowProducts& other) const {
    return {aa + other.aa, bb + other.bb, ab + other.ab};
  }

  // Exactly 1 for equal rows, and never beyond it.
  constexpr float cosine() const {
    const double ratio = ab / norms();
    return static_cast<float>(ratio > 1 ? 1 : (ratio < -1 ? -1 : ratio));
  }
  constexpr DistanceSlopes cosine_slopes() const {
    const double inverse = 1 / norms();
    return {-ab * inverse / floored(aa), -ab * inverse / floored(bb), inverse};
  }

 private:
  static constexpr double floored(double square) {
    return square < kLeastSquaredNorm ? kLeastSquaredNorm : square;
  }
  constexpr double norms() const { return std::sqrt(floored(aa) * floored(bb)); }
};

}  // namespace opdock
