#include "train/run/evaluation.hpp"

#include <cfloat>
#include <cmath>

#include "train/data/batch_stream.hpp"

namespace opdock::train {
namespace {

// What the labels and the scores tell beyond a Tally.
class Evaluation {
 public:
  explicit Evaluation(const Model& model)
      : schema_(model.schema),
        has_probabilities_(model.has_probabilities),
        class_counts_(schema_.task == Task::classes ? schema_.outputs : 0),
        means_(schema_.task == Task::numbers ? schema_.outputs : 0) {}

  void add(Replica& replica) {
    const host::Value& labels = replica.workspace().get(kLabelBlob);
    if (schema_.task == Task::numbers) add_numbers(labels.elements<float>());
    if (schema_.task == Task::classes)
      add_classes(labels.elements<int32_t>(), replica.evaluation().output(kScoresBlob));
  }

  void complete(Metrics& metrics) {
    if (schema_.task == Task::numbers)
      metrics.baseline_rmse = std::sqrt(squares_ / (count_ * static_cast<double>(means_.size())));
    if (schema_.task != Task::classes) return;
    metrics.auc = curve_.value();
    metrics.baseline_accuracy = std::ranges::max(class_counts_) / count_;
    if (!has_probabilities_) return;
    metrics.log_loss = log_losses_ / count_;
    double entropy = 0;
    for (const double count : class_counts_)
      entropy -= count == 0 ? 0 : count * std::log(count / count_);
    metrics.baseline_log_loss = entropy / count_;
  }

 private:
  // By Welford's method.
  void add_numbers(std::span<const float> labels) {
    for (size_t at = 0; at < labels.size();) {
      ++count_;
      for (double& mean : means_) {
        const double change = labels[at] - mean;
        mean += change / count_;
        squares_ += change * (labels[at++] - mean);
      }
    }
  }

  void add_classes(std::span<const int32_t> labels, const host::Value& scores) {
    const float* row = scores.elements<float>().data();
    for (const int32_t label : labels) {
      ++count_;
      ++class_counts_[label];
      if (has_probabilities_) log_losses_ -= std::log(std::max(row[label], FLT_MIN));
      if (schema_.outputs == 2) curve_.add(row[1] - (has_probabilities_ ? 0 : row[0]), label == 1);
      row += scores.shape().count(1);
    }
  }

  const Schema& schema_;
  bool has_probabilities_;
  double count_ = 0;
  std::vector<double> class_counts_;
  double log_losses_ = 0;
  std::vector<double> means_;
  double squares_ = 0;  // of the labels' deviations from those
  AreaUnderCurve curve_;
};

}  // namespace

void AreaUnderCurve::add(float score, bool is_positive) {
  constexpr int64_t kMostBins = 1 << 20;
  if (std::ssize(bins_) == kMostBins) merge(8 * count_ / kMostBins);
  bins_.push_back(
      {std::isnan(score) ? -INFINITY : score, is_positive ? 0U : 1U, is_positive ? 1U : 0U});
  ++count_;
}

void AreaUnderCurve::merge(int64_t most_examples) {
  std::ranges::sort(bins_, {}, &Bin::score);
  size_t kept = 0;
  float last_score = 0;
  for (const Bin next : bins_) {
    Bin* last = kept == 0 ? nullptr : &bins_[kept - 1];
    const int64_t both = last == nullptr ? INT64_MAX
                                         : int64_t{last->negatives} + last->positives +
                                               next.negatives + next.positives;
    if (both <= most_examples || (both <= UINT32_MAX && next.score == last_score)) {
      last->negatives += next.negatives;
      last->positives += next.positives;
    } else {
      bins_[kept++] = next;
    }
    last_score = next.score;
  }
  bins_.resize(kept);
}

std::optional<double> AreaUnderCurve::value() {
  merge(0);
  double negatives = 0;
  double positives = 0;
  double ordered_pairs = 0;
  for (const Bin& bin : bins_) {
    ordered_pairs += bin.positives * (negatives + bin.negatives / 2.0);
    negatives += bin.negatives;
    positives += bin.positives;
  }
  if (negatives == 0 || positives == 0) return std::nullopt;
  return ordered_pairs / (negatives * positives);
}

Metrics evaluate(Replica& replica, const Dataset& dataset, PartCache* cache, int64_t batch_size,
                 int workers) {
  const Schema& schema = replica.model().schema;
  BatchStream stream(
      schema, dataset,
      {.batch_size = batch_size, .window_bytes = 1 << 20, .workers = workers, .cache = cache});
  Evaluation evaluation(replica.model());
  Tally tally;
  while (const Batch* batch = stream.next()) {
    replica.feed(batch->examples);
    tally += replica.evaluate();
    evaluation.add(replica);
  }
  replica.take_feed_seconds();
  Metrics metrics = Metrics::of(tally, schema.task);
  evaluation.complete(metrics);
  return metrics;
}

}  // namespace opdock::train
