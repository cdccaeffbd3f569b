#include "train/accumulation.hpp"

namespace opdock::train {

void scale_gradients(host::Net& backward, const std::string& factor) {
  const auto seed = std::ranges::find_if(backward.operators, &host::Operator::is_gradient);
  if (seed == backward.operators.end()) return;
  host::Operator scaling{"Mul", {seed->outputs.front(), factor}, seed->outputs};
  scaling.device = seed->device;
  backward.operators.insert(seed + 1, std::move(scaling));
}

void split_off_accumulation(TrainingStep& step, Model& model) {
  model.accumulation = step.backward;
  scale_gradients(model.accumulation, kPartShareBlob);
  step.backward.operators.clear();
  step.backward.outputs.clear();
  model.accumulators.device = step.backward.device;
  for (const Gradient& gradient : step.gradients) {
    const Parameter& parameter = gradient.parameter;
    const std::string sum = "accumulated/" + parameter.name;
    host::Operator& zeros = model.accumulators.add(
        gradient.storage == Storage::dense ? "ConstantFill" : "SparseZeros", {}, {sum},
        {host::Attribute::integers("shape", {parameter.shape.begin(), parameter.shape.end()})});
    zeros.device = parameter.fill.device;
    model.accumulation.add("Sum", {sum, gradient.blob}, {sum}).device = zeros.device;
    step.backward.add("Copy", {sum}, {gradient.blob}).device = zeros.device;
    step.backward.operators.push_back(zeros);
  }
}

}  // namespace opdock::train
