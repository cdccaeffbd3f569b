// Finding the operators that one fused kernel can stand for.
#pragma once

#include "inference/channel_steps.hpp"
#include "opdock/rewrite.hpp"
#include "opdock/standard/window.hpp"
#include "simd/fused_activation.hpp"

namespace opdock::cpu {

// Dense, of rank 4, and float32 or quantized to bytes.
bool is_image(const Tensor& value);
// Whether a node is the CPU's default kernel, from an image to an image.
bool is_image_node(const RewriteContext& c, const Node& node);
// The same, for float32.
bool is_plain_image_node(const RewriteContext& c, const Node& node);
// Whether nobody sees any output but the first.
bool has_one_used_output(const RewriteContext& c, const Node& node);

// A convolution or none; then steps on each channel; a residual, after a convolution; an
// activation. It ends before a step that would lose accuracy in being folded.
struct Chain {
  // Empty if the node at `first` starts none. It takes no node that `is_taken` marks.
  Chain(const RewriteContext& c, int64_t first, const std::vector<bool>& is_taken);

  std::vector<int64_t> positions;
  bool has_convolution = false;
  Order order = Order::nchw;
  int64_t channels = 0;
  const char* input = nullptr;
  const char* output = nullptr;

  std::vector<int64_t> steps;  // ChannelSteps
  Names operands;
  float epsilon = 0;
  const char* residual = nullptr;
  Activation bounds;
  bool is_sloped = false;
  float slope = 0;

 private:
  bool take_convolution(const Node& node);
  bool take_step(const Node& node);
  bool take_residual(const Node& node);
  bool take_activation(const Node& node);
  bool add_step(ChannelStep step, const Node& node, int first_input);

  const RewriteContext& c_;
  std::vector<ComposedSteps> composed_;  // for each channel
};

}  // namespace opdock::cpu
