// The optimizers' definitions and inference, made from the catalogue.
#include "optimizer/optimizer.hpp"

namespace opdock::cpu {

Layout::Layout(const Node& node)
    : optimizer_(find_optimizer(node.type())), input_count_(node.input_count()) {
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

int Layout::position(Part part) const {
  const auto found =
      std::find(parts_.begin(), parts_.begin() + input_count_, part) - parts_.begin();
  return found < input_count_ ? static_cast<int>(found) : -1;
}

namespace {

// Checks the gradient, and returns the shape of the outputs that are like it.
Shape expect_gradient(const InferContext& c, const Layout& layout, const Shape& weight) {
  const int gradient = layout.gradient();
  const GradientForm form = layout.optimizer().form;
  if (form == GradientForm::whole) {
    // Caffe2 asks only that the sizes agree.
    c.expect_count(gradient, weight.count(), "one for each weight");
    if (c.input(gradient).storage() != Storage::dense) c.expect_shape(gradient, weight);
    return c.shape(gradient);
  }
  c.expect_least_rank(layout.tensors().front(), 1);
  const Tensor indices = c.input(layout.position(Part::indices));
  const Tensor rows =
      form == GradientForm::slices ? indices : c.input(layout.position(Part::lengths));
  c.expect_count(gradient, dim_product(rows.count(), weight.count(1)),
                 form == GradientForm::slices ? "a row of weights for each index"
                                              : "a row of weights for each bag");
  if (form == GradientForm::slices) return c.shape(gradient);
  return form == GradientForm::lookup ? weight : weight.with(0, indices.count());
}

void infer(const InferContext& c) {
  const Layout layout(c);
  const Shape weight = c.shape(layout.tensors().front());
  const Shape like_gradient = expect_gradient(c, layout, weight);
  for (int input = 0; input < c.input_count(); ++input) {
    const Part part = layout.part(input);
    if (part == Part::row_state) {
      c.expect_count(input, weight[0], "one for each row");
    } else if (is_updated(part)) {
      const bool is_paired = part == Part::paired_state;
      c.expect_count(input, dim_product(weight.count(), is_paired ? 2 : 1),
                     is_paired ? "two for each weight" : "one for each weight");
      if (c.input(input).storage() != Storage::dense) {
        c.expect_shape(input, is_paired ? Shape(weight).append(2) : weight);
      }
    } else if (part >= Part::rate) {
      c.expect_count(input, 1, "a single number");
    }
  }
  const bool has_rate =
      layout.position(Part::rate) >= 0 || layout.position(Part::optional_rate) >= 0;
  require(has_rate || c.has("lr") || c.find("alpha") != nullptr,
          "give lr, as an attribute or as an input");
  for (int output = 0; output < c.output_count(); ++output) {
    const int input = layout.replaced_by(output);
    input >= 0 ? c.output_like(output, input) : c.output(output, DType::float32, like_gradient);
  }
}

Dispatch infer_storage(const StorageContext& c) {
  const Layout layout(c);
  const UpdateInputs inputs = layout.update_inputs();
  if (layout.optimizer().form == GradientForm::lookup) {
    // As if the gradient were row_sparse, which it is before the fusion.
    if (!inputs.admits(c) || c.input(inputs.gradient) != Storage::dense) {
      return Dispatch::unsupported;
    }
  } else if (const Dispatch dispatch = inputs.dispatch(c); dispatch != Dispatch::sparse) {
    return dispatch;
  }
  const bool is_lazy = inputs.is_lazy(c, [&](int input) { return c.input(input); });
  for (int output = 0; output < c.output_count(); ++output) {
    const int input = layout.replaced_by(output);
    c.output(output,
             input >= 0 ? c.input(input) : (is_lazy ? Storage::row_sparse : Storage::dense));
  }
  return Dispatch::sparse;
}

DTypes dtypes_of(Part part, const Optimizer& optimizer) {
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

void add_optimizer(Registry& r, const Optimizer& optimizer) {
  const GradientForm form = optimizer.form;
  const bool is_fused = form == GradientForm::lookup || form == GradientForm::bagged_slices;
  const bool takes_sparse =
      (form == GradientForm::whole || form == GradientForm::lookup) &&
      std::ranges::count(optimizer.inputs, Part::weight, &Optimizer::Input::part) > 0;
  Definition& definition = r.define(optimizer.name, optimizer.doc)
                               .with(optimizer.declare)
                               .infer(infer)
                               .forbid_gradient();
  if (is_fused) definition.attribute("mean", 0, "The lookup takes means.");
  if (takes_sparse) {
    definition.attribute("lazy_update", 1, "With a row_sparse gradient, change only its rows.")
        .storage(infer_storage);
  }
  std::vector<DTypes> dtypes;
  for (const Optimizer::Input& input : optimizer.inputs) {
    definition.input(input.name, "", input.part == Part::optional_rate ? kOptional : 0);
    dtypes.push_back(dtypes_of(input.part, optimizer));
  }
  // Without the optional rate, the inputs after it move up; the kernel checks them again.
  if (const auto rate =
          std::ranges::find(optimizer.inputs, Part::optional_rate, &Optimizer::Input::part);
      is_fused && rate != optimizer.inputs.end()) {
    dtypes[rate - optimizer.inputs.begin()] = kFloat32 | kIndex;
  }
  for (int output = 0; output < std::ssize(optimizer.outputs); ++output) {
    const std::string_view name = optimizer.outputs[output];
    const auto input = std::ranges::find_if(
        optimizer.inputs, [&](const Optimizer::Input& in) { return name == in.name; });
    definition.output(name.data(), "", input == optimizer.inputs.end() ? kOptional : 0);
    if (input == optimizer.inputs.end() || (is_fused && input->part == Part::gradient)) continue;
    definition.may_run_in_place(static_cast<int>(input - optimizer.inputs.begin()), output);
  }
  KernelEntry& kernel =
      add_update_kernel(r, optimizer.name.c_str(), dtypes).skips_unread_outputs().runs_when_empty();
  if (takes_sparse) form == GradientForm::lookup ? kernel.sparse() : kernel.dense_and_sparse();
}

}  // namespace

void add_optimizers(Registry& r) {
  for (const Optimizer& optimizer : all_optimizers()) add_optimizer(r, optimizer);
}

}  // namespace opdock::cpu
