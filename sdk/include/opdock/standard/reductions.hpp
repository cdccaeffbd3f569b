// Which elements the reductions, ArgMax and TopK take together.
#pragma once

#include "opdock/definition.hpp"
#include "opdock/kernel.hpp"

namespace opdock {

class ReducedAxes {
 public:
  static void declare(Definition& definition) {
    definition.optional("axes", AttributeType::integers, "All by default.")
        .attribute("keepdims", 1, "Keep them, with size 1.");
  }
  ReducedAxes(const Node& node, int rank) : bits_(node.integers("axes").empty() ? ~0U : 0U) {
    for (const int64_t axis : node.integers("axes")) bits_ |= 1U << canonical_axis(axis, rank);
  }

  Shape reduced(const Shape& shape, bool keep = true) const {
    Shape result;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const bool is_reduced = (bits_ >> axis & 1U) != 0;
      if (keep || !is_reduced) result.append(is_reduced ? 1 : shape[axis]);
    }
    return result;
  }

 private:
  uint32_t bits_;
};

// 1 over the number of terms in each mean; a mean of nothing is 0.
inline float mean_factor(int64_t terms, int64_t results) {
  return terms == 0 ? 0
                    : static_cast<float>(static_cast<double>(results) / static_cast<double>(terms));
}

// AveragedLoss has no attribute, and always averages.
inline bool averages(const Node& node) {
  return node.find("average") == nullptr || node.flag("average");
}

// The lines of a tensor along one axis.
struct Lines {
  int64_t count;
  int64_t length;
  int64_t stride;

  Lines(const Shape& shape, int axis)
      : count(shape.without(axis).count()), length(shape[axis]), stride(shape.count(axis + 1)) {}
  // In a tensor whose lines have `size` elements.
  constexpr int64_t start(int64_t line, int64_t size) const {
    return line / stride * size * stride + line % stride;
  }
};

// Of the result of ArgMax and its like.
inline Shape searched_shape(const InferContext& c) {
  const Shape shape = c.shape(0);
  const int axis = canonical_axis(c.integer("axis"), shape.rank());
  require(shape[axis] != 0 || agree(shape.without(axis).count(), 0), "axis ", axis, " of ", shape,
          " is empty");
  return c.flag("keepdims") ? shape.with(axis, 1) : shape.without(axis);
}

// The base of kernels that search along the attribute `axis`.
class AlongAxis {
 public:
  explicit AlongAxis(const KernelSetup& setup)
      : axis_(canonical_axis(setup.integer("axis"), setup.input(0).rank())) {}

 protected:
  Lines lines_of(const Tensor& tensor) const { return {tensor.shape(), axis_}; }

 private:
  int axis_;
};

}  // namespace opdock
