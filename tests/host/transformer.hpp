// A small transformer of standard operators, whose heads take their length from the input's shape.
#pragma once

#include "tests/support/support.hpp"

namespace opdock::test {

inline constexpr int64_t kModelWidth = 32;

// It takes `x`, of any number of rows, to `y`. Its weights are frozen in the bench's workspace.
inline host::Net make_transformer(Bench& bench, int layers) {
  bench.feed<int64_t>("heads", {2}, {4, kModelWidth / 4});
  int count = 0;
  const auto dense = [&](const char* input, int64_t from, int64_t to) {
    const std::string name = concat(++count);
    bench.feed_random("w" + name, {to, from}, -0.2F, 0.2F);
    bench.feed_random("b" + name, {to});
    return concat("FC(", input, " w", name, " b", name, ");");
  };
  std::string text = "y = Copy(x);";
  for (int layer = 0; layer < layers; ++layer) {
    text += R"(n mean std = LayerNorm(y); length = Shape(n) {"axes": [0]}
               dims parts = Concat(length heads) {"axis": 0};)";
    for (const char* part : {"q", "k", "v"}) {
      text += concat(part, " = ", dense("n", kModelWidth, kModelWidth), part, " = Reshape(", part,
                     " dims);", part, " = Transpose(", part, R"() {"axes": [1, 0, 2]};)");
    }
    text += R"(s = BatchMatMul(q k) {"trans_b": 1}; s = Scale(s) {"scale": 0.35}
               s = Softmax(s) {"axis": 2}; a = BatchMatMul(s v)
               a = Transpose(a) {"axes": [1, 0, 2]}; a = Flatten(a); a = )";
    text += dense("a", kModelWidth, kModelWidth) + "y = Add(y a); n mean std = LayerNorm(y); h = ";
    text += dense("n", kModelWidth, 4 * kModelWidth) + "h = Gelu(h); h = ";
    text += dense("h", 4 * kModelWidth, kModelWidth) + "y = Add(y h);";
  }
  bench.workspace.freeze_all();
  return net(text);
}

}  // namespace opdock::test
