#include "compute/depthwise.hpp"

#include "compute/copies.hpp"
#include "compute/plane_windows.hpp"
#include "compute/reduction.hpp"

namespace opdock::cpu {
namespace {

// A batch of images as planes, by way of a copy if they have their channels last.
class AsPlanes {
 public:
  AsPlanes(const RunContext& c, const ConvShape& shape, int64_t area)
      : c_(c), shape_(shape), area_(area) {}

  const float* read(const float* images) const {
    if (shape_.order == Order::nchw) return images;
    float* planes = copy();
    swap_middle_axes(c_, images, {shape_.batch, area_, shape_.groups, 1}, planes);
    return planes;
  }
  float* room_for(float* images) const {
    return shape_.order == Order::nchw || images == nullptr ? images : copy();
  }
  void write(const float* planes, float* images) const {
    if (planes != images)
      swap_middle_axes(c_, planes, {shape_.batch, shape_.groups, area_, 1}, images);
  }

 private:
  float* copy() const { return c_.scratch<float>(shape_.batch * shape_.groups * area_); }

  const RunContext& c_;
  const ConvShape& shape_;
  int64_t area_;
};

}  // namespace

bool is_plain_depthwise(const ConvShape& shape) {
  return shape.channels == 1 && shape.filters == 1 && PlaneWindows::suits(shape.window);
}

void convolve_depthwise(const RunContext& c, const ConvShape& shape, const float* x, const float* w,
                        const float* bias, float* y) {
  const PlaneWindows p(c, shape.window, shape.batch * shape.groups, 2);
  const AsPlanes outputs(c, shape, p.output_size());
  const float* input = AsPlanes(c, shape, p.input_size()).read(x);
  float* output = outputs.room_for(y);
  p.for_each_plane([&](int64_t plane, const auto& buffer) {
    const int64_t group = plane % shape.groups;
    p.split_input(input + plane * p.input_size(), buffer(0));
    p.loops.correlate(buffer(0), p.taps(), w + group * p.taps().count,
                      bias == nullptr ? 0 : bias[group], buffer(1), p.output_extent());
    p.crop_output(buffer(1), output + plane * p.output_size());
  });
  outputs.write(output, y);
}

void differentiate_depthwise(const RunContext& c, const ConvShape& shape, const float* x,
                             const float* w, const float* dy, float* dx, float* dw, float* db) {
  const int64_t planes = shape.batch * shape.groups;
  const PlaneWindows p(c, shape.window, planes, 3);
  const int64_t taps = p.taps().count;
  const AsPlanes inputs(c, shape, p.input_size());
  const float* input = dw == nullptr ? nullptr : inputs.read(x);
  const float* slopes = AsPlanes(c, shape, p.output_size()).read(dy);
  float* result = inputs.room_for(dx);
  const float* mask = p.output_mask();
  auto* of_images = c.scratch<float>(planes * taps);
  auto* backward = c.scratch<float>(shape.groups * taps);
  for (int64_t i = 0; dx != nullptr && i < shape.groups * taps; i += taps) {
    for (int64_t t = 0; t < taps; ++t) backward[i + t] = w[i + p.backward_order()[t]];
  }

  p.for_each_plane([&](int64_t plane, const auto& buffer) {
    p.spread_output(slopes + plane * p.output_size(), buffer(0));
    if (dw != nullptr) {
      p.split_input(input + plane * p.input_size(), buffer(1));
      p.loops.weigh_taps(buffer(1), p.taps(), buffer(0), mask, p.output_extent(),
                         of_images + plane * taps);
    }
    if (dx == nullptr) return;
    const float* weights = backward + plane % shape.groups * taps;
    p.for_each_phase([&](int64_t start, int64_t size, PlaneTaps covering, int64_t first) {
      p.loops.correlate(buffer(0), covering, weights + first, 0, buffer(2) + start, size);
    });
    p.join_input(buffer(2), result + plane * p.input_size());
  });
  inputs.write(result, dx);
  if (dw != nullptr) {
    reduce(c, Reduction::sum, of_images, {shape.batch, shape.groups * taps}, dw,
           {1, shape.groups * taps});
  }
  if (db != nullptr) {
    reduce(c, Reduction::sum, slopes, {shape.batch, shape.groups, p.output_size()}, db,
           {1, shape.groups, 1});
  }
}

}  // namespace opdock::cpu
