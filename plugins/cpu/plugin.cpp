// The standard operators, with their kernels for the CPU.
#include "simd/target.hpp"

// Each family is a file with a function add_FAMILY. Adding one takes a line here.
// clang-format off
#define OPDOCK_CPU_FAMILIES(X) \
  X(accuracy) \
  X(arithmetic) \
  X(cast) \
  X(cast_storage) \
  X(channel_order) \
  X(channels_last) \
  X(collectives) \
  X(concat_and_split) \
  X(conv) \
  X(conv_transpose) \
  X(counters) \
  X(cross_entropy) \
  X(distances) \
  X(dot) \
  X(dropout) \
  X(fc) \
  X(fills) \
  X(formulas) \
  X(fused) \
  X(fusion) \
  X(gather) \
  X(instance_norm) \
  X(layer_norm) \
  X(if) \
  X(learning_rate) \
  X(lrn) \
  X(load_and_save) \
  X(lstm) \
  X(matmul) \
  X(minidb_reader) \
  X(multi_gpu) \
  X(optimizers) \
  X(pad_image) \
  X(pooling) \
  X(pow) \
  X(prelu) \
  X(recurrent_network) \
  X(recurrent_units) \
  X(reductions) \
  X(resize_nearest) \
  X(scatter) \
  X(selection) \
  X(sequence_ends) \
  X(slice) \
  X(softmax) \
  X(softmax_with_loss) \
  X(sorted_segments) \
  X(sparse_lengths) \
  X(sparse_sum) \
  X(sparse_to_dense_mask) \
  X(spatial_bn) \
  X(spatial_softmax_with_loss) \
  X(stored_rows) \
  X(tile) \
  X(transpose) \
  X(unique) \
  X(unsorted_segments) \
  X(variadic) \
  X(views) \
  X(worlds)
// clang-format on

namespace opdock::cpu {

#define OPDOCK_DECLARE(family) void add_##family(Registry& registry);
OPDOCK_CPU_FAMILIES(OPDOCK_DECLARE)

static void add_all(Registry& registry) {
  registry.serve_any_size();
  choose_vector_target(registry);
#define OPDOCK_ADD(family) add_##family(registry);
  OPDOCK_CPU_FAMILIES(OPDOCK_ADD)
}

}  // namespace opdock::cpu

OPDOCK_PLUGIN("cpu", OPDOCK_VERSION, opdock::cpu::add_all)
