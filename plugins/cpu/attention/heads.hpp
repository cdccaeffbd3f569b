// Expansions between the two forms of attention heads.
#pragma once

#include "opdock/expansion.hpp"
#include "opdock/standard/attention.hpp"

namespace opdock::cpu {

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
