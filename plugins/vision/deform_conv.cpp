// A deformable convolution is GridSample at the shifted taps, and then a product.
#include "opdock/plugin.hpp"
#include "opdock/standard/widen.hpp"

namespace opdock::vision {
namespace {

enum DeformInput { kImages, kFilters, kOffsets, kDeformBias, kModulation };

class Deformation {
 public:
  explicit Deformation(const Expansion& e) : e_(e), dtype_(wider_float(e.input(kImages).dtype())) {
    for (const int input : {kImages, kFilters, kOffsets})
      require(e.input(input).rank() == 4, "only two spatial axes are supported");
  }

  void emit() const {
    const int64_t groups = e_.integer("offset_group");
    const char* x = in(kImages);
    const char* batch = op("Mul", sizes(x, {0}), e_.list({groups}));
    const char* extent = sizes(in(kOffsets), {2, 3});
    const char* kernel = sizes(in(kFilters), {2, 3});
    const char* offsets = shaped(in(kOffsets), {batch, kernel, e_.list({2}), extent});
    const char* grid = joined({coordinates(offsets, 1), coordinates(offsets, 0)}, -1);
    const char* images = shaped(x, {batch, e_.list({-1}), sizes(x, {2, 3})});
    const char* samples = e_.compute(
        "GridSample@2", {images, shaped(grid, {batch, e_.list({-1}), sizes(grid, {4, 5})})},
        {{"in_pixels", 1}});
    if (e_.has_input(kModulation))
      samples = op("Mul", samples,
                   shaped(in(kModulation), {batch, e_.list({1}), sizes(samples, {2, 3})}));
    const char* columns = shaped(samples, {sizes(x, {0}), e_.list({-1}), extent});
    const char* filters = shaped(in(kFilters), {sizes(in(kFilters), {0}), e_.list({-1, 1, 1})});
    const char* y =
        e_.compute("Conv@2", {columns, filters, e_.has_input(kDeformBias) ? in(kDeformBias) : ""},
                   {{"group", e_.integer("group")}});
    e_.output(0, converted(e_, y, e_.input(kImages).dtype()));
  }

 private:
  const char* in(int input) const { return converted(e_, e_.in(input), dtype_); }
  const char* op(const char* type, const char* a, const char* b) const {
    return e_.compute(type, {a, b});
  }
  const char* sizes(const char* blob, const Shape& axes) const {
    return e_.compute("Shape", {blob}, {{"axes", axes}});
  }
  const char* joined(const Names& parts, int axis) const {
    return e_.emit("Concat", parts, 2, {{"axis", axis}}).front();
  }
  const char* shaped(const char* blob, const Names& parts) const {
    return e_.compute("Reshape", {blob, joined(parts, 0)}, {{"allow_zero", 1}});
  }

  int64_t setting(const char* name, int axis, int64_t fallback) const {
    const std::span<const int64_t> list = e_.integers(name);
    return axis < std::ssize(list) ? list[axis] : fallback;
  }

  // batch x kernel x extent x 1, in pixels.
  const char* coordinates(const char* offsets, int axis) const {
    const char* shifts =
        e_.compute("Gather", {offsets, scalar(e_, axis, DType::int64)}, {{"axis", 3}});
    const auto steps = [&](int along, int64_t distance) {
      const char* count =
          e_.compute("Range@2", {e_.list({0}), sizes(shifts, {along}), e_.list({1})});
      return op("Reshape", op("Mul", count, e_.list({distance})),
                e_.list(Shape::filled(5, 1).with(along, -1)));
    };
    const char* taps = op("Add", steps(1 + axis, setting("dilations", axis, 1)),
                          steps(3 + axis, setting("strides", axis, 1)));
    const char* pixels = op(
        "Add", shifts, converted(e_, op("Sub", taps, e_.list({setting("pads", axis, 0)})), dtype_));
    return e_.compute("ExpandDims", {pixels}, {{"dims", Shape{5}}});
  }

  const Expansion& e_;
  DType dtype_;
};

}  // namespace

void add_deform_conv(Registry& r) {
  r.define("DeformConv@2",
           "A convolution whose taps are shifted anew for each output pixel, and read bilinearly.")
      .exempt("nan", "a tap that is shifted by NaN lies outside the image")
      .input("X", "N x C x H x W.")
      .input("W", "M x C/group x kernel.")
      .input("offsets",
             "N x (offset groups x taps x 2) x the output's extent: down, and then across.")
      .input("b", "M biases.", kSkippable)
      .input("mask", "A factor for each shifted tap.", kSkippable)
      .output("Y", "N x M x the output's extent.")
      .optional("strides", AttributeType::integers, "The window's steps; 1 by default.")
      .optional("dilations", AttributeType::integers,
                "The distances between its elements; 1 by default.")
      .optional("pads", AttributeType::integers, "Padding before each axis, and then after each.")
      .attribute("group", 1, "Channels and filters are split into this many groups.")
      .attribute("offset_group", 1,
                 "The channels are split into this many groups with offsets of their own.")
      .expand([](const Expansion& e) { Deformation(e).emit(); });
}

}  // namespace opdock::vision
