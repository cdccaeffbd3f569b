#include "train/run/optimizer_state.hpp"

#include <algorithm>

namespace opdock::train {
namespace {

struct MomentSigns {
  int64_t tensors = 0;
  int64_t positive = 0;
  int64_t negative = 0;
};

MomentSigns moment_signs(const Checkpoint& checkpoint) {
  MomentSigns signs;
  for (const auto& [blob, value] : checkpoint.blobs) {
    if (!blob.starts_with("optimizer/") || !blob.ends_with("/moment") ||
        value.type().dtype != DType::float32) {
      continue;
    }
    const std::span numbers = value.parts().front()->elements<float>();
    ++signs.tensors;
    signs.positive += std::ranges::count_if(numbers, [](float number) { return number > 0; });
    signs.negative += std::ranges::count_if(numbers, [](float number) { return number < 0; });
  }
  return signs;
}

// For a checkpoint that does not name its optimizer. The blobs' names tell all but these two apart:
// Adagrad's "moment" is a sum of squares, and momentum's a velocity.
std::string optimizer_by_state(host::Host& host, const Checkpoint& checkpoint, const Job& job) {
  std::string own = optimizer_types(job.optimizer, job.model);
  if (own != "adagrad" && own != "momentum_sgd") return own;
  const MomentSigns signs = moment_signs(checkpoint);
  if (signs.negative > 0) return "momentum_sgd";
  if (signs.positive == 0 || own == "adagrad") return own;
  // A softmax's gradients sum to 0, so some are negative. A small or linear model's may not be.
  if (job.model.loss.type == "SoftmaxWithLoss" || (signs.tensors > 2 && signs.positive >= 64)) {
    return "an optimizer that sums squares, such as adagrad";
  }
  host.log(OPD_LOG_WARNING,
           "the checkpoint does not name its optimizer, and is taken to be momentum_sgd's");
  return own;
}

}  // namespace

void require_same_optimizer(host::Host& host, const Checkpoint& checkpoint, const Job& job) {
  const std::string saved = checkpoint.optimizer.empty() ? optimizer_by_state(host, checkpoint, job)
                                                         : checkpoint.optimizer;
  const std::string own = optimizer_types(job.optimizer, job.model);
  require(saved == own, "it is of another model or optimizer: it was trained with ", saved,
          ", and this job has ", own, "; change that back, or train without --resume");
}

}  // namespace opdock::train
