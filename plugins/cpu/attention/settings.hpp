// What Attention's definition and its kernel share.
#pragma once

#include "attention/heads.hpp"
#include "opdock/kernel.hpp"

namespace opdock::cpu {

enum AttentionInput { kQueries, kKeys, kValues, kMask, kKeyCounts, kFirstPositions };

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

  explicit AttentionSettings(const Node& node)
      : heads(node.integer("heads")),
        key_heads(node.has("key_heads") ? node.integer("key_heads") : heads),
        scale(node.has("scale") ? std::optional(node.real("scale")) : std::nullopt),
        softcap(node.real("softcap")),
        left(std::min<int64_t>(node.integer("left_window"), INT32_MAX)),
        right(node.flag("causal") ? 0 : std::min<int64_t>(node.integer("right_window"), INT32_MAX)),
        joins_heads(node.flag("join_heads")),
        is_plain_softmax(node.flag("plain_softmax")) {}

  template <class Context>
  Heads of(const Context& c, int input) const {
    return Heads::of(c.input(input).shape(), input == kQueries ? heads : key_heads);
  }
  Heads result(const Heads& q, const Heads& v) const {
    return {q.batch, q.count, q.length, v.size, q.are_joined || joins_heads};
  }
};

// For float32 without the scores.
void attend(const RunContext& c, const AttentionSettings& settings);

}  // namespace opdock::cpu
