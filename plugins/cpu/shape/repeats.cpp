// Expand, and Tile along all axes at once.
#include "compute/dtypes.hpp"
#include "compute/walk.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"
#include "opdock/standard/broadcast.hpp"
#include "opdock/standard/lists.hpp"

namespace opdock::cpu {
namespace {

Shape sizes_in(const InferContext& c, int input) {
  const std::optional<Shape> known = known_integers(c, input);
  return known ? given_shape(*known) : Shape::filled(known_length(c, input), kUnknown);
}

void broadcast_to_shape(const RunContext& c) {
  const Shape shape = c.output(0).shape();
  copy_strided(c, shape, size_of(c.input(0).dtype()),
               {c.input(0).bytes(), broadcast_strides(c.input(0).shape(), shape.rank())},
               {c.output(0).bytes(), strides_of(shape)});
}

void tile_all_axes(const RunContext& c) {
  const Shape shape = c.input(0).shape();
  Shape sizes;
  Shape strides;
  const auto add_loop = [&](int64_t size, int64_t stride) {
    if (size > 1) sizes.append(size), strides.append(stride);
  };
  for (int axis = 0; axis < shape.rank(); ++axis) {
    add_loop(c.input(1).integer(axis), 0);
    add_loop(shape[axis], shape.count(axis + 1));
  }
  copy_strided(c, sizes, size_of(c.input(0).dtype()), {c.input(0).bytes(), strides},
               {c.output(0).bytes(), strides_of(sizes)});
}

void differentiate_expand(const Backward& b) { b.give(0, b.sum_like(b.dy(), b.x())); }

// Axis by axis, as all the copies' axes together could exceed the largest rank.
void differentiate_tile(const Backward& b) {
  const char* sums = b.dy();
  const int rank = b.rank(sums);
  for (int axis = 0; axis < rank; ++axis) {
    const Tensor repeats = b.value(b.x(1));
    if (repeats.is_constant() && repeats.integer(axis) == 1) continue;
    const char* copies = b("Gather", converted(b, b.x(1), DType::int64), b.list({axis}));
    sums =
        b.sum(b.reshape(sums, {b.sizes(sums, axis_range(0, axis)), copies, b.sizes(b.x(), {axis}),
                               b.sizes(sums, axis_range(axis + 1, rank))}),
              {axis});
  }
  b.give(0, sums);
}

}  // namespace

void add_repeats(Registry& r) {
  r.define("Expand@2", "Broadcasts a tensor together with a shape.")
      .input("X", "Any shape and dtype.")
      .input("shape", "Where it has 1, Y has the size of X.", kReadByInference)
      .output("Y", "The shape that both broadcast to.")
      .expand(move_strings)
      .infer([](const InferContext& c) {
        c.output(0, c.dtype(0), BroadcastRule::as_numpy(c.shape(0), sizes_in(c, 1)).result);
      })
      .gradient(backward<differentiate_expand>, inputs_at({0}));
  r.kernel<broadcast_to_shape>("Expand@2", {kElements, kIndex});

  r.define("Tile@2", "Repeats a tensor along each of its axes.")
      .input("X", "Any shape and dtype.")
      .input("repeats", "How many copies follow each other on each axis.", kReadByInference)
      .output("Y", "The copies.")
      .expand(move_strings)
      .infer([](const InferContext& c) {
        Shape shape = c.shape(0);
        c.expect_count(1, shape.rank(), "one for each axis");
        const Shape repeats = sizes_in(c, 1);
        for (int axis = 0; axis < shape.rank(); ++axis)
          shape[axis] = dim_product(shape[axis], repeats[axis]);
        c.output(0, c.dtype(0), shape);
      })
      .gradient(backward<differentiate_tile>, inputs_at({0}));
  r.kernel<tile_all_axes>("Tile@2", {kElements, kIndex});
}

}  // namespace opdock::cpu
