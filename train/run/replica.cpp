#include "train/run/replica.hpp"

#include <cmath>

#include "train/run/checkpoint.hpp"

namespace opdock::train {
namespace {

host::PlanOptions fetching(host::PlanOptions options, const Schema& schema,
                           std::vector<std::string> fetches) {
  options.fetches = std::move(fetches);
  options.variable_inputs = schema.variable_blobs();
  return options;
}

// Not of the evaluation net, as the engine may have only kernels for gradients or updates.
host::PlanOptions expecting_engine(host::PlanOptions options) {
  options.expects_engine = true;
  return options;
}

}  // namespace

bool is_finite(const host::Value& value) {
  if (value.type().kind != OPD_TENSOR || !is_floating(value.type().dtype)) return true;
  const Tensor stored = value.type().is_dense() ? value.tensor() : value.tensor().values();
  bool result = true;
  visit_among<float, double, Half>(stored.dtype(), [&]<class T>(T) {
    result = std::ranges::all_of(stored.elements<T>(),
                                 [](T element) { return std::isfinite(convert<double>(element)); });
  });
  return result;
}

Replica::Replica(host::Host& host, const Model& model, host::Net step, host::PlanOptions options)
    : host_(host),
      model_(model),
      step_(std::make_shared<const host::Net>(std::move(step))),
      options_(std::move(options)),
      state_(blobs_created_by(model.init)),
      training_(host, workspace_, step_,
                fetching(expecting_engine(options_), model.schema, step_->outputs)),
      evaluation_(host, workspace_, model.evaluate,
                  fetching(options_, model.schema, model.evaluate.outputs)) {
  host::run_init_net(host, workspace_, model.init, options_);
}

void Replica::feed(const Examples& examples) {
  Stopwatch watch;
  train::feed(model_.schema, examples, workspace_, host_.allocator());
  feed_seconds_ += watch.lap();
}

void Replica::plan() {
  training_.plan();
  evaluation_.plan();
}

Tally Replica::train() {
  training_.run();
  return tally_of(training_);
}

Tally Replica::evaluate() {
  evaluation_.run();
  return tally_of(evaluation_);
}

Tally Replica::tally_of(const host::Session& session) {
  const Task task = model_.schema.task;
  const host::Value& labels = workspace_.get(kLabelBlob);
  const host::Value& results = session.output(task == Task::numbers ? kScoresBlob : kClassBlob);
  const int64_t count = labels.shape().count();
  require(results.shape().count() == count, "the model gives ", results.type(), " for the labels ",
          labels.type());
  Tally tally{.weight = static_cast<double>(task == Task::classes ? count : 0)};
  if (task == Task::numbers) {
    const std::span scores = results.elements<float>();
    const std::span wanted = labels.elements<float>();
    for (int64_t i = 0; i < count; ++i) tally.score += std::pow(double{scores[i]} - wanted[i], 2);
    tally.score /= static_cast<double>(model_.schema.outputs);
    tally.weight = static_cast<double>(labels.shape()[0]);
  } else {
    const std::span classes = results.elements<int64_t>();
    const std::span wanted = labels.elements<int32_t>();
    const float* weights = task == Task::next_token
                               ? workspace_.get(kLabelWeightsBlob).elements<float>().data()
                               : nullptr;
    for (int64_t i = 0; i < count; ++i) {
      if (classes[i] == wanted[i]) tally.score += weights == nullptr ? 1 : weights[i];
      if (weights != nullptr) tally.weight += weights[i];
    }
  }
  tally.loss = session.output(kLossBlob).elements<float>().front() * tally.weight;
  return tally;
}

std::optional<std::string> Replica::train_and_inspect() {
  std::set<std::string> were_broken;
  for (const std::string& blob : state_) {
    host::Value copy;
    copy.clone(host_.allocator(), workspace_.get(blob));
    if (!is_finite(copy)) were_broken.insert(blob);
  }
  host::PlanOptions options = fetching(options_, model_.schema, blobs_created_by(*step_));
  options.rewrite = false;
  options.fallback = host::FallbackPolicy::allow;
  host::Session session(host_, workspace_, step_, options);
  session.run();
  for (size_t position = 0; position < step_->operators.size(); ++position) {
    const host::Operator& op = step_->operators[position];
    for (const std::string& output : op.outputs) {
      host::Value copy;
      copy.clone(host_.allocator(), session.output(output));
      if (is_finite(copy)) continue;
      const auto broken = std::ranges::find_if(
          op.inputs, [&](const std::string& input) { return were_broken.contains(input); });
      return concat("operator ", position, " (", op.type, "), in '", output, "'",
                    broken == op.inputs.end()
                        ? ""
                        : concat(", from '", *broken, "', which held one already"));
    }
  }
  return std::nullopt;
}

}  // namespace opdock::train
