#include "compute/copies.hpp"
#include "compute/dtypes.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/lists.hpp"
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
      .expand(move_strings)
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

  r.define("MoveAxis@2", "Moves one axis, and keeps the order of the others.")
      .input("X", "Any shape and dtype.")
      .output("Y", "X with its axes in the new order.")
      .required("from", AttributeType::integer, "Its position in X.")
      .required("to", AttributeType::integer, "Its position in Y.")
      .expand([](const Expansion& e) {
        const int rank = e.input(0).rank();
        const int from = canonical_axis(e.integer("from"), rank);
        const int to = canonical_axis(e.integer("to"), rank);
        const Shape axes = axis_range(0, rank).without(from).inserting(to, from);
        e.output(0, from == to ? e.in(0) : e.compute("Transpose", {e.in(0)}, {{"axes", axes}}));
      });
}

}  // namespace opdock::cpu
