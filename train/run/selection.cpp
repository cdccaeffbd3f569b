#include "train/run/selection.hpp"

#include <cmath>

namespace opdock::train {

Selection::Selection(const ValidationPolicy& policy, const Model& model)
    : metric_(policy.metric), patience_(policy.patience) {
  const Task task = model.schema.task;
  const bool has_two_classes = task == Task::classes && model.schema.outputs == 2;
  if (metric_.empty()) metric_ = has_two_classes ? "auc" : "loss";
  const auto expect = [&](const char* metric, bool fits, const char* needed) {
    require(metric_ != metric || fits, "the validation metric '", metric, "' needs ", needed);
  };
  expect("auc", has_two_classes, "two classes");
  expect("accuracy", task != Task::numbers, "classes or tokens");
  expect("log_loss", model.has_probabilities, "classes, with a loss that gives probabilities");
  expect("rmse", task == Task::numbers, "the task 'numbers'");
}

// The loss decides between equals, and where data of one class has no AUC.
bool Selection::is_better(const Metrics& next, const Metrics& best) const {
  const auto rank_of = [&](const Metrics& metrics) {
    const double sign = metric_ == "auc" || metric_ == "accuracy" ? -1 : 1;
    const double loss = metrics.loss.value_or(NAN);
    const double value = sign * metrics.named(metric_).value_or(0);
    return std::isnan(loss + value) ? std::pair<double, double>(INFINITY, INFINITY)
                                    : std::pair(value, loss);
  };
  return rank_of(next) < rank_of(best);
}

void Selection::judge(Report& report, Position& position) const {
  report.is_best = !position.best || is_better(report.validation, position.best->validation);
  position.evaluations_since_best = report.is_best ? 0 : position.evaluations_since_best + 1;
  if (report.is_best) position.best = report;
}

}  // namespace opdock::train
