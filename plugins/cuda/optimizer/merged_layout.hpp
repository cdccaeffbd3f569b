// Operators such as cuda::ManyAdam, which take the dense updates of many parameters in one launch.
// Their inputs are those of each update in turn, and then the rate and the iteration, which all
// share. Their outputs are the required ones of each update in turn.
//
// The forms that are fused with a lookup's gradient are merged alike. Their outputs are the weight
// and then the state of each update in turn.
#pragma once

#include "opdock/cuda/registry.hpp"
#include "opdock/standard/optimizer_layout.hpp"

namespace opdock::cuda {

inline bool has_merged_form(const optim::Optimizer& optimizer) {
  return optimizer.form == optim::GradientForm::whole;
}
inline bool has_merged_table_form(const optim::Optimizer& optimizer) {
  return optimizer.is_fused() && !optimizer.has(optim::Part::half_copy);
}

inline std::string merged_type(const optim::Optimizer& optimizer) {
  return concat(kDeviceName, "::Many", optimizer.name);
}

inline const optim::Optimizer& optimizer_of(const Node& merged) {
  constexpr std::string_view kPrefix = "::Many";
  const std::string_view name = merged.type().substr(merged.type().find(kPrefix) + kPrefix.size());
  return *optim::find_optimizer(name.substr(0, name.find('@')));
}

inline bool is_shared(optim::Part part) { return part >= optim::Part::rate; }

class MergedLayout {
 public:
  // For `count` updates that are each laid out as `one`.
  MergedLayout(const optim::Layout& one, int count)
      : one_(one), count_(count), inputs_each_(own_inputs(one.optimizer())) {}

  // Of a merged node with up to `most` updates, which have `outputs` outputs each.
  static MergedLayout of(const Node& node, int outputs, int most) {
    const optim::Optimizer& optimizer = optimizer_of(node);
    const int count = node.output_count() / outputs;
    require(node.output_count() % outputs == 0 && count <= most, "it takes up to ", most,
            " updates with ", outputs, " outputs each, but has ", node.output_count());
    const int inputs = node.input_count() - (count - 1) * own_inputs(optimizer);
    const auto all = static_cast<int>(optimizer.inputs.size());
    require(inputs == all || (inputs == all - 1 && optimizer.has(optim::Part::optional_rate)),
            "it has the outputs of ", count, " updates, but not their inputs");
    return {optim::Layout(optimizer, inputs), count};
  }

  // How many inputs and outputs each update has to itself.
  static int own_inputs(const optim::Optimizer& optimizer) {
    return static_cast<int>(std::ranges::count_if(
        optimizer.inputs, [](const auto& input) { return !is_shared(input.part); }));
  }
  static int own_outputs(const optim::Optimizer& optimizer) {
    return static_cast<int>(std::ranges::count_if(
        optimizer.outputs, [&](const char* name) { return input_named(optimizer, name) >= 0; }));
  }
  // -1 if it has none.
  static int input_named(const optim::Optimizer& optimizer, std::string_view name) {
    const auto found = std::ranges::find_if(optimizer.inputs,
                                            [&](const auto& input) { return name == input.name; });
    return found == optimizer.inputs.end() ? -1
                                           : static_cast<int>(found - optimizer.inputs.begin());
  }

  const optim::Layout& one() const { return one_; }
  int count() const { return count_; }
  int input_count() const { return (count_ - 1) * inputs_each_ + one_.input_count(); }

  // The position in the merged node of an input of one update.
  int input(int update, int position) const {
    const bool shared = is_shared(one_.part(position));
    int alike = 0;
    for (int i = 0; i < position; ++i) alike += is_shared(one_.part(i)) == shared ? 1 : 0;
    return (shared ? count_ : update) * inputs_each_ + alike;
  }

  // Checks an input's dtype, and that it has `count` elements unless it is shared or paired.
  void expect_input(const InferContext& c, int update, int position, int64_t count) const {
    const optim::Part part = one_.part(position);
    const int at = input(update, position);
    const DTypes dtypes = optim::dtypes_of(part, one_.optimizer());
    const opd_dtype* allowed = dtypes.abi();
    while (*allowed != OPD_DTYPE_NONE && static_cast<DType>(*allowed) != c.dtype(at)) ++allowed;
    if (*allowed == OPD_DTYPE_NONE) c.expect_dtype(at, static_cast<DType>(*dtypes.abi()));
    if (is_shared(part)) return c.expect_count(at, 1, "a single number");
    c.expect_count(at, dim_product(count, part == optim::Part::paired_state ? 2 : 1),
                   "as the weights have");
  }

 private:
  optim::Layout one_;
  int count_;
  int inputs_each_;
};

}  // namespace opdock::cuda
