#include "compute/copies.hpp"
#include "compute/dtypes.hpp"
#include "compute/parallel.hpp"
#include "compute/words.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"
#include "opdock/standard/lists.hpp"
#include "opdock/standard/padding.hpp"

namespace opdock::cpu {
namespace {

void infer_pad(const InferContext& c) {
  Shape shape = c.shape(kPadded);
  c.expect_integers(kPads);
  if (c.has_input(kFiller)) {
    c.expect_dtype(kFiller, c.dtype(kPadded));
    c.expect_count(kFiller, 1, "a single value");
  }
  if (c.has_input(kPaddedAxes) && !known_integers(c, kPaddedAxes))
    return c.output(0, c.dtype(0), Shape::filled(shape.rank(), kUnknown));
  const Shape axes = padded_axes(c);
  c.expect_count(kPads, int64_t{2} * axes.rank(), "two for each axis");
  for (const int64_t position : axes) {
    const auto axis = static_cast<int>(position);
    if (!c.input(kPads).has_contents()) shape[axis] = kUnknown;
    if (shape[axis] == kUnknown) continue;
    const PadAxis padded = pad_axis(shape[axis], c.input(kPads), axes, axis);
    require(padded.kept > 0 || padded.size == 0 || pad_mode(c) == PadMode::constant, "axis ", axis,
            " has nothing to repeat");
    shape[axis] = padded.size;
  }
  c.output(0, c.dtype(0), shape);
}

class Pad {
 public:
  explicit Pad(const KernelSetup& setup) : mode_(pad_mode(setup)) {}

  void run(const RunContext& c) const {
    const Shape shape = c.input(kPadded).shape();
    const PadAxes axes = all_pad_axes(c);
    with_word_of(size_of(c.input(kPadded).dtype()), [&]<class T>(T) {
      mode_ == PadMode::constant || shape.rank() == 0 ? surround<T>(c, axes) : repeat<T>(c, axes);
    });
  }

 private:
  template <class T>
  static void surround(const RunContext& c, const PadAxes& axes) {
    const MutableTensor y = c.output(0);
    parallel_fill(c, words<T>(y), y.count(),
                  c.has_input(kFiller) ? *words<T>(c.input(kFiller)) : T{0});
    Strided<const std::byte> source{c.input(kPadded).bytes(), strides_of(c.input(kPadded).shape())};
    Strided<std::byte> target{y.bytes(), strides_of(y.shape())};
    Shape kept;
    for (int axis = 0; axis < y.rank(); ++axis) {
      if (axes[axis].kept == 0) return;
      kept.append(axes[axis].kept);
      source.data += axes[axis].cropped * source.strides[axis] * sizeof(T);
      target.data += axes[axis].before * target.strides[axis] * sizeof(T);
    }
    copy_strided(c, kept, sizeof(T), source, target);
  }

  template <class T>
  void repeat(const RunContext& c, const PadAxes& axes) const {
    const Shape strides = strides_of(c.input(kPadded).shape());
    const PadAxis& last = axes[strides.rank() - 1];
    for_each_row(c, c.output(0).count() / last.size, last.size, [&](int64_t row) {
      const T* x = words<T>(c.input(kPadded));
      T* y = words<T>(c.output(0)) + row * last.size;
      for (int axis = strides.rank() - 2; axis >= 0; row /= axes[axis--].size)
        x += axes[axis].source(row % axes[axis].size, mode_) * strides[axis];
      for (int64_t i = 0; i < last.before; ++i) y[i] = x[last.source(i, mode_)];
      std::copy_n(x + last.cropped, last.kept, y + last.before);
      for (int64_t i = last.before + last.kept; i < last.size; ++i) y[i] = x[last.source(i, mode_)];
    });
  }

  PadMode mode_;
};

void differentiate_pad(const Backward& b) {
  if (const std::string mode(b.text("mode")); mode != "constant") {
    if (b.wants(0))
      b.give(0, b.add_at(b.compute("Pad@2", {b.places_in(b.x()), b.x(1), "", b.x(3)},
                                   {{"mode", mode.c_str()}}),
                         b.dy(), b.x()));
    if (b.wants(2)) b.give(2, b.filled(0, b.x(2)));
    return;
  }
  const char* cropping = b("Sub", b.list({0}), converted(b, b.x(1), DType::int64));
  if (b.wants(0)) b.give(0, b.compute("Pad@2", {b.dy(), cropping, "", b.x(3)}));
  if (!b.wants(2)) return;
  const char* is_added = b.again({b.filled(0, b.x()), nullptr, b.number(1)});
  b.give(2, b("ResizeLike", b("ReduceSum@2", b("Mul", b.dy(), is_added)), b.x(2)));
}

}  // namespace

void add_pad(Registry& r) {
  r.define("Pad@2", "Adds elements at both ends of some axes.")
      .input("X", "Any shape and dtype.")
      .input("pads", "How many go before each axis, and then after each. A negative number crops.",
             kReadByInference)
      .input("value", "For the mode constant; 0 by default.", kSkippable)
      .input("axes", "All by default.", kSkippable | kReadByInference)
      .output("Y", "The padded tensor.")
      .attribute("mode", "constant", "constant, reflect, edge or wrap.")
      .expand(move_strings)
      .infer(infer_pad)
      .gradient(backward<differentiate_pad>, inputs_at({0, 2}));
  r.kernel<Pad>("Pad@2", {kElements});
}

}  // namespace opdock::cpu
