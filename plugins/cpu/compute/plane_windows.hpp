// A window over planes of one size, laid out as simd/planes.hpp describes.
#pragma once

#include <utility>

#include "compute/parallel.hpp"
#include "opdock/standard/window.hpp"
#include "simd/planes.hpp"

namespace opdock::cpu {

// Its tables and buffers are scratch memory, so it lives for one run.
class PlaneWindows {
 public:
  // Whether it has one or two axes, and its phases would not be mostly padding or unused.
  static bool suits(const Window& window);

  // Each worker gets that many buffers, which start as zeros. One that is used for inputs alone, or
  // for outputs alone, therefore keeps its padding.
  PlaneWindows(const RunContext& c, const Window& window, int64_t planes, int buffers);

  int64_t input_size() const { return input_.down.size * input_.across.size; }
  int64_t output_size() const { return output_.down.size * output_.across.size; }
  // Of an output in a buffer, with the wasted columns.
  int64_t output_extent() const { return output_.down.size * output_.across.length; }
  PlaneTaps taps() const { return {offsets_, tap_count_}; }

  // Calls body(plane, buffer) on all threads, where buffer(i) is one of the worker's.
  template <class Body>
  void for_each_plane(const Body& body) const {
    c_.parallel_for(planes_, grain_, [&](int64_t begin, int64_t end, int worker) {
      float* own = memory_ + worker * buffers_ * buffer_size_;
      if (!std::exchange(is_cleared_[worker], true))
        std::fill_n(own, buffers_ * buffer_size_, 0.0F);
      const auto buffer = [&](int index) { return own + index * buffer_size_ + margin_; };
      for (int64_t plane = begin; plane < end; ++plane) body(plane, buffer);
    });
  }

  void split_input(const float* x, float* buffer) const { loops.split(x, input_, buffer); }
  void join_input(const float* buffer, float* x) const { loops.join(buffer, input_, x); }
  void spread_output(const float* y, float* buffer) const { loops.split(y, output_, buffer); }
  void crop_output(const float* buffer, float* y) const { loops.join(buffer, output_, y); }
  // A spread output of ones.
  const float* output_mask() const;

  // For the gradient of the input. Calls visit(start, size, taps, first) for each of its phases in
  // order, with the offsets in a spread output of the windows that cover it. Those are the taps
  // from backward_order()[first] on.
  template <class Visit>
  void for_each_phase(const Visit& visit) const {
    for (int64_t phase = 0; phase < input_.down.stride * input_.across.stride; ++phase) {
      const int64_t first = phase_starts_[phase];
      visit(phase * input_.phase_size(), input_.phase_size(),
            PlaneTaps{backward_offsets_ + first, phase_starts_[phase + 1] - first}, first);
    }
  }
  const int64_t* backward_order() const { return backward_order_; }

  const PlaneLoops& loops = plane_loops();

 private:
  const RunContext& c_;
  PlaneLayout input_;
  PlaneLayout output_;
  int64_t tap_count_;
  int64_t planes_;
  int64_t grain_;
  int64_t buffers_;
  int64_t margin_;  // before each buffer, as the backward offsets are negative
  int64_t buffer_size_;
  int64_t* offsets_;
  int64_t* backward_offsets_;
  int64_t* backward_order_;
  int64_t* phase_starts_;
  float* memory_;
  bool* is_cleared_;
};

}  // namespace opdock::cpu
