// An exported model, applied to data a batch at a time with the feature handling of its training.
#pragma once

#include "host/model/model_session.hpp"
#include "train/formats/format.hpp"

namespace opdock::train {

struct PredictOptions {
  std::string model;  // the folder that a job has exported, or the bundle in it
  Paths data;
  std::vector<std::string> kept_columns;  // of CSV data, copied in front of the predictions
  bool lists_all_scores = false;
  int64_t batch_size = 256;
  host::PlanOptions plan;
  // Either stands in place of `data`.
  Arrays arrays;
  std::shared_ptr<const TableFile> table;
};

class Predictions {
 public:
  // The host must outlive it.
  Predictions(host::Host& host, const PredictOptions& options);

  // Runs the next batch, or returns false after the last. Data without examples is an error.
  // With the last, what the reader has left out goes to the host's log.
  bool next();

  const Schema& schema() const { return schema_; }
  const host::Model& model() const { return model_; }
  // Whether the second of two scores is the probability of the positive class.
  bool has_positive_class() const;
  float positive_probability(int64_t row);
  int64_t done() const { return done_; }
  // Of the current batch.
  int64_t size() const { return examples_.size(); }
  const host::Value& output(std::string_view name) const { return own_.session.output(name); }
  // The same, which must have a row for each example. A row without values has NaN, or -1.
  const host::Value& rows(std::string_view name);
  bool has_values(int64_t row) const {
    return !std::ranges::binary_search(examples_.placeholders, row);
  }
  // For a model of next tokens: how many an example has, and the logarithm of their probability.
  std::pair<int64_t, float> likelihood(int64_t row);
  std::span<const Column> kept_columns() const {
    return std::span(examples_.features).subspan(schema_.features.size());
  }

 private:
  host::Host& host_;
  int64_t batch_size_;
  std::shared_ptr<Format> format_;  // read with the model
  host::Model model_;
  Schema schema_;
  host::ModelSession own_;
  std::unique_ptr<Source> source_;
  std::unique_ptr<Reader> reader_;
  Examples examples_;
  std::map<std::string, host::Value, std::less<>> blanked_rows_;  // of the current batch
  bool has_more_ = true;
  int64_t done_ = 0;
};

}  // namespace opdock::train
