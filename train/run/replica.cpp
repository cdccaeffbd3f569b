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
  for (const auto& [name, constant] : model.constants) workspace_.link(name, *constant);
  host::run_init_net(host, workspace_, model.init, options_);
  if (model.parts == 1) return;
  host::run_init_net(host, workspace_, model.accumulators, options_);
  *(workspace_.create(kPartShareBlob).edit() = host::Value(host.allocator(), DType::float32, {}))
       .data<float>() = 1;
  host::Net net = model.accumulation;
  net.name = step_->name + "/part";
  accumulation_.emplace(host, workspace_, std::move(net),
                        fetching(options_, model.schema, model.accumulation.outputs));
}

void Replica::feed(const Examples& examples) {
  Stopwatch watch;
  train::feed(model_.schema, examples, workspace_, host_.allocator());
  if (accumulation_) {
    whole_.clear();
    whole_.append(examples, 0, examples.size());
  }
  feed_seconds_ += watch.lap();
}

void Replica::feed_part(int64_t first, int64_t count) {
  part_.clear();
  part_.append(whole_, first, count);
  train::feed(model_.schema, part_, workspace_, host_.allocator());
}

void Replica::plan() {
  if (accumulation_) {
    feed_part(0, ceil_div(whole_.size(), model_.parts));
    accumulation_->plan();
  }
  training_.plan();
  evaluation_.plan();
}

Tally Replica::train() {
  if (!accumulation_) return training_.run(), tally_of(training_);
  const int64_t size = ceil_div(whole_.size(), model_.parts);
  const auto all = static_cast<double>(weight_of(model_.schema, whole_, 0, whole_.size()));
  Tally tally;
  for (int64_t first = 0; first < whole_.size(); first += size) {
    const int64_t count = std::min(size, whole_.size() - first);
    const auto own = static_cast<double>(weight_of(model_.schema, whole_, first, count));
    if (own == 0) continue;
    feed_part(first, count);
    tally += accumulate(static_cast<float>(own / all), first / size);
  }
  training_.run();
  return tally;
}

void Replica::begin_step() {
  // The next step's may be fed before the results are there.
  const auto copy_of = [&](const host::Value* value) {
    const auto copy = value == nullptr ? nullptr : std::make_shared<host::Value>();
    if (copy) copy->assign(host_.allocator(), *value);
    return copy;
  };
  training_.queue(
      [this, labels = copy_of(&workspace_.get(kLabelBlob)), weights = copy_of(label_weights())] {
        finished_.push_back(tally_of(training_, *labels, weights.get()));
      });
}

Tally Replica::end_step() {
  if (finished_.empty()) training_.wait();
  const Tally tally = finished_.front();
  finished_.pop_front();
  return tally;
}

Tally Replica::accumulate(float share, int64_t part) {
  *workspace_.at(kPartShareBlob).edit().data<float>() = share;
  // A checkpoint holds only the count of the steps.
  workspace_.run_counter(step_->name + "/part") = training_runs() * model_.parts + part;
  accumulation_->run();
  return tally_of(*accumulation_);
}

Tally Replica::evaluate() {
  evaluation_.run();
  return tally_of(evaluation_);
}

const host::Value* Replica::label_weights() {
  return model_.schema.task == Task::next_token ? &workspace_.get(kLabelWeightsBlob) : nullptr;
}

Tally Replica::tally_of(const host::Session& session, const host::Value& labels,
                        const host::Value* label_weights) const {
  const Task task = model_.schema.task;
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
    const float* weights =
        label_weights != nullptr ? label_weights->elements<float>().data() : nullptr;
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
  host::Net net = *step_;
  net.operators.insert(net.operators.begin(), model_.accumulation.operators.begin(),
                       model_.accumulation.operators.end());
  host::PlanOptions options = fetching(options_, model_.schema, blobs_created_by(net));
  options.rewrite = false;
  options.fallback = host::FallbackPolicy::allow;
  host::Session session(host_, workspace_, net, options);
  session.run();
  for (size_t position = 0; position < net.operators.size(); ++position) {
    const host::Operator& op = net.operators[position];
    for (const std::string& output : op.outputs) {
      host::Value copy;
      copy.clone(host_.allocator(), session.output(output));
      // Masks hide with -infinity.
      if (is_finite(copy) || op.type == "Where@2" || op.type.starts_with("GivenTensor")) continue;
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
