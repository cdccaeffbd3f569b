// Which of a run's models is the best, by the validation data alone.
#pragma once

#include "train/model/model.hpp"
#include "train/run/position.hpp"

namespace opdock::train {

struct ValidationPolicy {
  std::string metric;       // by default the AUC for two classes, and else the loss
  int64_t every_steps = 0;  // besides the end of each epoch; 0 for never
  int64_t patience = 0;     // evaluations without a better model before it stops; 0 for never
};

inline const std::vector<std::string> kSelectionMetrics{"auc", "accuracy", "loss", "log_loss",
                                                        "rmse"};

class Selection {
 public:
  // Throws for a metric that the model does not have.
  Selection(const ValidationPolicy& policy, const Model& model);

  // Marks the report, and keeps it in the position, if its validation metrics are the best so far.
  void judge(Report& report, Position& position) const;
  bool has_run_out(const Position& position) const {
    return patience_ > 0 && position.evaluations_since_best >= patience_;
  }

 private:
  bool is_better(const Metrics& next, const Metrics& best) const;

  std::string metric_;
  int64_t patience_;
};

}  // namespace opdock::train
