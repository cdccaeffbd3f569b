#include "conv/sliding.hpp"

namespace opdock::cpu {
namespace {

constexpr int64_t kLargestSetting = int64_t{1} << 30;  // keeps all the arithmetic in 64 bits

// One of `parts` equal parts of a list, which is all `least` by default.
Shape read_setting(const Node& node, const char* name, int rank, int64_t least, int part = 0,
                   int parts = 1) {
  const std::span<const int64_t> list = node.integers(name);
  if (list.empty()) return Shape::filled(rank, least);
  require(std::ssize(list) == int64_t{parts} * rank, "'", name, "' should have ", parts * rank,
          " values, but has ", list.size());
  for (const int64_t value : list) {
    require(value >= least && value <= kLargestSetting, "'", name, "' should be from ", least,
            " to ", kLargestSetting, ", but is ", value);
  }
  return Shape(list.subspan(static_cast<size_t>(part) * rank, rank));
}

}  // namespace

Shape Sliding::all(int64_t WindowAxis::*field) const {
  Shape values;
  for (int axis = 0; axis < rank; ++axis) values.append(axes[axis].*field);
  return values;
}

std::vector<int64_t> Sliding::pads() const {
  std::vector<int64_t> values;
  for (const auto side : {&WindowAxis::head, &WindowAxis::tail})
    std::ranges::copy(all(side), std::back_inserter(values));
  return values;
}

void SlidingSettings::declare(Definition& definition) {
  definition
      .optional("kernel_shape", AttributeType::integers, "The window's size on each spatial axis.")
      .optional("strides", AttributeType::integers, "Its steps; 1 by default.")
      .optional("dilations", AttributeType::integers,
                "The distances between its elements; 1 by default.")
      .optional("pads", AttributeType::integers, "Padding before each axis, and then after each.")
      .attribute("auto_pad", "NOTSET",
                 "In place of the pads: VALID for none, or SAME_UPPER or SAME_LOWER for size / "
                 "stride outputs, with the odd pad after or before.");
}

SlidingSettings::SlidingSettings(const Node& node, int rank) {
  require(rank >= 1,
          "the input should have a spatial axis beside batch and channels, but its rank is ",
          rank + 2);
  const int mode = node.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
  padding_ = static_cast<Padding>(mode % 3);
  rounds_up_ = mode == 0 && node.has("ceil_mode") && node.flag("ceil_mode");
  kernel_ = read_setting(node, "kernel_shape", rank, 0);
  strides_ = read_setting(node, "strides", rank, 1);
  dilations_ = read_setting(node, "dilations", rank, 1);
  heads_ = mode == 0 ? read_setting(node, "pads", rank, 0, 0, 2) : Shape::filled(rank, 0);
  tails_ = mode == 0 ? read_setting(node, "pads", rank, 0, 1, 2) : Shape::filled(rank, 0);
}

WindowAxis SlidingSettings::axis_at(int index, int64_t size, const Shape& filter) const {
  WindowAxis axis{size,          kernel_[index], strides_[index], dilations_[index],
                  heads_[index], tails_[index],  kUnknown};
  if (filter.rank() > 0) {
    require(axis.kernel == 0 || agree(axis.kernel, filter[index]), "the filter's extent ", filter,
            " is not the kernel shape ", kernel_);
    if (axis.kernel == 0) axis.kernel = filter[index];
  }
  require(axis.kernel != 0 && axis.kernel <= kLargestSetting,
          "the kernel shape is missing, empty or too large");
  return axis;
}

void SlidingSettings::share_padding(WindowAxis& axis, int64_t total) const {
  const int64_t half = total >> 1;  // rounded down
  axis.head = padding_ == Padding::same_upper ? half : total - half;
  axis.tail = total - axis.head;
}

Sliding SlidingSettings::over(const Shape& extent, const Shape& filter) const {
  Sliding window{extent.rank()};
  for (int i = 0; i < window.rank; ++i) {
    WindowAxis& axis = window.axes[i] = axis_at(i, extent[i], filter);
    if (axis.kernel == kUnknown) continue;
    if (padding_ != Padding::given) {
      const int64_t last = axis.size > 0 ? (axis.size - 1) % axis.stride : 0;
      share_padding(axis, std::max<int64_t>(axis.span() - 1 - last, 0));
      if (axis.size != kUnknown) axis.steps = ceil_div(axis.size, axis.stride);
    } else if (axis.size != kUnknown) {
      const int64_t room = axis.size + axis.head + axis.tail - axis.span();
      require(room > (rounds_up_ ? -axis.stride : -1), "a window that spans ", axis.span(),
              " does not fit into ", axis.size, " with padding ", axis.head, " and ", axis.tail);
      axis.steps = (rounds_up_ ? ceil_div(room, axis.stride) : room / axis.stride) + 1;
      // Rounding up adds no window that starts in the padding.
      if (rounds_up_ && (axis.steps - 1) * axis.stride >= axis.size + axis.head) --axis.steps;
    }
  }
  return window;
}

Sliding SlidingSettings::spread_from(const Shape& extent, const Shape& filter, const Shape& extra,
                                     const Shape& output) const {
  Sliding window{extent.rank()};
  require(extra.rank() == 0 || extra.rank() == window.rank, "output_padding should have ",
          window.rank, " values");
  require(output.rank() == 0 || output.rank() == window.rank, "output_shape should have ",
          window.rank, " values");
  for (int i = 0; i < window.rank; ++i) {
    WindowAxis& axis = window.axes[i] = axis_at(i, kUnknown, filter);
    axis.steps = extent[i];
    if (axis.steps == kUnknown || axis.kernel == kUnknown) continue;
    require(axis.steps > 0, "the input's images are empty");
    const int64_t whole = dim_sum(dim_product(axis.steps - 1, axis.stride),
                                  dim_sum(axis.span(), extra.rank() == 0 ? 0 : extra[i]));
    if (output.rank() > 0 || padding_ != Padding::given) {
      axis.size = output.rank() > 0 ? output[i] : dim_product(axis.steps, axis.stride);
      share_padding(axis, std::max<int64_t>(whole - axis.size, 0));
    } else {
      axis.size = whole - axis.head - axis.tail;
      require(axis.size > 0, "the padding ", axis.head, " and ", axis.tail, " leaves nothing of ",
              whole, " outputs");
    }
  }
  return window;
}

}  // namespace opdock::cpu
