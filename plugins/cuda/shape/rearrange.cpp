// The operators that only rearrange elements, for every dtype.
#include "opdock/standard/rearrange.hpp"

#include "compute/dtypes.hpp"
#include "opdock/standard/channels.hpp"
#include "opdock/standard/strided_slice.hpp"
#include "reduce/reduction.hpp"
#include "shape/strided_copy.hpp"

namespace opdock::cuda {
namespace {

enum class Direction { into_whole, out_of_whole };

// Copies between a contiguous `part` and the box that it has in `whole`.
void copy_box(const RunContext& c, Direction direction, const Array& whole, const Shape& starts,
              const Array& part) {
  if (part.shape.count() == 0) return;
  const bool inwards = direction == Direction::into_whole;
  const int64_t element_size = size_of(whole.dtype);
  auto* corner = static_cast<std::byte*>(whole.address);
  Loops<2> loops;
  for (int axis = 0; axis < whole.shape.rank(); ++axis) {
    const int64_t in_whole = whole.shape.count(axis + 1);
    const int64_t in_part = part.shape.count(axis + 1);
    loops.add(part.shape[axis], {inwards ? in_part : in_whole, inwards ? in_whole : in_part});
    corner += starts[axis] * in_whole * element_size;
  }
  strided_copy(c, loops, element_size, inwards ? part.address : corner,
               inwards ? corner : part.address);
}

// Concat, and the other way Split.
template <Direction Way>
class Join {
 public:
  static constexpr bool kJoins = Way == Direction::into_whole;

  explicit Join(const KernelSetup& setup)
      : axis_(joining_axis(setup, (kJoins ? setup.output(0) : setup.input(0)).rank())) {}

  void run(const RunContext& c) const {
    const Tensor whole = kJoins ? c.output(0) : c.input(0);
    if (whole.count() == 0) return;
    const int64_t rows = whole.shape().count(0, axis_);
    int64_t column = 0;
    for (int i = 0; i < (kJoins ? c.input_count() : c.output_count()); ++i) {
      const Tensor part = kJoins ? c.input(i) : c.output(i);
      copy_box(c, Way, Array::of(whole, {rows, whole.count() / rows}), {0, column},
               Array::of(part, {rows, part.count() / rows}));
      column += part.count() / rows;
    }
  }

 private:
  int axis_;
};

// Bounds that are inputs stay with the host, and move dY to another position. So each form has a
// kernel of its own.
template <bool IsGradient, bool HasBoundInputs>
class Slice {
 public:
  explicit Slice(const KernelSetup& setup)
      : starts_(setup.integers("starts")), ends_(setup.integers("ends")) {
    if (HasBoundInputs != (setup.input_count() > 2)) decline("the bounds come another way");
  }

  void run(const RunContext& c) const {
    const SliceBox box(c.input(0).shape(), HasBoundInputs ? integers_in(c.input(1)) : starts_,
                       HasBoundInputs ? integers_in(c.input(2)) : ends_);
    if (IsGradient) {
      clear_bytes(c, address_of(c.output(0)), c.output(0).byte_size());
      copy_box(c, Direction::into_whole, Array::of(c.output(0), box.whole), box.starts,
               Array::of(c.input(c.input_count() - 1), box.sizes));
    } else {
      copy_box(c, Direction::out_of_whole, Array::of(c.input(0), box.whole), box.starts,
               Array::of(c.output(0), box.sizes));
    }
  }

