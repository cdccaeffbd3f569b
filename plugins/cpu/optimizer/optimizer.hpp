// Optimizers as data. One kernel runs every rule on whole tensors, on a row_sparse gradient, on
// indices and values, and fused with a lookup's gradient.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "opdock/plugin.hpp"
#include "opdock/storage.hpp"
#include "simd/map.hpp"

namespace opdock::cpu {

// An update rule with its settings.
class Rule {
 public:
  virtual ~Rule() = default;
  // Before each run, with what the node has as inputs and null for the rest.
  virtual void prepare(const float* rate, const int64_t* iteration) = 0;
  // A MapLoop. Its inputs and outputs are the operator's float32 tensors, in their order.
  virtual void apply(const float* const* inputs, float* const* outputs, int64_t count) const = 0;
  // The same as a RowsLoop, if has_rows_loop.
  virtual bool has_rows_loop() const = 0;
  virtual void apply_to_rows(const ScatteredRows<const float>* inputs,
                             const ScatteredRows<float>* outputs, int64_t rows,
                             int64_t width) const = 0;
};

// What an input is.
enum class Part {
  weight,
  state,         // a number for each weight
  paired_state,  // two for each
  row_state,     // one for each row
  half_copy,     // the weights as float16, which are written after the rule
  gradient,
  indices,
  lengths,
  rate,
  optional_rate,
  iteration,
};

// What the gradient input holds.
enum class GradientForm {
  whole,          // dense or row_sparse
  slices,         // a row for each index; a repeated index takes a step each time
  bagged_slices,  // the same, where all indices of a bag have the bag's row
  lookup,         // a row for each bag, as for SparseLengthsTableGradient; repeats are summed
};

struct Optimizer {
  struct Input {
    const char* name;
    Part part;
  };

  std::string name;
  const char* doc;
  std::vector<Input> inputs;
  // An output with an input's name is that input's next value. Any other is optional, and like the
  // gradient; so is the one named after the gradient, which is the step.
  std::vector<const char*> outputs;
  void (*declare)(Definition&);
  std::unique_ptr<Rule> (*make_rule)(const Node&);
  GradientForm form = GradientForm::whole;
};

// The operators that users write, and their fused forms.
const std::vector<Optimizer>& all_optimizers();
// Null for any other operator.
const Optimizer* find_optimizer(std::string_view type);
// Its name when it is fused with the operator that makes its gradient.
std::string fused_name(const Optimizer& optimizer);

// An optimizer's parts as positions in one node; -1 where it has none.
class Layout {
 public:
  static constexpr int kMostInputs = 10;

  explicit Layout(const Node& node);

  const Optimizer& optimizer() const { return *optimizer_; }
  Part part(int input) const { return parts_[input]; }
  int position(Part part) const;
  int input_count() const { return input_count_; }
  int gradient() const { return position(Part::gradient); }
  // The weight, or for a rule that only computes a step its first state, and then all other state.
  std::span<const int> tensors() const { return {tensors_.data(), tensor_count_}; }
  UpdateInputs update_inputs() const { return {gradient(), tensors(), position(Part::half_copy)}; }
  // The input whose next value an output is; -1 if the output is like the gradient.
  int replaced_by(int output) const { return replaced_[output]; }

 private:
  const Optimizer* optimizer_;
  int input_count_;
  std::array<Part, kMostInputs> parts_{};
  std::array<int, kMostInputs> tensors_{};
  size_t tensor_count_ = 0;
  std::array<int, kMostInputs> replaced_{};
};

inline bool is_updated(Part part) { return part <= Part::half_copy; }

KernelEntry& add_update_kernel(Registry& registry, const char* type,
                               std::span<const DTypes> dtypes);

}  // namespace opdock::cpu
