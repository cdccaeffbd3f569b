// Windows that slide over any number of axes, for the second versions of convolution and pooling.
#pragma once

#include "opdock/standard/window.hpp"

namespace opdock::cpu {

// A run of window positions at which one tap lies inside the input.
struct TapRun {
  int64_t tap;
  int64_t step;   // the first position, in row-major order
  int64_t input;  // where the tap is then
  int64_t count;
};

struct Sliding {
  int rank = 0;
  std::array<WindowAxis, kMaxRank> axes;

  Shape all(int64_t WindowAxis::*field) const;
  // The heads, and then the tails.
  std::vector<int64_t> pads() const;
  // Of the input, within a run.
  int64_t stride() const { return axes[rank - 1].stride; }

  // Calls visit(TapRun), tap by tap.
  template <class Visit>
  void for_each_run(const Visit& visit) const {
    const Shape kernel = all(&WindowAxis::kernel);
    Shape tap = Shape::filled(rank, 0);
    for (int64_t number = 0, taps = kernel.count(); number < taps; ++number) {
      std::array<Inside, kMaxRank> inside;
      for (int axis = 0; axis < rank; ++axis) {
        const WindowAxis& a = axes[axis];
        const int64_t shift = tap[axis] * a.dilation - a.head;
        inside[axis] = {shift, std::max<int64_t>(ceil_div(-shift, a.stride), 0),
                        std::min(ceil_div(a.size - shift, a.stride), a.steps)};
      }
      descend(0, inside.data(), {number, 0, 0, 0}, visit);
      for (int axis = rank - 1; axis >= 0 && ++tap[axis] == kernel[axis]; --axis) tap[axis] = 0;
    }
  }

 private:
  // The positions along one axis at which a tap lies inside the input.
  struct Inside {
    int64_t shift;
    int64_t first;
    int64_t end;
  };

  template <class Visit>
  void descend(int axis, const Inside* inside, const TapRun& outer, const Visit& visit) const {
    const auto at = [&](int on, const TapRun& from, int64_t step) {
      return TapRun{from.tap, from.step * axes[on].steps + step,
                    from.input * axes[on].size + step * axes[on].stride + inside[on].shift,
                    inside[on].end - step};
    };
    const int last = rank - 1;
    if (inside[last].first >= inside[last].end) return;
    if (axis == last) return visit(at(last, outer, inside[last].first));
    for (int64_t step = inside[axis].first; step < inside[axis].end; ++step) {
      const TapRun run = at(axis, outer, step);
      axis + 1 == last ? visit(at(last, run, inside[last].first))
                       : descend(axis + 1, inside, run, visit);
    }
  }
};

class SlidingSettings {
 public:
  static void declare(Definition& definition);
  // `rank` is the number of spatial axes.
  SlidingSettings(const Node& node, int rank);

  // `filter` stands in for a kernel shape that is not given.
  Sliding over(const Shape& extent, const Shape& filter = {}) const;
  // The window that leads from a transposed convolution's output back to its input. The output's
  // extent may be empty.
  Sliding spread_from(const Shape& extent, const Shape& filter, const Shape& extra,
                      const Shape& output) const;

  bool has_given_pads() const { return padding_ == Padding::given; }
  // Whether the padding is the same at all sizes.
  bool has_fixed_pads() const { return has_given_pads() || strides_.count() == 1; }
  bool pads_more_after() const { return padding_ == Padding::same_upper; }
  bool rounds_up() const { return rounds_up_; }

 private:
  enum class Padding { given, same_upper, same_lower };

  WindowAxis axis_at(int index, int64_t size, const Shape& filter) const;
  void share_padding(WindowAxis& axis, int64_t total) const;

  Padding padding_ = Padding::given;
  bool rounds_up_;
  Shape kernel_;
  Shape strides_;
  Shape dilations_;
  Shape heads_;
  Shape tails_;
};

}  // namespace opdock::cpu
