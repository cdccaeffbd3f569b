// Gathering and scattering slices by tuples of coordinates, and finding such tuples.
#include "compute/copies.hpp"
#include "compute/dtypes.hpp"
#include "compute/indices.hpp"
#include "compute/parallel.hpp"
#include "index/updates.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"

namespace opdock::cpu {
namespace {

// That of the slices which the tuples select.
Shape selected_shape(const InferContext& c, int64_t batch_axes) {
  const Shape data = c.shape(0);
  const Shape indices = c.shape(1);
  c.expect_least_rank(1, 1);
  const int64_t length = indices[indices.rank() - 1];
  if (length == kUnknown) decline("the last dimension of the indices must be known at planning");
  require(batch_axes >= 0 && batch_axes < indices.rank() && length <= data.rank() - batch_axes,
          "tuples of ", length, " after ", batch_axes, " batch axes do not fit the data ", data);
  const auto batch = static_cast<int>(batch_axes);
  require(agree(data.slice(0, batch), indices.slice(0, batch)), "the batch axes of ", data, " and ",
          indices, " differ");
  return indices.slice(0, indices.rank() - 1).append(data.slice(batch + static_cast<int>(length)));
}

struct SlicePlaces {
  int64_t count;
  int64_t width;     // of a slice, in elements
  int64_t* offsets;  // in bytes

  SlicePlaces(const RunContext& c, int batch_axes) {
    const Shape data = c.input(0).shape();
    const Shape shape = c.input(1).shape();
    const IndexList indices = index_list(c.input(1));
    const auto length = static_cast<int>(shape[shape.rank() - 1]);
    const int64_t each_batch = shape.count(batch_axes, shape.rank() - 1);
    count = shape.count(0, shape.rank() - 1);
    width = data.count(batch_axes + length);
    offsets = c.scratch<int64_t>(count);
    for_each_row(c, count, 4 * int64_t{length}, [&](int64_t tuple) {
      int64_t slice = tuple / each_batch;
      for (int i = 0; i < length; ++i) {
        const int64_t size = data[batch_axes + i];
        slice = slice * size + wrapped_index(indices[tuple * length + i], size);
      }
      offsets[tuple] = slice * width * size_of(c.input(0).dtype());
    });
  }
};

struct GatherSlices {
  explicit GatherSlices(const KernelSetup& setup)
      : batch_axes(static_cast<int>(setup.integer("batch_dims"))) {}

  void run(const RunContext& c) const {
    const SlicePlaces places(c, batch_axes);
    const int64_t size = places.width * size_of(c.input(0).dtype());
    const std::byte* data = c.input(0).bytes();
    std::byte* y = c.output(0).bytes();
    with_copy_of(size, [&](const auto copy) {
      for_each_row(c, places.count, places.width,
                   [&](int64_t i) { copy(data + places.offsets[i], y + i * size); });
    });
  }

  int batch_axes;
};

struct ScatterSlices {
  explicit ScatterSlices(const KernelSetup& setup)
      : update(update_loop(setup, setup.input(0).dtype())) {}

  void run(const RunContext& c) const {
    const SlicePlaces places(c, 0);
    const MutableTensor y = c.output(0);
    copy_bytes(c, c.input(0).bytes(), y.bytes(), y.byte_size());
    for (int64_t i = 0; i < places.count; ++i)
      update(c.input(2).bytes() + i * places.width * size_of(y.dtype()),
             y.bytes() + places.offsets[i], places.width);
  }

  UpdateLoop update;
};

void find_nonzero(const RunContext& c) {
  const Shape shape = c.input(0).shape();
  const std::span<const bool> holds = c.input(0).elements<bool>();
  const int64_t count = std::ranges::count(holds, true);
  auto* found = c.allocate(0, {shape.rank(), count}).data<int64_t>();
  Shape at = Shape::filled(shape.rank(), 0);
  int64_t next = 0;
  for (const bool is_set : holds) {
    for (int axis = 0; is_set && axis < shape.rank(); ++axis) found[axis * count + next] = at[axis];
    next += is_set ? 1 : 0;
    for (int axis = shape.rank() - 1; axis >= 0 && ++at[axis] == shape[axis]; --axis) at[axis] = 0;
  }
}

Definition& define_by_tuples(Registry& r, const char* name, const char* doc) {
  return r.define(name, doc)
      .input("data", "Any shape and dtype.")
      .input("indices",
             "Its last axis holds coordinates on the first axes of data, which may count from the "
             "end.");
}

void differentiate_slice_gather(const Backward& b) {
  if (b.integer("batch_dims") != 0) return differentiate_copies(b);
  b.give(0, b.compute("ScatterND@2", {b.filled(0, b.x()), b.x(1), b.dy()}, {{"reduction", "add"}}));
}

void differentiate_slice_scatter(const Backward& b) { differentiate_scatter(b, "GatherND@2"); }

}  // namespace

void add_coordinates(Registry& r) {
  define_by_tuples(r, "GatherND@2", "A slice of data for each tuple of coordinates.")
      .output("Y", "The other axes of the indices, and then those of a slice.")
      .attribute("batch_dims", 0,
                 "So many first axes are common to both, and the coordinates start after them.")
      .expand(move_strings)
      .infer([](const InferContext& c) {
        c.output(0, c.dtype(0), selected_shape(c, c.integer("batch_dims")));
      })
      .gradient(backward<differentiate_slice_gather>, inputs_at({0}));
  r.kernel<GatherSlices>("GatherND@2", {kElements, kIndex});

  define_by_tuples(r, "ScatterND@2", "Updates a slice of data for each tuple of coordinates.")
      .with(declare_scatter)
      .infer([](const InferContext& c) {
        c.expect_dtype(2, c.dtype(0));
        c.expect_shape(2, selected_shape(c, 0));
        c.output_like(0, 0);
      })
      .gradient(backward<differentiate_slice_scatter>, inputs_at({0, 2}));
  r.kernel<ScatterSlices>("ScatterND@2", {kElements, kIndex, kElements}).runs_when_empty();

  r.define("NonZero@2", "The coordinates of the elements that are not zero, in row-major order.")
      .input("X", "Any shape and dtype.")
      .output("Y", "int64, with a row for each axis.")
      .expand([](const Expansion& e) {
        if (!compute_on_string_numbers(e, 0))
          compute_wider(e, [](DType) { return DType::boolean; });
      })
      .infer([](const InferContext& c) {
        c.output(0, DType::int64, {c.input(0).rank(), kUnknown});
      })
      .no_gradient();
  r.kernel<find_nonzero>("NonZero@2", {kBool});
}

}  // namespace opdock::cpu
