// What fusing a convolution must not change.
#include <cmath>

#include "tests/support/support.hpp"

namespace opdock::test {
namespace {

struct Folding : Bench {
  void freeze(const std::string& name, const Shape& shape, const Floats& values) {
    feed(name, shape, values);
    workspace.at(name).freeze();
  }

  // x w, and then `steps` with the constants a to d.
  float after_conv(float x, float w, const std::string& steps, const Floats& constants) {
    feed("x", {1, 1, 1, 1}, Floats{x});
    freeze("w", {1, 1, 1, 1}, {w});
    for (size_t i = 0; i < constants.size(); ++i) freeze({char('a' + i)}, {1}, {constants[i]});
    return compute("y = Conv(x w); " + steps, "y")[0];
  }

  // Each output is the same with and without rewrites, whatever the others are.
  void check_each_output(const std::string& text) {
    run(text, {"y"}, {.rewrite = false});
    const Floats expected = get("y");
    const Floats y = compute(text, "y");
    REQUIRE(std::ranges::count(steps(), "cpu::FusedConv") > 0);
    size_t at = 0;
    while (at < y.size() &&
           (y[at] == expected[at] || (std::isnan(y[at]) && std::isnan(expected[at])) ||
            (std::isfinite(expected[at]) &&
             std::abs(y[at] - expected[at]) <= 1e-4 * std::abs(expected[at]))))
      ++at;
    CHECK_MESSAGE(at == y.size(), "output ", at, " is ", y[at], " for ", expected[at]);
  }
};

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE_FIXTURE(Folding, "steps are folded into a convolution only where that keeps the result") {
  const std::string norm = R"(y = SpatialBN(y a b c d) {"is_test": 1})";
  CHECK(after_conv(2, 1, "y = Mul(y a)", {INFINITY}) == INFINITY);
  CHECK(after_conv(1000, 3, norm, {1, 0.5F, 3000, 0}) == 0.5F);
  CHECK(after_conv(1000, 3, "y = Relu(y); " + norm, {1, 0.5F, 3000, 0}) == 0.5F);
  CHECK(after_conv(1000, 3, "y = Sub(y a); y = Mul(y b)", {3000, 316.3F}) == 0);
  CHECK(after_conv(0x1p-120F, 0x1p120F, "y = Mul(y a)", {1024}) == 1024);
  CHECK(after_conv(1, 1, "y = Mul(y a); y = Mul(y b)", {0x1p100F, 0x1p-100F}) == 1);
  CHECK(after_conv(INFINITY, 1, "y = Mul(y a); y = Mul(y a)", {1e-30F}) == INFINITY);
  CHECK(std::abs(after_conv(2, 3, norm, {2, 0.5F, 4, 4}) - 2.5F) < 1e-5);
  CHECK(std::ranges::count(steps(), "SpatialBN") == 0);
}

TEST_CASE_FIXTURE(Folding,
                  "in a 3 x 3 convolution an outlier reaches only the outputs that read it") {
  freeze("w", {8, 8, 3, 3}, Floats(576, 1));
  for (const float outlier : {-3.4028235e38F, 1e9F, 1e5F, INFINITY, NAN}) {
    CAPTURE(outlier);
    Floats x(2048, 1);
    x[5 * 16 + 5] = outlier;
    feed("x", {1, 8, 16, 16}, x);
    CHECK(compute("y = Conv(x w)", "y")[7 * 14 + 7] == doctest::Approx(72).epsilon(1e-5));
    check_each_output("y = Conv(x w)");
  }
}

TEST_CASE_FIXTURE(Folding, "filters that cancel still do so under a large factor") {
  for (const char* name : {"scale", "bias"}) freeze(name, {2}, {0.5F, 0.5F});
  freeze("zero", {2}, {0, 0});
  const std::string norm = R"(; y = SpatialBN(y scale bias zero zero) {"is_test": 1})";
  feed("x", {1, 2, 1, 1}, Floats{1000, 3000});
  freeze("w", {2, 2, 1, 1}, {3, -1, -3, 1});
  CHECK(compute("y = Conv(x w)" + norm, "y") == Floats{0.5F, 0.5F});
  CHECK(std::ranges::count(steps(), "SpatialBN") == 0);

  Floats edges(18, -1);
  edges[4] = edges[13] = 8;
  feed("x", {1, 2, 3, 3}, Floats(18, 255));
  freeze("w", {2, 1, 3, 3}, edges);
  CHECK(compute(R"(y = Conv(x w) {"group": 2})" + norm, "y") == Floats{0.5F, 0.5F});

  feed("x", {1, 2, 1, 1}, Floats{1e37F, 1e37F});
  freeze("w", {1, 2, 1, 1}, {1, -1});
  freeze("gain", {1}, {100});
  CHECK(compute("y = Conv(x w); y = Mul(y gain)", "y") == Floats{0});
}

TEST_CASE_FIXTURE(Folding, "a large channel that some filters ignore hides no outlier from them") {
  for (const float large : {1e6F, 1e9F}) {
    constexpr int64_t kFilters = 136;  // in three blocks, of which the middle one ignores it
    Floats w(kFilters * 72, 1);
    for (int64_t filter = 70; filter < 74; ++filter) std::fill_n(&w[filter * 72 + 9], 9, 0.0F);
    freeze("w", {kFilters, 8, 3, 3}, w);
    Floats x(2048, 1);
    std::fill_n(&x[256], 256, large);
    x[5 * 16 + 5] = large;
    feed("x", {1, 8, 16, 16}, x);
    check_each_output("y = Conv(x w)");
  }
}

TEST_CASE_FIXTURE(Folding, "outliers in every window reach no output through a weight of zero") {
  Floats w(576, 0);
  for (size_t centre = 4; centre < w.size(); centre += 9) w[centre] = 1;
  freeze("w", {8, 8, 3, 3}, w);
  Floats x(2048, 1);
  for (int y = 0; y < 16; y += 3) {
    for (int at = 0; at < 16; at += 3) x[y * 16 + at] = 1e9F;
  }
  feed("x", {1, 8, 16, 16}, x);
  check_each_output("y = Conv(x w)");
}

TEST_CASE_FIXTURE(Folding, "tiles with outliers take the bias, the residual and the activation") {
  for (const int64_t side : {7, 18}) {  // small and large tiles
    for (const char* order : {"NCHW", "NHWC"}) {
      const bool is_nchw = order == std::string_view("NCHW");
      const Shape shape = is_nchw ? Shape{2, 9, side, side} : Shape{2, side, side, 9};
      Floats x = random_floats(shape.count(), side, 1, 2);
      x.front() = 1e20F;
      x[x.size() / 3] = -INFINITY;
      x.back() = NAN;
      feed("x", shape, x);
      feed_random("r", shape, 0, 1);
      freeze("w", is_nchw ? Shape{9, 9, 3, 3} : Shape{9, 3, 3, 9}, random_floats(729, 1, 0.1F, 1));
      freeze("b", {9}, random_floats(9, 2, 0, 1));
      freeze("g", is_nchw ? Shape{9, 1, 1} : Shape{9}, random_floats(9, 3, 1, 2));
      check_each_output(concat(R"(s = Tanh(r); y = Conv(x w b) {"pad": 1, "order": ")", order,
                               R"("}; y = Mul(y g); y = Sum(y s); y = Relu(y))"));
    }
  }
}

TEST_CASE_FIXTURE(Folding, "a huge weight reaches no output where it meets a zero") {
  feed("x", {1, 8, 16, 16}, Floats(2048, 1));
  for (const float outlier : {1e9F, INFINITY}) {
    Floats w(576, 1);
    w[0] = outlier;
    freeze("w", {8, 8, 3, 3}, w);
    check_each_output(R"(y = Conv(x w) {"pad": 1})");
  }
}

TEST_SUITE_END();

TEST_CASE_FIXTURE(Folding, "fusing a lookup's gradient does not make an update lazy") {
  feed("w", {2, 1}, Floats{1, 1});
  for (const char* state : {"z", "n", "dy"}) feed(state, {2, 1}, Floats{0, 0});
  feed<int32_t>("indices", {2}, {0, 0});
  feed<int32_t>("lengths", {2}, {1, 1});
  run(R"(g = SparseLengthsTableGradient(w indices lengths dy); w z n = ftrl_update(w g z n) {"lr": 1.0})",
      {});
  CHECK(steps() == Words{"ftrl_updateFusedWithTableGradient"});
  CHECK(get("w") == Floats{0, 0});
}

}  // namespace opdock::test
