// Running over two broadcast operands.
#pragma once

#include "compute/parallel.hpp"
#include "opdock/standard/broadcast.hpp"
#include "simd/arithmetic.hpp"
#include "simd/typed.hpp"

namespace opdock::cpu {

// Of the first two inputs. Equal shapes are the commonest, and need no rule.
inline Broadcast operand_shapes(const RunContext& c, const BroadcastRule& rule) {
  const Shape a = c.input(0).shape();
  const Shape b = c.input(1).shape();
  return a == b ? Broadcast{a, a, a} : rule.apply(a, b);
}

// Consecutive elements of the result. Along them at most one operand repeats its first element.
template <class T>
struct BroadcastRun {
  const T* a;
  const T* b;
  bool repeats_a;
  bool repeats_b;
  int64_t result;
  int64_t count;
};

// An operand, as whole rows of the result see it. Where it repeats, it is written out.
template <class T>
class SpreadOperand {
 public:
  static constexpr int64_t kMostElements = 1024;

  SpreadOperand(int64_t row_stride, int64_t step, int64_t width)
      : row_stride_(row_stride), step_(step), width_(width) {}

  const T* rows(const T* first, int64_t count) {
    if (step_ == 1 && row_stride_ == width_) return first;
    if (step_ == 0) {
      // In whole groups, of which the next row overwrites what is too much.
      for (int64_t row = 0; row < count; ++row) {
        const T value = first[row * row_stride_];
        for (int64_t at = 0; at < width_; at += kGroup)
          std::fill_n(buffer_ + row * width_ + at, kGroup, value);
      }
    } else if (first != held_ || count > held_count_) {
      for (int64_t row = 0; row < count; ++row) std::copy_n(first, width_, buffer_ + row * width_);
      held_ = first;
      held_count_ = count;
    }
    return buffer_;
  }

 private:
  static constexpr int64_t kGroup = 32 / sizeof(T);

  int64_t row_stride_;
  int64_t step_;
  int64_t width_;
  const T* held_ = nullptr;
  int64_t held_count_ = 0;
  T buffer_[kMostElements + kGroup];
};

// Calls body(BroadcastRun) on all threads. Short rows are joined into runs that fill vectors.
template <class T, class Body>
void for_each_run(const RunContext& c, const Broadcast& shapes, const T* a, const T* b,
                  const Body& body) {
  const int64_t total = shapes.result.count();
  if (total == 0) return;
  if (shapes.a == shapes.b) {
    return c.parallel_for(total, kGrain, [&](int64_t begin, int64_t end) {
      body(BroadcastRun<T>{a + begin, b + begin, false, false, begin, end - begin});
    });
  }
  const BroadcastLoops loops(shapes);
  const int last = loops.innermost();
  const int64_t width = loops.sizes[last];
  const int64_t a_step = loops.a_strides[last];
  const int64_t b_step = loops.b_strides[last];
  const int64_t height = last == 0 ? 1 : loops.sizes[last - 1];
  const int64_t a_row_stride = last == 0 ? 0 : loops.a_strides[last - 1];
  const int64_t b_row_stride = last == 0 ? 0 : loops.b_strides[last - 1];
  // A row that repeats is written out only once, so that pays for longer ones than a column does.
  const int64_t short_row = a_step == b_step && height >= 64 ? 256 : 48;
  if (last == 0 || width >= short_row) {
    return c.parallel_for(total, kGrain, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin / width, at = begin % width; begin < end;) {
        const T* left = a + loops.offset(row, loops.a_strides);
        const T* right = b + loops.offset(row, loops.b_strides);
        for (int64_t i = 0, rows = height - row % height; i < rows && begin < end;
             ++i, ++row, at = 0) {
          const int64_t count = std::min(width - at, end - begin);
          body(BroadcastRun<T>{left + i * a_row_stride + at * a_step,
                               right + i * b_row_stride + at * b_step, a_step == 0, b_step == 0,
                               begin, count});
          begin += count;
        }
      }
    });
  }
  const int64_t most_rows = SpreadOperand<T>::kMostElements / width;
  c.parallel_for(total / width, 4 * rows_per_piece(width), [&](int64_t row, int64_t end) {
    SpreadOperand<T> left(a_row_stride, a_step, width);
    SpreadOperand<T> right(b_row_stride, b_step, width);
    for (int64_t rows = 0; row < end; row += rows) {
      rows = std::min({most_rows, height - row % height, end - row});
      body(BroadcastRun<T>{left.rows(a + loops.offset(row, loops.a_strides), rows),
                           right.rows(b + loops.offset(row, loops.b_strides), rows), false, false,
                           row * width, rows * width});
    }
  });
}

// Both operands have one dtype.
void broadcast(const RunContext& c, TypedLoop loop, const Broadcast& shapes, const Tensor& a,
               const Tensor& b, const MutableTensor& result);

// A TypedLoop for functions that no vector instruction computes.
template <class T, auto Function>
void plain_loop(const void* a, bool repeats_a, const void* b, bool repeats_b, void* result,
                int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<T*>(result)[i] = Function(static_cast<const T*>(a)[repeats_a ? 0 : i],
                                          static_cast<const T*>(b)[repeats_b ? 0 : i]);
  }
}

void broadcast(const RunContext& c, const BinaryLoops& loops, const Broadcast& shapes,
               const float* a, const float* b, float* result);

// target = factor * source, repeated along the axes where `from` is 1.
void expand(const RunContext& c, const float* source, const Shape& from, float factor,
            float* target, const Shape& to);

}  // namespace opdock::cpu
