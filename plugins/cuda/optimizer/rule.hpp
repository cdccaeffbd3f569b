// An update rule of the SDK's catalogue, and the walks on which it goes through the weights.
#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <span>

#include "opdock/standard/optimizer_catalogue.hpp"

namespace opdock::cuda {

// The arrays of one parameter's update, in the device's memory. A null output is left out.
struct Operands {
  static constexpr int kMostTensors = 4;
  static constexpr int kMostSteps = 2;

  const float* in[kMostTensors];  // as Layout::tensors: the weight, then the state
  float* out[kMostTensors];
  const void* gradient;
  float* steps[kMostSteps];  // the outputs that are like the gradient
  Half* half_copy;
  int64_t count;  // of weights
  bool gradient_is_half;
  bool is_aligned;  // all arrays allow 16-byte accesses; the rule finds out
};

// The inputs that change from step to step, in the device's memory. Null where the node has none.
struct Schedule {
  const float* rate;
  const int64_t* iteration;
};

// The rows that take a step, each with a row of the gradient.
struct RowWalk {
  int64_t count;
  int64_t width;
  const int64_t* rows = nullptr;       // ascending; null: all
  const int64_t* positions = nullptr;  // in the gradient, where rows may repeat; null: in order
  // With all rows: how many of those before each are in the gradient, and at last the total.
  const int64_t* places = nullptr;
  int64_t row_base = 0;  // each of `rows` is too large by this
  // If the gradient's rows are those of bags that take means: where each bag starts.
  const int64_t* mean_offsets = nullptr;
  bool sums_repeats = false;  // a repeated row takes one step, with the sum of its gradients

  __device__ float share(int64_t position) const {
    return mean_offsets == nullptr
               ? 1
               : 1 / static_cast<float>(mean_offsets[position + 1] - mean_offsets[position]);
  }
};

struct RowUpdate {
  Operands operands;
  RowWalk walk;
};

// How many parameters fit the arguments of one launch.
inline constexpr int kMostParameters = 32;

// Each call is one launch. It changes nothing after a fault, and fails the run if the schedule is
// not valid.
class Rule {
 public:
  virtual ~Rule() = default;
  virtual void update_all(const RunContext& c, const Schedule& schedule,
                          std::span<const Operands> parameters) const = 0;
  // For up to kMostTables parameters.
  virtual void update_rows(const RunContext& c, const Schedule& schedule,
                           std::span<const RowUpdate> parameters) const = 0;
};

std::unique_ptr<Rule> make_rule(optim::UpdateRule rule, const Node& node);

// Its operands are updated in place, in their `out` arrays.
std::unique_ptr<Rule> make_row_wise_adagrad(const Node& node);

}  // namespace opdock::cuda
