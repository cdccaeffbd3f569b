// The optimizers' definitions and inference, made from the catalogue.
#include "optimizer/optimizer.hpp"

namespace opdock::cpu {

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
  require(layout.rate() >= 0 || c.has("lr") || c.find("alpha") != nullptr,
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
  const bool is_lazy = layout.is_lazy(c, [&](int input) { return c.input(input); });
  for (int output = 0; output < c.output_count(); ++output) {
    const int input = layout.replaced_by(output);
    c.output(output,
             input >= 0 ? c.input(input) : (is_lazy ? Storage::row_sparse : Storage::dense));
  }
  return Dispatch::sparse;
}

const char* doc_of(Part part, GradientForm form) {
  switch (part) {
    case Part::weight: return "The weights.";
    case Part::state: return "State, with a number for each weight.";
    case Part::paired_state: return "State, with two numbers for each weight.";
    case Part::row_state: return "State, with a number for each row.";
    case Part::half_copy: return "The weights as float16.";
    case Part::indices: return "The rows that the gradient belongs to.";
    case Part::lengths: return "Each bag's number of indices.";
    case Part::rate: return "The rate, as one number.";
    case Part::optional_rate: return "The rate, in place of the attribute.";
    case Part::iteration: return "The number of steps before this one, as int64.";
    case Part::gradient: break;
  }
  if (form == GradientForm::whole) return "The gradient of the weights.";
  return form == GradientForm::slices ? "The gradient, with a row for each index."
                                      : "The gradient, with a row for each bag.";
}

const char* output_doc(const Optimizer::Input* input) {
  if (input == nullptr) return "A by-product of the step, in the shape of the gradient.";
  return input->part == Part::gradient ? "The step." : "The next value of that input.";
}

void add_optimizer(Registry& r, const Optimizer& optimizer) {
  const bool is_fused = optimizer.is_fused();
  Definition& definition = r.define(optimizer.name, optimizer.doc)
                               .with(optimizer.declare)
                               .infer(infer)
                               .forbid_gradient();
  if (is_fused) definition.attribute("mean", 0, "The lookup takes means.");
  if (optimizer.takes_sparse()) {
    const bool is_lazy = is_lazy_by_default(optimizer.rule, Storage::row_sparse);
    definition
        .attribute("lazy_update", is_lazy ? 1 : 0,
                   is_lazy == is_lazy_by_default(optimizer.rule, Storage::dense)
                       ? "With a row_sparse gradient, change only its rows."
                       : "With a row_sparse gradient, change only its rows. For a dense weight the "
                         "default is 0.")
        .exempt("sparse", "a lazy update leaves the rows without a gradient as they are")
        .storage(infer_storage);
  }
  for (const Optimizer::Input& input : optimizer.inputs) {
    definition.input(input.name, doc_of(input.part, optimizer.form),
                     input.part == Part::optional_rate ? kOptional : 0);
  }
  for (int output = 0; output < std::ssize(optimizer.outputs); ++output) {
    const std::string_view name = optimizer.outputs[output];
    const auto input = std::ranges::find_if(
        optimizer.inputs, [&](const Optimizer::Input& in) { return name == in.name; });
    definition.output(optimizer.outputs[output],
                      output_doc(input == optimizer.inputs.end() ? nullptr : &*input),
                      input == optimizer.inputs.end() ? kOptional : 0);
    if (input == optimizer.inputs.end() || (is_fused && input->part == Part::gradient)) continue;
    definition.may_run_in_place(static_cast<int>(input - optimizer.inputs.begin()), output);
  }
  add_update_kernel(r, optimizer);
}

}  // namespace

void add_optimizers(Registry& r) {
  for (const Optimizer& optimizer : optim::all_optimizers()) add_optimizer(r, optimizer);
}

}  // namespace opdock::cpu