 private:
  Shape starts_;
  Shape ends_;
};

// Output 0 in its own order, from the input's elements at these strides after `first`.
void copy_at_strides(const RunContext& c, const Shape& sizes, const Shape& strides,
                     int64_t first = 0) {
  Loops<2> loops;
  for (int axis = 0; axis < sizes.rank(); ++axis)
    loops.add(sizes[axis], {strides[axis], sizes.count(axis + 1)});
  const int64_t size = size_of(c.input(0).dtype());
  strided_copy(c, loops, size, static_cast<const std::byte*>(address_of(c.input(0))) + first * size,
               address_of(c.output(0)));
}

void slice_with_steps(const RunContext& c) {
  const SliceRanges ranges(c);
  Shape strides;
  int64_t first = 0;
  for (int axis = 0; axis < ranges.sizes.rank(); ++axis) {
    const int64_t stride = c.input(0).shape().count(axis + 1);
    strides.append(stride * ranges.steps[axis]);
    first += stride * ranges.starts[axis];
  }
  copy_at_strides(c, ranges.sizes, strides, first);
}

void broadcast_to_shape(const RunContext& c) {
  const Shape from = c.input(0).shape();
  Shape strides = Shape::filled(c.output(0).rank() - from.rank(), 0);
  for (int axis = 0; axis < from.rank(); ++axis)
    strides.append(from[axis] == 1 ? 0 : from.count(axis + 1));
  copy_at_strides(c, c.output(0).shape(), strides);
}

void tile_all_axes(const RunContext& c) {
  const Shape from = c.input(0).shape();
  const Shape to = c.output(0).shape();
  Loops<2> loops;
  for (int axis = 0; axis < from.rank(); ++axis) {
    loops.add(to[axis] / from[axis], {0, from[axis] * to.count(axis + 1)});
    loops.add(from[axis], {from.count(axis + 1), to.count(axis + 1)});
  }
  strided_copy(c, loops, size_of(c.input(0).dtype()), address_of(c.input(0)),
               address_of(c.output(0)));
}

template <Order From>
void move_channels(const RunContext& c) {
  switch_order(c, c.input(0).dtype(), ImageShape::of(c.input(0).shape(), From), From,
               address_of(c.input(0)), address_of(c.output(0)));
}

// The channels are a matrix with a row for each group, which is transposed.
template <bool IsInverse>
class ChannelShuffle {
 public:
  explicit ChannelShuffle(const KernelSetup& setup)
      : order_(order_of(setup)), groups_(setup.integer("group")) {}

  void run(const RunContext& c) const {
    const auto [outer, channels, inner] = ChannelLayout::of(c.input(0).shape(), order_);
    const int64_t columns = IsInverse ? groups_ : channels / groups_;
    copy_at_strides(c, {outer, columns, channels / columns, inner},
                    {channels * inner, inner, columns * inner, 1});
  }

 private:
  Order order_;
  int64_t groups_;
};

void tile(const RunContext& c) {
  const Shape layout = tiled_layout(c.input(0).shape(), c.output(0).shape());
  copy_at_strides(c, layout, {layout[2], 0, 1});
}

void tile_gradient(const RunContext& c) {
  const Shape layout = tiled_layout(c.output(0).shape(), c.input(0).shape());
  reduce(c, Reduction::sum, Array::of(c.input(0), layout),
         Array::of(c.output(0), layout.with(1, 1)));
}

class Transpose {
 public:
  explicit Transpose(const KernelSetup& setup) : axes_(permutation(setup, setup.input(0).rank())) {}

  void run(const RunContext& c) const {
    const TransposeWalk walk(c.input(0).shape(), axes_);
    copy_at_strides(c, walk.sizes, walk.strides);
  }

 private:
  Shape axes_;
};

template <bool IsGradient>
void add_slice(Registry& r, const char* type) {
  add_kernel<Slice<IsGradient, false>>(r, type, {kAnyDType}).priority(1).capturable();
  add_kernel<Slice<IsGradient, true>>(r, type, {kAnyDType}).cpu_input(1).cpu_input(2);
}

}  // namespace

// Of sizes that are inputs, only inference reads the contents.
void add_rearrange(Registry& r) {
  add_kernel<Join<Direction::into_whole>>(r, "Concat", {kAnyDType}).capturable();
  add_kernel<Join<Direction::out_of_whole>>(r, "Split", {kAnyDType}).cpu_input(1).capturable();
  add_slice<false>(r, "Slice");
  add_slice<true>(r, "SliceGradient");
  add_kernel<tile>(r, "Tile", {kAnyDType}).cpu_input(1).cpu_input(2).capturable();
  add_kernel<tile_gradient>(r, "TileGradient", {kFloats, kIndex})
      .cpu_input(1)
      .cpu_input(2)
      .capturable();
  add_kernel<Transpose>(r, "Transpose", {kAnyDType}).capturable();
  add_kernel<slice_with_steps>(r, "Slice@2", {kElements, kIndex}).capturable();
  add_kernel<broadcast_to_shape>(r, "Expand@2", {kElements, kIndex}).capturable();
  add_kernel<tile_all_axes>(r, "Tile@2", {kElements, kIndex}).capturable();
  add_kernel<move_channels<Order::nchw>>(r, "NCHW2NHWC", {kElements}).capturable();
  add_kernel<move_channels<Order::nhwc>>(r, "NHWC2NCHW", {kElements}).capturable();
  add_kernel<ChannelShuffle<false>>(r, "ChannelShuffle", {kFloats}).capturable();
  add_kernel<ChannelShuffle<true>>(r, "ChannelShuffleGradient", {kFloats}).capturable();
}

}  // namespace opdock::cuda
