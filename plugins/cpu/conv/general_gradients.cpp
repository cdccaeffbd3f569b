#include "conv/general_gradients.hpp"

#include "conv/sliding.hpp"
#include "fused/names.hpp"
#include "opdock/standard/lists.hpp"

namespace opdock::cpu {
namespace {

using Blob = Backward::Blob;

// Windows that step over an image. They cover it, less its padding, which may be negative at the
// end. All but the strides and dilations is computed in the net, as it follows the sizes.
class Windows {
 public:
  // `kernel` is a list of sizes. `spare` is what a transposed convolution adds at the ends.
  Windows(const Backward& b, Blob image, Blob steps, Blob kernel, const Shape& spare = {})
      : b_(b), rank_(b.rank(image) - 2), kernel_(kernel) {
    const auto given = [&](const char* name, int64_t usual, int count) {
      return b.integers(name).empty() ? Shape::filled(count, usual) : Shape(b.integers(name));
    };
    strides_ = given("strides", 1, rank_);
    dilations_ = given("dilations", 1, rank_);
    const Blob one = b.list({1});
    const auto reach = [&](Blob count, const Shape& step) {
      return b("Mul", b("Sub", count, one), b.list(step));
    };
    const Blob covered =
        b("Add", b("Add", reach(extent(steps), strides_), reach(kernel, dilations_)), one);
    const Blob excess = b("Sub", covered, extent(image));
    const SlidingSettings settings(b, rank_);
    Blob heads = nullptr;
    if (settings.has_given_pads() && !b.has("output_shape")) {
      const auto pads =
          b.text("auto_pad") == "VALID" ? decltype(b.integers(""))() : b.integers("pads");
      heads = b.list(pads.empty() ? Shape::filled(rank_, 0) : Shape(pads.first(rank_)));
    } else {
      const Blob total =
          b("Maximum@2", spare.rank() > 0 ? b("Add", excess, b.list(spare)) : excess, b.list({0}));
      const Blob half = b("Div", total, b.list({2}));
      heads = settings.pads_more_after() ? half : b("Sub", total, half);
    }
    pads_ = b.join({heads, b("Sub", excess, heads)});
  }

  Blob extent(Blob images) const { return b_.sizes(images, axis_range(2, rank_ + 2)); }

  // From the image to the steps, and back.
  Blob gather(Blob image, Blob filters, int64_t groups) const {
    return convolve("Conv@2", padded(image, pads_), filters, groups, strides_, dilations_);
  }
  Blob spread(Blob steps, Blob filters, int64_t groups) const {
    // ConvTranspose takes no empty filters, and one of zeros adds nothing.
    if (b_.value(filters).dim(0) == 0) {
      const auto padded_by_groups = [&](Blob blob, int64_t axis) {
        return b_.compute("Pad@2", {blob, b_.list({0, groups}), "", b_.list({axis})});
      };
      return spread(
          padded_by_groups(steps, 1),
          padded_by_groups(b_(kViewIfEqual, filters, b_.sizes(filters, {0}), b_.list({0})), 0),
          groups);
    }
    const auto [some, pads] = with_a_step(steps);
    return padded(convolve("ConvTranspose@2", some, filters, groups, strides_, dilations_),
                  b_("Sub", b_.list({0}), pads));
  }

  // A convolution in which the batch is summed over, and the steps are the filters.
  Blob filter_gradient(Blob image, Blob steps, Blob filters, int64_t groups) const {
    const auto [some, pads] = with_a_step(steps);
    const Blob whole = padded(image, pads);
    const Blob batch = b_.sizes(image, {0});
    const Blob channels = b_.sizes(filters, {1});
    const Blob apart = b_.reshape(whole, {batch, b_.list({groups}), channels, extent(whole)});
    const Blob turned =
        b_.reshape(b_.transpose(apart, Shape{2, 1, 0}.append(axis_range(3, rank_ + 3))),
                   {channels, b_("Mul", batch, b_.list({groups})), extent(whole)});
    const Shape swapped = Shape{1, 0}.append(axis_range(2, rank_ + 2));
    return b_.transpose(
        convolve("Conv@2", turned, b_.transpose(some, swapped), groups, dilations_, strides_),
        swapped);
  }

  // Each channel becomes an image of its own.
  Blob planes(Blob images) const {
    const Blob count = b_("Mul", b_.sizes(images, {0}), b_.sizes(images, {1}));
    return b_.reshape(images, {count, b_.list({1}), extent(images)});
  }
  Blob ones() const { return b_("Expand@2", b_.number(1), b_.join({b_.list({1, 1}), kernel_})); }

