#include "compute/copies.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/rearrange.hpp"

namespace opdock::cpu {
namespace {

class Transpose {
 public:
  explicit Transpose(const KernelSetup& setup) : axes_(permutation(setup, setup.input(0).rank())) {}

  void run(const RunContext& c) const {
    const Tensor x = c.input(0);
    const TransposeWalk walk(x.shape(), axes_);
    copy_strided(c, walk.sizes, size_of(x.dtype()), {x.bytes(), walk.strides},
                 {c.output(0).bytes(), strides_of(walk.sizes)});
  }

 private:
  Shape axes_;
};

}  // namespace

void add_transpose(Registry& r) {
  r.define("Transpose", "Reorders the axes.")
      .input("X", "Any shape and dtype.")
      .output("Y", "X with its axes in the new order.")
      .optional("axes", AttributeType::integers,
                "For each axis of Y, that of X. By default they are reversed.")
      .infer([](const InferContext& c) {
        Shape shape;
        for (const int64_t axis : permutation(c, c.input(0).rank())) {
          shape.append(c.input(0).dim(static_cast<int>(axis)));
        }
        c.output(0, c.dtype(0), shape);
      })
      .gradient([](const GradientContext& g) {
        const Shape axes = permutation(g, Shape(g.integers("axes")).rank());
        Shape inverse = axes;
        for (int axis = 0; axis < axes.rank(); ++axis) inverse[static_cast<int>(axes[axis])] = axis;
        g.emit("Transpose", {g.output_gradient(0)}, {g.input_gradient(0)},
               {{"axes", std::span<const int64_t>(inverse)}});
      });
  r.kernel<Transpose>("Transpose", {kAnyDType});
}

}  // namespace opdock::cpu
