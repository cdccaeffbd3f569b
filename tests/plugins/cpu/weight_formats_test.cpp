// Products with constant weights in each format, against the same nets with those weights fed. The
// numbers are small and whole, so that every format gives the same bits.
#include <cmath>

#include "tests/support/support.hpp"

namespace opdock::test {
namespace {

constexpr opd_precision kBoth[] = {OPD_PRECISION_EXACT, OPD_PRECISION_BFLOAT16};

struct Formats : Bench {
  template <class T = float>
  void whole(const std::string& name, const Shape& shape, float low, float high, float unit = 1) {
    std::vector<T> values;
    for (const float value : random_floats(shape.count(), ++draws, low, high))
      values.push_back(convert<T>(std::round(value) * unit));
    feed(name, shape, values);
  }

  // The weights are fed at first, and then frozen.
  void compare(const std::string& text, const Words& weights, const Words& fetches,
               const std::string& fused, opd_precision precision = OPD_PRECISION_EXACT,
               double tolerance = 0) {
    CAPTURE(text);
    for (const std::string& name : weights) workspace.at(name).edit();
    run(text, fetches, {.rewrite = false});
    std::vector<Floats> expected;
    for (const std::string& name : fetches) expected.push_back(get(name));
    for (const std::string& name : weights) workspace.at(name).freeze();
    run(text, fetches, {.precision = precision});
    CHECK(std::ranges::count(steps(), fused) == 1);
    for (size_t i = 0; i < fetches.size(); ++i) check_near(get(fetches[i]), expected[i], tolerance);
  }
};

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE_FIXTURE(Formats, "float weights give the same products however they are packed") {
  // Multiples of these fit float16, bfloat16 alone, and neither.
  for (const float unit : {1.0F, 0x1p20F, 4097.0F}) {
    for (const auto& [depth, columns] : {std::pair(66, 270), {1030, 19}, {67, 250}}) {
      whole("w", {depth, columns}, -2, 2, unit);
      whole("t", {columns, depth}, -2, 2, unit);
      for (const int64_t rows : {1, 7, 50}) {
        whole("x", {rows, depth}, -2, 2);
        compare("y = MatMul@2(x w)", {"w"}, {"y"}, "cpu::FloatProduct");
        compare(R"(y = MatMul@2(x t) {"trans_b": 1})", {"t"}, {"y"}, "cpu::FloatProduct",
                unit == 4097 ? OPD_PRECISION_EXACT : OPD_PRECISION_BFLOAT16);
      }
    }
  }
}

TEST_CASE_FIXTURE(Formats, "weights are rounded only on request, and then to the nearest") {
  Floats w(size_t{128} * 128, 1);
  w.back() = 1 + 0x3p-9F;
  feed("w", {128, 128}, w);
  workspace.at("w").freeze();
  feed("x", {1, 128}, Floats(128, 1));
  CHECK(compute("y = MatMul@2(x w)", "y").back() == 128 + 0x3p-9F);
  run("y = MatMul@2(x w)", {"y"}, {.precision = OPD_PRECISION_BFLOAT16});
  CHECK(get("y").back() == 128 + 0x1p-7F);
}

TEST_CASE_FIXTURE(Formats, "weights of 16 bits are packed from where they lie") {
  const std::string text = R"(h = MatMul@2(x w) {"trans_b": 1}; y = Cast(h) {"to": "float32"})";
  whole<Half>("x", {5, 130}, -1, 1);
  whole<Half>("w", {133, 130}, -1, 1);
  compare(text, {"w"}, {"y"}, "cpu::FloatProduct");
  whole<BFloat16>("x", {5, 130}, -1, 1);
  whole<BFloat16>("w", {130, 133}, -1, 1);
  compare(R"(h = MatMul@2(x w); y = Cast(h) {"to": "float32"})", {"w"}, {"y"}, "cpu::FloatProduct");
}

TEST_CASE_FIXTURE(Formats, "products of one input share a call, in each format") {
  const auto three = [](const std::string& product) {
    std::string text;
    for (const char name : {'a', 'b', 'c'}) {
      for (const char letter : product) text += letter == '#' ? name : letter;
    }
    return text;
  };
  for (const int64_t rows : {1, 13}) {
    whole("x", {rows, 64}, -3, 3);
    whole<uint8_t>("u", {rows, 64}, 0, 255);
    for (const auto& [name, columns] : {std::pair("a", 70), {"b", 5}, {"c", 300}}) {
      whole(concat("w", name), {64, columns}, -3, 3);
      whole<int8_t>(concat("i", name), {64, columns}, -128, 127);
      whole<uint8_t>(concat("n", name), {40, 2, 16}, 0, 255);
      whole(concat("s", name), {80}, 1, 3);
    }
    const Words results{"a", "b", "c"};
    compare(three("# = MatMul@2(x w#);"), {"wa", "wb", "wc"}, results, "cpu::FloatProduct");
    compare(three(R"(p# = MatMulInteger@2(u i#); # = Cast(p#) {"to": "float32"};)"),
            {"ia", "ib", "ic"}, results, "cpu::IntegerProduct");
    compare(three(R"(# = MatMulNBits@2(x n# s#) {"K": 64, "N": 40, "block_size": 32};)"),
            {"na", "nb", "nc", "sa", "sb", "sc"}, results, "cpu::BlockProduct");
  }
}

TEST_CASE_FIXTURE(Formats,
                  "products of bytes are exact however many inputs lie far from the zero point") {
  // Whole columns of either end of the range, which saturate soonest.
  std::vector<int8_t> w(size_t{135} * 37);
  for (size_t i = 0; i < w.size(); ++i)
    w[i] = static_cast<int8_t>(i % 37 == 0 ? -128 : (i % 37 == 1 ? 127 : i * 89));
  feed("w", {135, 37}, w);
  whole<int8_t>("wz", {37}, -128, 127);
  for (const int zero : {0, 100, 255}) {
    for (const auto& [spread, period] : {std::pair(32, 1 << 20), {32, 41}, {64, 37}, {32, 3}}) {
      const int least = std::clamp(zero - spread, 0, 255 - 2 * spread);
      std::vector<uint8_t> x(size_t{13} * 135);
      for (int i = 0; i < std::ssize(x); ++i) {
        const int inside = least + (i < 135 ? 2 * spread : i * 7 % (2 * spread + 1));
        x[i] = static_cast<uint8_t>(i % period == 1 ? 255 * (i / period % 2) : inside);
      }
      feed("x", {13, 135}, x);
      feed<uint8_t>("xz", {}, {static_cast<uint8_t>(zero)});
      compare(R"(p = MatMulInteger@2(x w xz wz); y = Cast(p) {"to": "float32"})", {"w", "wz"},
              {"y"}, "cpu::IntegerProduct");
    }
  }
}

TEST_CASE_FIXTURE(Formats,
                  "products with 4-bit blocks are exact where rounding the input loses nothing") {
  whole<uint8_t>("n", {270, 2, 16}, 0, 255);
  whole("s", {540}, 1, 3);
  for (const int64_t rows : {1, 5, 6}) {
    whole("x", {rows, 64}, -127, 127);
    Floats x = get("x");
    for (size_t i = 0; i < x.size(); i += 32) x[i] = 127;
    feed("x", {rows, 64}, x);
    compare(
        R"(y = MatMulNBits@2(x n s) {"K": 64, "N": 270, "block_size": 32, "accuracy_level": 4})",
        {"n", "s"}, {"y"}, "cpu::BlockProduct");
  }
}

TEST_CASE_FIXTURE(Formats, "a weight whose pages have been given back can be read and written") {
  const Floats w = feed_random("w", {600, 500});
  feed_random("x", {1, 600});
  workspace.at("w").freeze();
  const Floats y = compute("y = MatMul@2(x w)", "y");
  CHECK(get("w") == w);
  run("w = Negative(w)", {});
  workspace.at("w").freeze();
  run("n = MatMul@2(x w); y = Negative(n)", {"y"});
  CHECK(get("y") == y);
  CHECK(get("w").back() == -w.back());
  CHECK(get("w")[w.size() / 2] == -w[w.size() / 2]);
}

TEST_CASE_FIXTURE(Formats, "a convolution runs the steps after it, in either precision") {
  const std::string steps_after = "; s = Abs(c); t = Mul(s c); y = Add(t gate)";
  for (const opd_precision precision : kBoth) {
    for (const auto& [channels, groups] : {std::pair(3, 1), {12, 2}, {9, 9}, {10, 1}}) {
      whole("x", {2, channels, 9, 11}, -2, 2);
      whole("w", {groups == 9 ? 9 : 18, channels / groups, 3, 3}, -2, 2);
      whole("gate", {1}, 1, 2);
      const std::string conv = concat(R"(c = Conv(x w) {"pad": 1, "group": )", groups, "}");
      // Winograd's tiles are not exact.
      compare(conv + steps_after, {"w", "gate"}, {"y"}, "cpu::FusedConv", precision,
              channels == 10 ? 1e-3 : 0);
      CHECK(std::ranges::count(steps(), "Mul") + std::ranges::count(steps(), "cpu::Elementwise") ==
            0);
    }
  }
}

TEST_CASE_FIXTURE(Formats,
                  "convolutions of bytes are exact, with one group or one for each channel") {
  const std::string cast = R"(; y = Cast(c) {"to": "float32"})";
  for (const auto& [channels, groups] : {std::pair(5, 1), {3, 3}, {70, 70}}) {
    const std::string conv =
        concat(R"(c = ConvInteger@2(x w xz wz) {"pads": [1, 0, 1, 2], "group": )", groups, "}");
    whole<uint8_t>("x", {2, channels, 5, 6}, 0, 255);
    whole<uint8_t>("xz", {}, 0, 255);
    whole<int8_t>("w", {channels, channels / groups, 3, 3}, -128, 127);
    whole<int8_t>("wz", {channels}, -128, 127);
    compare(conv + cast, {"w", "wz"}, {"y"}, "cpu::IntegerConv");
    whole<int8_t>("x", {2, channels, 5, 6}, -128, 127);
    whole<int8_t>("xz", {}, -128, 127);
    compare(conv + cast, {"w", "wz"}, {"y"}, "cpu::IntegerConv");
  }
}

TEST_CASE_FIXTURE(Formats, "attention in bfloat16 stays near that in float32") {
  feed_random("q", {1, 2, 11, 7});
  feed_random("k", {1, 2, 261, 7});
  feed_random("v", {1, 2, 261, 19});
  compare("y = Attention@2(q k v)", {}, {"y"}, "Attention@2", OPD_PRECISION_BFLOAT16, 5e-3);
}

TEST_SUITE_END();

}  // namespace opdock::test
