// Tensors of attention heads: batch x heads x length x size, or batch x length x (heads x size).
#pragma once

#include "opdock/expansion.hpp"

namespace opdock::cpu {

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
  int64_t stride() const { return are_joined ? count * size : size; }
  int64_t offset(int64_t sample, int64_t head, int64_t position) const {
    return sample * count * room * size + head * (are_joined ? size : room * size) +
           position * stride();
  }
};

// To rank 4, if it has not that already.
inline const char* split_heads(const Expansion& e, const char* blob, int64_t count) {
  if (e.value(blob).rank() == 4) return blob;
  const Heads heads = Heads::of(e.value(blob).shape(), count);
  // A 0 keeps a size, and so cannot stand for an empty head.
  const char* parts =
      e.compute("Reshape", {blob, e.list({0, 0, count, heads.size == 0 ? -1 : heads.size})},
                {{"allow_zero", 0}});
  return e.compute("Transpose", {parts}, {{"axes", Shape{0, 2, 1, 3}}});
}

inline const char* join_heads(const Expansion& e, const char* blob) {
  const char* turned = e.compute("Transpose", {blob}, {{"axes", Shape{0, 2, 1, 3}}});
  const char* width = e.compute("ReduceProd@2", {e.compute("Shape", {turned}, {{"start", 2}})});
  const Names shape =
      e.emit("Concat", {e.compute("Shape", {turned}, {{"end", 2}}), width}, 2, {{"axis", 0}});
  return e.compute("Reshape", {turned, shape.front()}, {{"allow_zero", 1}});
}

}  // namespace opdock::cpu
