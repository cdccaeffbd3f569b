// The settings and layouts of Attention and RotaryEmbedding, as every back end must read them.
#pragma once

#include <cmath>
#include <optional>
#include <utility>

#include "opdock/kernel.hpp"

namespace opdock {

// A tensor of attention heads: batch x heads x length x size, or batch x length x (heads x size).
struct Heads {
  int64_t batch;
  int64_t count;
  int64_t length;
  int64_t size;
  bool are_joined;
  int64_t room = length;  // for positions, in each head

  // `joined_count` is the number of heads in a tensor of rank 3.
  static Heads of(const Shape& shape, int64_t joined_count) {
    if (shape.rank() == 4) return {shape[0], shape[1], shape[2], shape[3], false};
    require(shape.rank() == 3, "heads should have rank 3 or 4, not the shape ", shape);
    require(joined_count > 0 && (shape[2] == kUnknown || shape[2] % joined_count == 0),
            "the shape ", shape, " cannot be split into ", joined_count, " heads");
    return {shape[0], joined_count, shape[1],
            shape[2] == kUnknown ? kUnknown : shape[2] / joined_count, true};
  }

  Shape shape() const {
    return are_joined ? Shape{batch, length, dim_product(count, size)}
                      : Shape{batch, count, length, size};
  }
  // Between two positions of a head.
  constexpr int64_t stride() const { return are_joined ? count * size : size; }
  constexpr int64_t offset(int64_t sample, int64_t head, int64_t position) const {
    return sample * count * room * size + head * (are_joined ? size : room * size) +
           position * stride();
  }
};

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

  // The input `factor` multiplies it.
  float scale_for(int64_t head_size) const {
    return scale.value_or(1 / std::sqrt(static_cast<float>(head_size)));
  }
  // For a query whose weights add up to `sum` before they are normalised.
  constexpr bool gives_zeros(float sum, int64_t keys) const {
    return turns_nan_to_zero ? !(sum > 0) : sum == 0 && (!is_plain_softmax || keys == 0);
  }
  // The keys [first, end) that a query sees, of the `keys` that the mask covers. `position` is the
  // query's own among them, and `counted` how many count for its sample.
  constexpr std::pair<int64_t, int64_t> seen_keys(int64_t position, int64_t counted,
                                                  int64_t keys) const {
    if (right >= 0) counted = std::min(counted, position + right + 1);
    const int64_t end = std::clamp<int64_t>(counted, 0, keys);
    return {left < 0 ? 0 : std::clamp<int64_t>(position - left, 0, end), end};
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

struct RotarySettings {
  int64_t joined_heads;
  bool is_interleaved;
  bool has_whole_tables;

  explicit RotarySettings(const Node& node)
      : joined_heads(node.integer("heads")),
        is_interleaved(node.flag("interleaved")),
        has_whole_tables(node.flag("whole_tables")) {}

  int64_t pairs(const Shape& tables) const { return has_whole_tables ? tables[2] / 2 : tables[2]; }
  Heads heads_of(const Shape& x, const Shape& tables) const {
    const bool follows_tables = joined_heads == 0 && x.rank() == 3 && pairs(tables) > 0;
    return Heads::of(x, follows_tables ? x[2] / (2 * pairs(tables)) : joined_heads);
  }
};

}  // namespace opdock
