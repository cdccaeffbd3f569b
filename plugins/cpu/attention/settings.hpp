// What Attention's definition and its kernel share.
#pragma once

#include <cmath>
#include <utility>

#include "attention/heads.hpp"
#include "opdock/kernel.hpp"

namespace opdock::cpu {

enum AttentionInput {
  kQueries,
  kKeys,
  kValues,
  kMask,
  kKeyCounts,
  kFirstPositions,
  kFactor,
  kKeyExtent,
  kValueExtent,
  kResultGradient  // of AttentionBackward
};
constexpr int extent_of(int input) { return kKeyExtent + input - kKeys; }
// In `by_position`, after those of the three inputs.
inline constexpr int kResultBit = 3;

struct AttentionSettings {
  int64_t heads;
  int64_t key_heads;
  std::optional<float> scale;
  float softcap;
  // How far before and after its own position a query sees; negative for all the way.
  int64_t left;
  int64_t right;
  bool joins_heads;
  bool is_plain_softmax;
  bool turns_nan_to_zero;
  int64_t by_position;

  explicit AttentionSettings(const Node& node)
      : heads(node.integer("heads")),
        key_heads(node.has("key_heads") ? node.integer("key_heads") : heads),
        scale(node.has("scale") ? std::optional(node.real("scale")) : std::nullopt),
        softcap(node.real("softcap")),
        left(std::min<int64_t>(node.integer("left_window"), INT32_MAX)),
        right(node.flag("causal") ? 0 : std::min<int64_t>(node.integer("right_window"), INT32_MAX)),
        joins_heads(node.flag("join_heads")),
        is_plain_softmax(node.flag("plain_softmax")),
        turns_nan_to_zero(node.flag("nan_to_zero")),
        by_position(node.integer("by_position")) {}

  bool is_by_position(int bit) const { return (by_position >> bit & 1) != 0; }

  float whole_scale(const RunContext& c, int64_t head_size) const {
    return scale.value_or(1 / std::sqrt(static_cast<float>(head_size))) *
           (c.has_input(kFactor) ? *c.in<float>(kFactor) : 1);
  }
  // For a query whose weights add up to `sum` before they are normalised.
  bool gives_zeros(float sum, int64_t keys) const {
    return turns_nan_to_zero ? !(sum > 0) : sum == 0 && (!is_plain_softmax || keys == 0);
  }

  template <class Context>
  Heads of(const Context& c, int input) const {
    const Shape shape = c.input(input).shape();
    if (is_by_position(input) && shape.rank() == 4)
      return {shape[0], shape[2], shape[1], shape[3], true};
    Heads found = Heads::of(shape, input == kQueries ? heads : key_heads);
    if (input == kQueries || !c.has_input(extent_of(input))) return found;
    found.room = std::exchange(found.length, c.input(extent_of(input)).dim(2));
    require(!found.are_joined && found.length <= found.room, "the store ", shape, " does not hold ",
            found.length, " positions");
    return found;
  }
  template <class Context>
  bool has_flat_result(const Context& c) const {
    return joins_heads || c.input(kQueries).rank() == 3;
  }
  template <class Context>
  Heads result(const Context& c) const {
    const Heads q = of(c, kQueries);
    return {q.batch, q.count, q.length, of(c, kValues).size,
            has_flat_result(c) || is_by_position(kResultBit)};
  }
};

// For float32 without the scores. It may round the factors of its products to bfloat16.
void attend(const RunContext& c, const AttentionSettings& settings, bool may_round);
// The gradients of Q, K and V, for float32 without a softcap.
void attend_backward(const RunContext& c, const AttentionSettings& settings);

}  // namespace opdock::cpu
