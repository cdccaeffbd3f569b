// The ways in which a rule is taken through the weights.
#pragma once

#include "optimizer/optimizer.hpp"
#include "simd/segments.hpp"

namespace opdock::cpu {

// The gradient's rows, and the weights' rows that they belong to.
struct GradientRows {
  IndexList indices;
  Bags rows;
};

// The rule's arguments, as arrays over all the weights.
class Operands {
 public:
  struct Array {
    const float* in = nullptr;  // null for the gradient
    float* out = nullptr;       // null if it is left out
    int64_t scale = 1;          // floats for each weight; 0: one for each row
    bool follows_gradient = false;
  };

  // Where some rows start: in the weights, in the gradient, and in the outputs that follow it.
  struct Batch {
    int64_t count;
    const int64_t* weights_at;
    const float* gradient;
    const int64_t* gradient_at;
    const int64_t* steps_at;
  };

  Operands(const Rule& rule, int64_t width) : rule_(rule), width_(width) {}

  void add_input(const Array& array) { inputs_[input_count_++] = array; }
  void add_output(const Array& array) { outputs_[output_count_++] = array; }
  void copy_as_half(const float* weights, Half* target) { master_ = weights, half_copy_ = target; }

  // Updates `count` weights from `at` on. Outputs that follow the gradient go to `step_at`.
  void apply(int64_t at, int64_t count, const float* gradient, int64_t step_at) const;
  void apply(const Batch& batch) const;
  // The row of the weights that starts there, and its state.
  void prefetch(int64_t at) const;

 private:
  static constexpr int kMostOperands = 6;

  int64_t offset(const Array& array, int64_t at) const {
    return array.scale == 0 ? at / width_ : at * array.scale;
  }
  void apply_row_by_row(const Batch& batch) const;

  const Rule& rule_;
  int64_t width_;
  Array inputs_[kMostOperands];
  Array outputs_[kMostOperands];
  int input_count_ = 0;
  int output_count_ = 0;
  const float* master_ = nullptr;
  Half* half_copy_ = nullptr;
};

void update_all(const RunContext& c, const Operands& operands, const Tensor& gradient);

// For these two, the indices are int64, ascending and unique.
void update_lazily(const RunContext& c, const Operands& operands, const GradientRows& gradient);
void update_standard(const RunContext& c, const Operands& operands, const GradientRows& gradient,
                     int64_t row_count);

// A repeated index takes its steps in order.
void update_one_by_one(const RunContext& c, const Operands& operands, const GradientRows& gradient);

}  // namespace opdock::cpu
