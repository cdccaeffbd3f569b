// Padding and ResizeNearest: each output is a copy of the input that its coordinates choose, axis
// by axis. Going backwards, each input gathers from its copies, so nothing is added atomically.
#include "compute/dtypes.hpp"
#include "opdock/cuda/divider.hpp"
#include "opdock/cuda/ranges.hpp"
#include "opdock/standard/padding.hpp"
#include "opdock/standard/resize_nearest.hpp"

namespace opdock::cuda {
namespace {

// One axis, padded or resized.
struct CopiedAxis {
  int64_t from;
  Divider to;
  PadAxis pads;
  PadMode mode = PadMode::constant;
  float scale = 0;  // 0 for padding

  static CopiedAxis padded(int64_t from, const PadAxis& pads, PadMode mode) {
    return {from, Divider(pads.size), pads, mode};
  }
  static CopiedAxis resized(const NearestAxis& axis) {
    return {axis.from, Divider(axis.to), {}, PadMode::constant, axis.scale};
  }
  static CopiedAxis unchanged(int64_t size) {
    return padded(size, {size, 0, 0}, PadMode::constant);
  }

  // -1 for the filler.
  __device__ int64_t source(int64_t position) const {
    return scale == 0 ? pads.source(position, mode)
                      : NearestAxis{from, to.divisor(), scale}.source(position);
  }

  // Calls visit(position) for each copy of an input.
  template <class Visit>
  __device__ void for_each_copy(int64_t input, const Visit& visit) const {
    const auto look_through = [&](int64_t first, int64_t end) {
      for (int64_t at = max(first, int64_t{0}); at < min(end, to.divisor()); ++at) {
        if (source(at) == input) visit(at);
      }
    };
    if (scale != 0) {
      // The margin covers the rounding of positions in float32.
      const auto near = [&](int64_t place) {
        return static_cast<int64_t>(static_cast<double>(place) * scale);
      };
      const int64_t margin = 2 + (to.divisor() >> 22);
      return look_through(near(input) - margin,
                          input == from - 1 ? to.divisor() : near(input + 1) + margin);
    }
    if (mode != PadMode::constant) look_through(0, pads.before);
    visit(pads.before + input);
    if (mode != PadMode::constant) look_through(pads.before + pads.kept, to.divisor());
  }
};

struct CopiedAxes {
  int rank = 0;
  CopiedAxis of[kMaxRank];

  // Axes that stay as they are become one.
  void add(const CopiedAxis& axis) {
    const auto stays = [](const CopiedAxis& a) {
      return a.scale == 0 && a.pads.kept == a.from && a.pads.size == a.from;
    };
    const bool merges = rank > 0 && stays(axis) && stays(of[rank - 1]);
    if (merges) --rank;
    of[rank] = merges ? CopiedAxis::unchanged(of[rank].from * axis.from) : axis;
    ++rank;
  }
};

// `given_filler` wins unless it is null.
template <class Word>
__global__ void copy_by_axes_kernel(const __grid_constant__ CopiedAxes axes, int64_t count,
                                    Word filler, const Word* given_filler, const Word* x, Word* y) {
  if (given_filler != nullptr) filler = *given_filler;
  for (const int64_t at : grid_range(count)) {
    int64_t rest = at;
    int64_t source = 0;
    int64_t stride = 1;
    for (int axis = axes.rank - 1; axis >= 0 && source >= 0; --axis) {
      const auto [outer, position] = axes.of[axis].to.divide(rest);
      const int64_t along = axes.of[axis].source(position);
      source = along < 0 ? -1 : source + along * stride;
      stride *= axes.of[axis].from;
      rest = outer;
    }
    y[at] = source < 0 ? filler : x[source];
  }
}

void copy_by_axes(const RunContext& c, const CopiedAxes& axes, float filler,
                  const void* given_filler = nullptr) {
  const MutableTensor y = c.output(0);
  uint64_t bits = 0;
  if (filler != 0)
    visit_floats(y.dtype(), [&]<class T>(T) {
      const T rounded = convert<T>(filler);
      memcpy(&bits, &rounded, sizeof rounded);
    });
  visit_word(y.dtype(), [&]<class Word>(Word) {
    launch(c, copy_by_axes_kernel<Word>, blocks_for(c, y.count()), axes, y.count(),
           static_cast<Word>(bits), static_cast<const Word*>(given_filler),
           static_cast<const Word*>(address_of(c.input(0))), static_cast<Word*>(address_of(y)));
  });
}

// Images as planes x height x width x `inner`.
struct CopiedImages {
  int64_t planes;
  CopiedAxis height;
  CopiedAxis width;
  Divider inner;

