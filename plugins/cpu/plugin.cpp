// The standard operators, with their kernels for the CPU.
#include "simd/target.hpp"

// Each family is a file with a function add_FAMILY. Adding one takes a line here.
// clang-format off
#define OPDOCK_CPU_FAMILIES(X) \
  X(accuracy) \
  X(arithmetic) \
  X(attention) \
  X(attention_recognition) \
  X(block_product) \
  X(cache_update) \
  X(caches) \
  X(cast) \
  X(cast_storage) \
  X(channel_order) \
  X(channels_last) \
  X(collectives) \
  X(concat_and_split) \
  X(conv) \
  X(conv_transpose) \
  X(coordinates) \
  X(counters) \
  X(cross_entropy) \
  X(cumulative) \
  X(dequantized_products) \
  X(distances) \
  X(dot) \
  X(dropout) \
  X(einsum) \
  X(elements) \
  X(elementwise_fusion) \
  X(fc) \
  X(fills) \
  X(float_product) \
  X(formulas) \
  X(fused) \
  X(fused_elementwise) \
  X(fusion) \
  X(gate_recognition) \
  X(gather) \
  X(general_conv) \
  X(general_matmul) \
  X(general_norms) \
  X(general_pooling) \
  X(general_reductions) \
  X(head_layouts) \
  X(if) \
  X(instance_norm) \
  X(integer_product) \
  X(layer_norm) \
  X(learning_rate) \
  X(linear_attention) \
  X(linear_quantization) \
  X(load_and_save) \
  X(loop) \
  X(lrn) \
  X(lstm) \
  X(matmul) \
  X(minidb_reader) \
  X(multi_gpu) \
  X(normalization_recognition) \
  X(optimizers) \
  X(ordering) \
  X(pad) \
  X(pad_image) \
  X(pooling) \
  X(pow) \
  X(prelu) \
  X(product_fusion) \
  X(quantized_products) \
  X(range) \
  X(recurrent_layers) \
  X(recurrent_network) \
  X(recurrent_units) \
  X(reductions) \
  X(relations) \
  X(repeats) \
  X(resize) \
  X(resize_nearest) \
  X(rms_norm) \
  X(rotary) \
  X(rotary_recognition) \
  X(scatter) \
  X(selection) \
  X(sequence_ends) \
  X(sequences) \
  X(shared_inputs) \
  X(short_floats) \
  X(short_formats) \
  X(signals) \
  X(slice) \
  X(softmax) \
  X(softmax_with_loss) \
  X(sorted_segments) \
  X(rowwise_tables) \
  X(sparse_lengths) \
  X(sparse_sum) \
  X(sparse_to_dense_mask) \
  X(spatial_bn) \
  X(spatial_softmax_with_loss) \
  X(state) \
  X(stored_rows) \
  X(strided_slice) \
  X(string_numbers) \
  X(tile) \
  X(transpose) \
  X(two_class) \
  X(unique) \
  X(unsorted_segments) \
  X(variadic) \
  X(views) \
  X(where) \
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
