// How the kernel of an optimizer reads its node, and how it is registered, on any device.
#pragma once

#include <array>

#include "opdock/plugin.hpp"
#include "opdock/standard/optimizer_catalogue.hpp"
#include "opdock/storage.hpp"

namespace opdock::optim {

// An optimizer's parts as positions in one node; -1 where it has none.
class Layout {
 public:
  static constexpr int kMostInputs = 10;

  Layout(const Optimizer& optimizer, int input_count);
  explicit Layout(const Node& node) : Layout(*find_optimizer(node.type()), node.input_count()) {}

  const Optimizer& optimizer() const { return *optimizer_; }
  Part part(int input) const { return parts_[input]; }
  int position(Part part) const;
  int input_count() const { return input_count_; }
  int gradient() const { return position(Part::gradient); }
  int rate() const { return std::max(position(Part::rate), position(Part::optional_rate)); }
  // The weight, or for a rule that only computes a step its first state, and then all other state.
  std::span<const int> tensors() const { return {tensors_.data(), tensor_count_}; }
  UpdateInputs update_inputs() const { return {gradient(), tensors(), position(Part::half_copy)}; }
  // With a row_sparse gradient. `storage_of` maps an input's position to its Storage.
  template <class StorageOf>
  bool is_lazy(const Node& node, const StorageOf& storage_of) const {
    return update_inputs().is_lazy(node, storage_of) &&
           (node.has("lazy_update") ||
            is_lazy_by_default(optimizer_->rule, storage_of(tensors_.front())));
  }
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

inline Layout::Layout(const Optimizer& optimizer, int input_count)
    : optimizer_(&optimizer), input_count_(input_count) {
  std::array<std::string_view, kMostInputs> names;
  int count = 0;
  for (const Optimizer::Input& input : optimizer_->inputs) {
    if (input.part == Part::optional_rate && input_count_ < std::ssize(optimizer_->inputs)) {
      continue;
    }
    names[count] = input.name;
    parts_[count] = input.part;
    if (is_updated(input.part) && input.part != Part::half_copy) tensors_[tensor_count_++] = count;
    if (input.part == Part::weight) std::swap(tensors_[0], tensors_[tensor_count_ - 1]);
    ++count;
  }
  for (size_t output = 0; output < optimizer_->outputs.size(); ++output) {
    const auto input =
        static_cast<int>(std::ranges::find(names, optimizer_->outputs[output]) - names.begin());
    replaced_[output] = input < count && is_updated(parts_[input]) ? input : -1;
  }
}

inline int Layout::position(Part part) const {
  const auto found =
      std::find(parts_.begin(), parts_.begin() + input_count_, part) - parts_.begin();
  return found < input_count_ ? static_cast<int>(found) : -1;
}

// Which weights take a step.
enum class Mode {
  dense,       // all, with a dense gradient
  lazy,        // the rows of a row_sparse gradient
  standard,    // all; a row that the row_sparse gradient lacks has the gradient 0
  one_by_one,  // the row of each index; a repeated index takes its steps in order
};

inline Mode mode_of(const KernelSetup& setup, const Layout& layout) {
  const auto storage_of = [&](int input) { return setup.input(input).storage(); };
  const GradientForm form = layout.optimizer().form;
  if (form == GradientForm::lookup || storage_of(layout.gradient()) != Storage::dense) {
    return layout.is_lazy(setup, storage_of) ? Mode::lazy : Mode::standard;
  }
  return form == GradientForm::whole ? Mode::dense : Mode::one_by_one;
}

// Reads sizes alone, so it never waits for a device.
inline void check_weights_are_whole(const RunContext& c, const Layout& layout) {
  for (int input = 0; input < c.input_count(); ++input) {
    const Tensor tensor = c.input(input);
    if (tensor.storage() == Storage::dense ||
        (layout.part(input) != Part::weight && layout.part(input) != Part::half_copy)) {
      continue;
    }
    require(tensor.indices().count() == tensor.dim(0),
            "a row_sparse weight must store every row, but this one stores ",
            tensor.indices().count(), " of ", tensor.dim(0));
  }
}

inline DTypes dtypes_of(Part part, const Optimizer& optimizer) {
  switch (part) {
    case Part::half_copy: return kFloat16;
    case Part::gradient:
      return optimizer.inputs.front().part == Part::half_copy ? kFloat32 | kFloat16 : kFloat32;
    case Part::indices:
    case Part::lengths: return kIndex;
    case Part::iteration: return kInt64;
    default: return kFloat32;
  }
}

// Registers `Kernel` for an optimizer's dtypes and storage types. It may be handed outputs that are
// absent, and tensors that are empty.
template <class Kernel>
KernelEntry& add_kernel(Registry& registry, const Optimizer& optimizer) {
  std::vector<DTypes> dtypes;
  dtypes.reserve(optimizer.inputs.size());
  for (const Optimizer::Input& input : optimizer.inputs) {
    // Without the optional rate, the inputs after it move up; the kernel checks them again.
    const bool may_move = optimizer.is_fused() && input.part == Part::optional_rate;
    dtypes.push_back(may_move ? kFloat32 | kIndex : dtypes_of(input.part, optimizer));
  }
  KernelEntry& kernel = registry.kernel<Kernel>(optimizer.name.c_str(), dtypes)
                            .skips_unread_outputs()
                            .runs_when_empty();
  if (!optimizer.takes_sparse()) return kernel;
  return optimizer.form == GradientForm::lookup ? kernel.sparse() : kernel.dense_and_sparse();
}

}  // namespace opdock::optim
