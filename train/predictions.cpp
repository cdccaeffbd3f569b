#include "train/predictions.hpp"

#include <cmath>

#include "host/core/text.hpp"
#include "host/model/model_files.hpp"
#include "train/export.hpp"
#include "train/model/layer.hpp"

namespace opdock::train {
namespace {

host::ModelContents read_with_format(host::Host& host, const std::string& bundle,
                                     std::shared_ptr<Format>& format) {
  std::string saved;
  host::ModelContents contents = read_export(host, bundle, saved);
  format = host::located([&] { return features_path(bundle); },
                         [&] { return Format::from_saved(saved); });
  return contents;
}

host::PlanOptions plan_for(const Schema& schema, host::PlanOptions plan) {
  plan.variable_inputs = schema.variable_blobs();
  plan.expects_engine = true;
  return plan;
}

}  // namespace

Predictions::Predictions(host::Host& host, const PredictOptions& options)
    : host_(host),
      batch_size_(options.batch_size),
      model_(host, read_with_format(host, host::find_model_file(options.model), format_),
             options.plan),
      schema_(format_->schema()),
      own_(host, model_, plan_for(schema_, options.plan)) {
  require(batch_size_ > 0, "the batch size ", batch_size_, " is not positive");
  for (const std::string& name : options.kept_columns) format_->keep_column(name);
  if (options.table != nullptr) {
    source_ = format_->open_table("the data", options.table, Pass::predict);
  } else {
    source_ = options.arrays.empty() ? format_->open(options.data, Pass::predict)
                                     : format_->open_arrays(options.arrays);
  }
  reader_ = source_->reader(Pass::predict);
}

bool Predictions::next() {
  examples_.clear();
  blanked_rows_.clear();
  if (!has_more_) return false;
  while (has_more_ && size() < batch_size_) has_more_ = reader_->read(examples_);
  if (!has_more_) {
    for (const std::string& warning : reader_->warnings()) host_.log(OPD_LOG_WARNING, warning);
  }
  require(done_ + size() > 0, source_->name(), " has no examples");
  if (size() == 0) return false;
  feed(schema_, examples_, own_.workspace, host_.allocator());
  host::located(
      [&] { return concat(source_->name(), ": examples ", done_ + 1, " to ", done_ + size()); },
      [&] { own_.session.run(); });
  done_ += size();
  return true;
}

bool Predictions::has_positive_class() const {
  return schema_.task == Task::classes && schema_.outputs == 2 &&
         std::ranges::any_of(model_.net()->operators, [](const host::Operator& op) {
           return op.outputs == std::vector<std::string>{kScoresBlob} &&
                  (op.type == "Softmax" || op.type == "Sigmoid");
         });
}

float Predictions::positive_probability(int64_t row) {
  const host::Value& scores = rows(kScoresBlob);
  const int64_t width = scores.shape().count(1);
  require(width > 1, "the model's scores do not fit its classes");
  return scores.elements<float>()[row * width + 1];
}

const host::Value& Predictions::rows(std::string_view name) {
  const host::Value& value = output(name);
  require(value.type().is_dense() && value.shape().rank() >= 1 && value.shape()[0] == size(),
          "an output of the model is ", value.type(), ", without a row for each of ", size(),
          " examples");
  if (examples_.placeholders.empty()) return value;
  const auto [entry, is_new] = blanked_rows_.try_emplace(std::string(name));
  host::Value& blanked = entry->second;
  if (!is_new) return blanked;
  blanked.clone(host_.allocator(), value);
  const int64_t width = value.shape().count(1);
  visit(value.type().dtype, [&]<class T>(T) {
    const T blank = std::is_integral_v<T> ? convert<T>(int64_t{-1}) : convert<T>(NAN);
    for (const int64_t row : examples_.placeholders) {
      std::fill_n(blanked.data<T>() + row * width, width, blank);
    }
  });
  return blanked;
}

std::pair<int64_t, float> Predictions::likelihood(int64_t row) {
  if (!has_values(row)) return {0, NAN};
  const host::Value& scores = output(kScoresBlob);
  const host::Value& tokens = own_.workspace.get(kLabelBlob);
  // A pretrained model may know more tokens than its data has had.
  const int64_t width = scores.shape().count(2);
  require(scores.shape() == Shape(tokens.shape()).append(width), "the model gives ", scores.type(),
          " for the tokens ", tokens.type());
  const std::span weights = own_.workspace.get(kLabelWeightsBlob).elements<float>();
  int64_t count = 0;
  double sum = 0;
  for (int64_t at = row; at < std::ssize(weights) && weights[at] != 0;
       at += tokens.shape()[1], ++count) {
    const int32_t token = tokens.elements<int32_t>()[at];
    require(token < width, "the model has no score for the token ", token);
    sum += std::log(double{scores.elements<float>()[at * width + token]});
  }
  return {count, static_cast<float>(sum)};
}

}  // namespace opdock::train
