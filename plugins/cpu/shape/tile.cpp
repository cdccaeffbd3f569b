#include "compute/copies.hpp"
#include "compute/reduction.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/rearrange.hpp"

namespace opdock::cpu {
namespace {

void declare_tile(Definition& definition) {
  definition.input("tiles", "In place of the attribute.", kOptional | kReadByInference)
      .input("axis", "Likewise.", kOptional | kReadByInference)
      .attribute("tiles", 1, "How many copies.")
      .attribute("axis", 0, "The axis that they follow each other on.");
}

template <bool IsGradient>
void infer(const InferContext& c) {
  Shape shape = c.shape(0);
  for (int i = 1; i < c.input_count(); ++i) {
    c.expect_integers(i);
    c.expect_count(i, 1, "a single number");
    if (!c.input(i).has_contents()) {
      return c.output(0, c.dtype(0), Shape::filled(shape.rank(), kUnknown));
    }
  }
  const int64_t tiles = c.input_count() > 1 ? c.input(1).integer(0) : c.integer("tiles");
  const int axis =
      canonical_axis(c.input_count() > 2 ? c.input(2).integer(0) : c.integer("axis"), shape.rank());
  require(tiles >= (IsGradient ? 1 : 0), "cannot make ", tiles, " tiles");
  if (!IsGradient) {
    shape[axis] = dim_product(shape[axis], tiles);
  } else if (shape[axis] != kUnknown) {
    require(shape[axis] % tiles == 0, "axis ", axis, " of ", shape, " does not hold ", tiles,
            " tiles");
    shape[axis] /= tiles;
  }
  c.output(0, c.dtype(0), shape);
}

void tile(const RunContext& c) {
  const Shape layout = tiled_layout(c.input(0).shape(), c.output(0).shape());
  copy_strided(c, layout, size_of(c.input(0).dtype()), {c.input(0).bytes(), {layout[2], 0, 1}},
               {c.output(0).bytes(), strides_of(layout)});
}

void tile_gradient(const RunContext& c) {
  const Shape layout = tiled_layout(c.output(0).shape(), c.input(0).shape());
  reduce(c, Reduction::sum, c.in<float>(0), layout, c.out<float>(0), layout.with(1, 1));
}

}  // namespace

void add_tile(Registry& r) {
  r.define("Tile", "Repeats a tensor along an axis.")
      .input("X", "Any shape and dtype.")
      .output("Y", "X, that many times along the axis.")
      .with(declare_tile)
      .infer(infer<false>)
      .gradient([](const GradientContext& g) {
        Names inputs = g.inputs();
        inputs[0] = g.output_gradient(0);
        g.emit("TileGradient", inputs, {g.input_gradient(0)});
      });
  r.kernel<tile>("Tile", {kAnyDType});

  r.define("TileGradient", "The gradient of Tile.")
      .input("dY", "The gradient of the result.")
      .output("dX", "The gradient of X.")
      .with(declare_tile)
      .infer(infer<true>);
  r.kernel<tile_gradient>("TileGradient", {kFloat32, kIndex});
}

}  // namespace opdock::cpu
