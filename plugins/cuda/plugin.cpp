// NVIDIA GPUs: the device, and kernels for operators that the plugin `cpu` defines.
#include "device.hpp"

// Each family is a file with a function add_FAMILY. Adding one takes a line here.
// clang-format off
#define OPDOCK_CUDA_FAMILIES(X) \
  X(accuracy) \
  X(arithmetic) \
  X(attention) \
  X(cache_update) \
  X(cast) \
  X(cast_storage) \
  X(conv) \
  X(coordinates) \
  X(copied_pixels) \
  X(cross_entropy) \
  X(distances) \
  X(dot) \
  X(dropout) \
  X(epilogue_fusion) \
  X(fc) \
  X(fills) \
  X(folds) \
  X(formulas) \
  X(gather) \
  X(lrn) \
  X(many_bags) \
  X(matmul) \
  X(merged_tables) \
  X(merged_updates) \
  X(multi_gpu) \
  X(norms) \
  X(optimizers) \
  X(pooling) \
  X(range) \
  X(rearrange) \
  X(recurrent_network) \
  X(recurrent_units) \
  X(reductions) \
  X(relations) \
  X(resize) \
  X(rotary) \
  X(scatter) \
  X(segments) \
  X(selection) \
  X(sequence_ends) \
  X(softmax) \
  X(softmax_with_loss) \
  X(sparse_arithmetic) \
  X(sparse_lengths) \
  X(sparse_to_dense_mask) \
  X(spatial_bn) \
  X(spatial_softmax_with_loss) \
  X(table_merging) \
  X(unique) \
  X(update_merging) \
  X(variadic) \
  /* the list ends here */
// clang-format on

#ifdef OPDOCK_HAS_CUDNN
#define OPDOCK_CUDNN_FAMILIES(X) X(cudnn_conv) X(cudnn_lstm) X(cudnn_pooling) X(cudnn_spatial_bn)
#else
#define OPDOCK_CUDNN_FAMILIES(X)
#endif

namespace opdock::cuda {

#define OPDOCK_DECLARE(family) void add_##family(Registry& registry);
OPDOCK_CUDA_FAMILIES(OPDOCK_DECLARE)
OPDOCK_CUDNN_FAMILIES(OPDOCK_DECLARE)

static void add_all(Registry& registry) {
  registry.serve_any_size();
  add_device(registry);
#define OPDOCK_ADD(family) add_##family(registry);
  OPDOCK_CUDA_FAMILIES(OPDOCK_ADD)
  OPDOCK_CUDNN_FAMILIES(OPDOCK_ADD)
}

}  // namespace opdock::cuda

OPDOCK_PLUGIN(opdock::cuda::kDeviceName, OPDOCK_VERSION, opdock::cuda::add_all)