  CopiedImages(const Shape& images, Order order, const CopiedAxis& rows, const CopiedAxis& columns)
      : planes(order == Order::nchw ? images.count(0, 2) : images[0]),
        height(rows),
        width(columns),
        inner(order == Order::nchw ? 1 : images[3]) {}

  CopiedAxes axes() const {
    CopiedAxes all;
    for (const CopiedAxis& axis :
         {CopiedAxis::unchanged(planes), height, width, CopiedAxis::unchanged(inner.divisor())})
      all.add(axis);
    return all;
  }
};

template <class T>
__global__ void sum_copies_kernel(const __grid_constant__ CopiedImages images, Divider rows,
                                  Divider columns, int64_t count, const T* dy, T* dx) {
  for (const int64_t at : grid_range(count)) {
    const Divider::Result lane = images.inner.divide(at);
    const Divider::Result column = columns.divide(lane.quotient);
    const Divider::Result row = rows.divide(column.quotient);
    float sum = 0;
    images.height.for_each_copy(row.remainder, [&](int64_t down) {
      const int64_t line =
          (row.quotient * images.height.to.divisor() + down) * images.width.to.divisor();
      images.width.for_each_copy(column.remainder, [&](int64_t across) {
        sum += widen(dy[(line + across) * images.inner.divisor() + lane.remainder]);
      });
    });
    dx[at] = narrow<T>(sum);
  }
}

// From input 0, which is dY.
void sum_copies(const RunContext& c, const CopiedImages& images) {
  const MutableTensor dx = c.output(0);
  if (c.input(0).count() == 0) return clear_bytes(c, address_of(dx), dx.byte_size());
  visit_floats(dx.dtype(), [&]<class T>(T) {
    launch(c, sum_copies_kernel<T>, blocks_for(c, dx.count()), images, Divider(images.height.from),
           Divider(images.width.from), dx.count(), in<T>(c, 0), out<T>(c, 0));
  });
}

struct Pad {
  explicit Pad(const KernelSetup& setup) : mode(pad_mode(setup)) {}

  void run(const RunContext& c) const {
    const PadAxes pads = all_pad_axes(c);
    CopiedAxes axes;
    for (int axis = 0; axis < c.output(0).rank(); ++axis)
      axes.add(CopiedAxis::padded(c.input(kPadded).dim(axis), pads[axis], mode));
    copy_by_axes(c, axes, 0, c.has_input(kFiller) ? address_of(c.input(kFiller)) : nullptr);
  }

  PadMode mode;
};

template <bool IsGradient>
struct PadImage : ImagePadding {
  using ImagePadding::ImagePadding;

  void run(const RunContext& c) const {
    const Shape plain = IsGradient ? c.output(0).shape() : c.input(0).shape();
    const auto [rows, columns] = axes_over(plain);
    const CopiedImages images(plain, order(), CopiedAxis::padded(rows.kept, rows, mode()),
                              CopiedAxis::padded(columns.kept, columns, mode()));
    IsGradient ? sum_copies(c, images) : copy_by_axes(c, images.axes(), filler());
  }
};

// The gradient takes dY, X and the scales.
template <bool IsGradient>
struct ResizeNearest : NearestSettings {
  using NearestSettings::NearestSettings;

  void run(const RunContext& c) const {
    const Tensor resized = IsGradient ? c.input(0) : c.output(0);
    const auto [rows, columns] = axes_between(c, IsGradient ? 1 : 0, resized);
    const CopiedImages images(resized.shape(), order(), CopiedAxis::resized(rows),
                              CopiedAxis::resized(columns));
    IsGradient ? sum_copies(c, images) : copy_by_axes(c, images.axes(), 0);
  }
};

}  // namespace

void add_copied_pixels(Registry& r) {
  add_kernel<Pad>(r, "Pad@2", {kElements}).capturable();
  add_kernel<PadImage<false>>(r, "PadImage", {kFloats}).capturable();
  add_kernel<PadImage<true>>(r, "PadImageGradient", {kFloats}).capturable();
  add_kernel<ResizeNearest<false>>(r, "ResizeNearest", {kFloats}).capturable();
  add_kernel<ResizeNearest<true>>(r, "ResizeNearestGradient", {kFloats}).capturable();
}

}  // namespace opdock::cuda
