// The optimizer builder.
#pragma once

#include <string>
#include <vector>

#include "train/model/model.hpp"

namespace opdock::train {

// What the updates read beside their parameter, gradient and state.
inline constexpr const char* kIterationBlob = "optimizer/iteration";
inline constexpr const char* kRateBlob = "optimizer/rate";

// Adagrad with one sum of squares for each row of a parameter whose gradient is row_sparse.
inline constexpr std::string_view kRowwiseAdagrad = "rowwise_adagrad";

struct OptimizerSpec {
  std::string type;                         // one of optimizer_names(), or a plugin's operator
  std::vector<host::Attribute> attributes;  // of its operator
  float weight_decay = 0;
  std::optional<float> clip_value;  // of each element of a gradient
  std::optional<float> clip_norm;   // of all gradients together, afterwards
  std::optional<float> rate;        // a layer's, in place of the schedule's
};

struct Schedule {
  int64_t epochs = 1;
  int64_t batch_size = 1;
  float rate = 0;
  std::optional<float> decay_per_epoch;
  double warmup = 0;                        // steps, or below 1 a share of all
  int64_t parts = 1;                        // passes for one update
  std::vector<host::Attribute> attributes;  // of LearningRate
};

struct Gradient {
  Parameter parameter;
  std::string blob;  // float32
  Storage storage = Storage::dense;
};

// In parts, so that a team can put its exchange between them.
struct TrainingStep {
  host::Net backward;               // the model's forward net, and then its gradients
  std::vector<Gradient> gradients;  // of the parameters that are trained, in their order
  // The rates, clipping, an update for each gradient, and last the iteration counter.
  std::vector<host::Operator> updates;

  host::Net whole() const;
};

std::vector<std::string> optimizer_names();
// The job's type, and then those of its layers. They tell what a checkpoint's state means.
std::string optimizer_types(const OptimizerSpec& optimizer, const ModelSpec& model);
// The operator whose attributes are that optimizer's settings. Null if there is none. The standard
// operators serve only under the names above, as some of the others want a negative rate.
const host::OperatorEntry* find_optimizer(const host::Registry& registry, const std::string& type);

// For the whole model, whose init net gets the optimizer's state. Each update and its state go on
// the device where that net creates the parameter, and the iteration counter on the CPU. `batch`
// holds the forward net's other inputs, of which only the types count.
TrainingStep build_training_step(Model& model, host::Host& host, host::Workspace& batch,
                                 const OptimizerSpec& optimizer, const Schedule& schedule,
                                 int64_t steps_per_epoch);

}  // namespace opdock::train