 private:
  // With SAME padding an empty image gives no steps, which convolutions do not take, so those get
  // one of zeros. Also returns the pads then.
  std::pair<Blob, Blob> with_a_step(Blob steps) const {
    if (SlidingSettings(b_, rank_).has_given_pads()) return {steps, pads_};
    const Blob more = b_("Sub", b_("Maximum@2", extent(steps), b_.list({1})), extent(steps));
    const Blob none = b_.list(Shape::filled(rank_, 0));
    return {padded(steps, b_.join({none, more})),
            b_("Add", pads_, b_.join({none, b_("Mul", more, b_.list(strides_))}))};
  }
  Blob padded(Blob images, Blob pads) const {
    return b_.compute("Pad@2", {images, pads, "", b_.list(axis_range(2, rank_ + 2))});
  }
  Blob convolve(const char* type, Blob x, Blob w, int64_t groups, const Shape& strides,
                const Shape& dilations) const {
    return b_.compute(type, {x, w},
                      {{"group", groups}, {"strides", strides}, {"dilations", dilations}});
  }

  const Backward& b_;
  int rank_;
  Blob kernel_;
  Shape strides_;
  Shape dilations_;
  Blob pads_;
};

Blob kernel_of(const Backward& b) { return b.sizes(b.x(1), axis_range(2, b.rank(b.x(1)))); }

void give_bias(const Backward& b) {
  if (!b.wants(2)) return;
  const Blob sums = b.sum(b.dy(), Shape{0}.append(axis_range(2, b.rank(b.dy()))));
  b.give(2, b("ResizeLike", sums, b.x(2)));
}

}  // namespace

void differentiate_conv(const Backward& b) {
  const Windows windows(b, b.x(), b.dy(), kernel_of(b));
  const int64_t groups = b.integer("group");
  if (b.wants(0)) b.give(0, windows.spread(b.dy(), b.x(1), groups));
  if (b.wants(1)) b.give(1, windows.filter_gradient(b.x(), b.dy(), b.x(1), groups));
  give_bias(b);
}

void differentiate_transposed_conv(const Backward& b) {
  const Windows windows(b, b.dy(), b.x(), kernel_of(b), Shape(b.integers("output_padding")));
  const int64_t groups = b.integer("group");
  if (b.wants(0)) b.give(0, windows.gather(b.dy(), b.x(1), groups));
  if (b.wants(1)) b.give(1, windows.filter_gradient(b.dy(), b.x(), b.x(1), groups));
  give_bias(b);
}

void differentiate_integer_conv(const Backward& b) {
  Blob filters = b.cast(b.x(1));
  if (b.is_given(3))
    filters = b.compute("Sub", {filters, b.cast(b.x(3))}, {{"broadcast", 1}, {"axis", 0}});
  b.give(0, Windows(b, b.x(), b.dy(), kernel_of(b)).spread(b.dy(), filters, b.integer("group")));
}

// A filter for each tap picks that tap's element of each block.
void differentiate_col2im(const Backward& b) {
  const Blob block = converted(b, b.x(2), DType::int64);
  const Blob taps = b.places_in(b("Expand@2", b.number(0), b.join({b.list({1, 1}), block})));
  const Blob own = b.reshape(taps, {b.list({-1}), b.list(Shape::filled(b.rank(taps) - 1, 1))});
  const Blob count = b("Mul", b.sizes(b.dy(), {0}), b.sizes(b.dy(), {1}));
  const Blob planes =
      b.reshape(b.dy(), {count, b.list({1}), b.sizes(b.dy(), axis_range(2, b.rank(b.dy())))});
  const Blob blocks = b.emit("Conv@2", {planes, b.cast(b("EQ@2", own, taps))}, 1, {}, true).front();
  b.give(0, b("ResizeLike", blocks, b.x()));
}

void differentiate_max_pool(const Backward& b) {
  const Blob places = b.emit("MaxPool@2", {b.x()}, 2, {{"storage_order", 0}}, true).back();
  // A window that lies wholly in the padding has the place -1.
  b.give(0, b.add_at(places, b.only(b("GE@2", places, b.list({0})), b.dy()), b.x()));
}

void differentiate_average_pool(const Backward& b) {
  const Windows windows(b, b.x(), b.dy(), b.list(Shape(b.integers("kernel_shape"))));
  const Blob ones = b("Expand@2", b.number(1), b.join({b.list({1, 1}), windows.extent(b.x())}));
  const Blob share =
      b("Div", b.again({ones}), b("Maximum@2", b.again({ones}, {{"sum", 1}}), b.number(1)));
  const Blob spread = windows.spread(windows.planes(b("Mul", b.dy(), share)), windows.ones(), 1);
  b.give(0, b("ResizeLike", spread, b.x()));
}

}  // namespace opdock::cpu
