#include "opdock/standard/strided_slice.hpp"
#include "compute/copies.hpp"
#include "compute/dtypes.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"
#include "opdock/standard/lists.hpp"

namespace opdock::cpu {
namespace {

void slice_with_steps(const RunContext& c) {
  const SliceRanges ranges(c);
  const int64_t size = size_of(c.input(kSliced).dtype());
  const std::byte* first = c.input(kSliced).bytes();
  Shape strides = strides_of(c.input(kSliced).shape());
  for (int axis = 0; axis < strides.rank(); ++axis) {
    first += size * strides[axis] * ranges.starts[axis];
    strides[axis] *= ranges.steps[axis];
  }
  copy_strided(c, ranges.sizes, size, {first, strides},
               {c.output(0).bytes(), strides_of(ranges.sizes)});
}

// A range of one axis moves whole rows, and needs no place for each element.
void differentiate_slice(const Backward& b) {
  const bool has_axes = b.is_given(kAxes);
  if (b.dtype() != DType::float32 || b.value(b.x(kStarts)).count() != 1 ||
      (has_axes && !b.value(b.x(kAxes)).is_constant()))
    return differentiate_copies(b);
  const int axis = canonical_axis(has_axes ? b.value(b.x(kAxes)).integer(0) : 0, b.rank(b.x()));
  const char* all = b("Range@2", b.list({0}), b.sizes(b.x(), {axis}), b.list({1}));
  const char* rows = b.compute("Slice@2", {all, b.x(kStarts), b.x(kEnds), "", b.x(kSteps)});
  b.give(0, b.compute("BatchGatherGradient", {b.x(), rows, b.dy()}, {{"axis", axis}}));
}

}  // namespace

void add_strided_slice(Registry& r) {
  r.define(
       "Slice@2",
       "A range of some axes, with steps, as NumPy takes it. Bounds outside an axis are clamped.")
      .input("X", "Any shape and dtype.")
      .input("starts", "The first index on each of the axes; a negative one counts from the end.",
             kReadByInference)
      .input("ends", "Where each range stops.", kReadByInference)
      .input("axes", "The first ones by default.", kSkippable | kReadByInference)
      .input("steps", "1 by default. They may be negative.", kSkippable | kReadByInference)
      .output("Y", "The elements in those ranges.")
      .expand(move_strings)
      .infer([](const InferContext& c) {
        for (int input = kStarts; input <= kSteps; ++input) {
          if (!c.has_input(input)) continue;
          c.expect_integers(input);
          c.expect_count(input, c.input(kStarts).count(), "one for each start");
        }
        c.output(0, c.dtype(kSliced), SliceRanges(c).sizes);
      })
      .gradient(backward<differentiate_slice>, inputs_at({0}));
  r.kernel<slice_with_steps>("Slice@2", {kElements, kIndex});
}

}  // namespace opdock::cpu
