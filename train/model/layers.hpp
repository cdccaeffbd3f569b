// The layers that come with the trainer. docs/job-files.md describes them.
#pragma once

#include "train/model/layer.hpp"
#include "train/recurrent/cells.hpp"

namespace opdock::train {

// Without a size, a layer has as many outputs as the task.
using Size = std::optional<int64_t>;

// Any operator, given without inputs and outputs. After the layer's inputs it takes the usual
// parameters of FC, Conv, SpatialBN and PRelu, those that its plugin declares, or else those that
// the layer lists.
Layer operator_layer(host::Operator op, Size size = {}, bool has_bias = true);
// The same as a part of another layer, whose name its blobs and parameters get in front.
Flow apply_operator(NetBuilder& b, const std::string& part, host::Operator op,
                    const std::vector<Flow>& inputs, Size size = {}, bool has_bias = true);

// The mean or the sum of a table's rows, for each list of ids.
Layer embedding_bag_layer(Size size, bool is_sum = false, Storage storage = Storage::dense);
// A table's row for each token of a sequence.
Layer embedding_layer(Size size, Storage storage = Storage::dense);
// A column for each of these ids, or for all, that tells whether an example's list has it.
Layer densify_layer(std::vector<int64_t> ids = {});
// scale * cos(a, b) + a learned bias, [N, 1].
Layer cosine_score_layer(float scale = 1);

// The dot product of each pair of its inputs, [N, pairs].
Layer pairwise_products_layer();
// The sum of those, [N, 1].
Layer factorization_machine_layer();
// `depth` times x + inputs * FC(x), where FC may go through `rank` numbers.
Layer cross_layer(int64_t depth, Size rank = {});

enum class Steps { all, last };
// By default it gives all steps if the task is next_token.
Layer recurrent_layer(SharedCell cell, std::optional<Steps> steps = {});

struct ResidualNet {
  std::vector<int64_t> blocks{3, 4, 6, 3};  // in each stage; by default ResNet-50's
  int64_t width = 64;                       // of the first stage; each later one doubles it
  bool has_bottlenecks = true;
  bool is_for_small_images = false;  // a 3 x 3 stem that keeps the size
};
// From images, NCHW, to their pooled features.
Layer residual_layer(ResidualNet net);

}  // namespace opdock::train
