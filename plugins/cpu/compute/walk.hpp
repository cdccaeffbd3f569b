// Stepping through several arrays together, each with strides of its own.
#pragma once

#include "compute/copies.hpp"
#include "compute/parallel.hpp"

namespace opdock::cpu {

// The strides with which an array is read when it is broadcast to a rank.
inline Shape broadcast_strides(const Shape& shape, int rank) {
  Shape strides = Shape::filled(rank - shape.rank(), 0).append(strides_of(shape));
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) strides[rank - shape.rank() + axis] = 0;
  }
  return strides;
}

// Neighbouring axes are merged where all arrays allow it, so that runs are as long as can be.
template <size_t Arrays>
class Walk {
 public:
  using Offsets = std::array<int64_t, Arrays>;

  Walk(const Shape& sizes, const std::array<Shape, Arrays>& strides) : count_(sizes.count()) {
    for (int axis = sizes.rank() - 1; axis >= 0; --axis) {
      if (sizes[axis] == 1) continue;
      bool merges = rank_ > 0;
      for (size_t a = 0; merges && a < Arrays; ++a)
        merges = strides[a][axis] == sizes_[rank_ - 1] * steps_[rank_ - 1][a];
      if (merges) {
        sizes_[rank_ - 1] *= sizes[axis];
        continue;
      }
      for (size_t a = 0; a < Arrays; ++a) steps_[rank_][a] = strides[a][axis];
      sizes_[rank_++] = sizes[axis];
    }
  }

  // Between the elements of a run.
  int64_t step(size_t array) const { return steps_[0][array]; }

  // Calls body(position, offsets, count) for each run, where positions count in row-major order.
  template <class Body>
  void in_order(const Body& body) const {
    if (count_ > 0) walk(0, count_, body);
  }
  template <class Body>
  void in_parallel(const RunContext& c, const Body& body) const {
    c.parallel_for(count_, kGrain, [&](int64_t begin, int64_t end) { walk(begin, end, body); });
  }
  // The same for the positions before `end`.
  template <class Body>
  void walk(int64_t position, int64_t end, const Body& body) const {
    std::array<int64_t, kMaxRank + 1> at{};
    Offsets offsets{};
    const auto advance = [&](int axis, int64_t by) {
      at[axis] += by;
      for (size_t a = 0; a < Arrays; ++a) offsets[a] += by * steps_[axis][a];
    };
    int64_t rest = position;
    for (int axis = 0; axis < rank_; rest /= sizes_[axis++]) advance(axis, rest % sizes_[axis]);
    while (position < end) {
      const int64_t count = std::min(sizes_[0] - at[0], end - position);
      body(position, offsets, count);
      position += count;
      advance(0, count);
      for (int axis = 0; axis < rank_ && at[axis] == sizes_[axis]; ++axis) {
        advance(axis, -sizes_[axis]);
        advance(axis + 1, 1);
      }
    }
  }

 private:
  int64_t count_;
  int rank_ = 0;
  // From the innermost axis outwards.
  std::array<int64_t, kMaxRank> sizes_{1};
  std::array<Offsets, kMaxRank + 1> steps_{};
};

}  // namespace opdock::cpu
