#include <cmath>
#include <random>
#include <utility>

#include "tests/support/probes.hpp"
#include "tests/support/support.hpp"

namespace opdock::test {
namespace {

struct Fusion : Bench {
  std::string constant(const Shape& shape, float low = -1, float high = 1) {
    std::string name = concat("k", draws);
    feed_random(name, shape, low, high);
    workspace.at(name).freeze();
    return name;
  }

  // A convolution that keeps the scale of its input, roughly.
  std::string conv(const std::string& x, int64_t channels, int64_t filters, int64_t kernel,
                   int64_t groups, const std::string& geometry, bool has_bias = true) {
    const auto bound = static_cast<float>(1.7 / std::sqrt(channels / groups * kernel * kernel));
    const std::string w = constant({filters, channels / groups, kernel, kernel}, -bound, bound);
    return concat("Conv(", x, " ", w, " ", has_bias ? constant({filters}) : "", R"() {"group": )",
                  groups, geometry, "}");
  }

  std::string batch_norm(const std::string& x, int64_t channels) {
    std::string text = "SpatialBN(" + x;
    for (const float low : {0.5F, -1.0F, -1.0F, 0.5F}) text += " " + constant({channels}, low, 1);
    return text + R"() {"is_test": 1, "epsilon": 0.01})";
  }

  // The session is left with the rewritten plan.
  void check_rewritten(const std::string& text, const Words& fetches,
                       host::PlanOptions options = {}) {
    CAPTURE(text);
    host::Session plain(host, workspace, net(text), {.fetches = fetches, .rewrite = false});
    plain.run();
    run(text, fetches, std::move(options));
    for (const std::string& name : fetches) {
      CAPTURE(name);
      const std::span<const float> expected = plain.output(name).elements<float>();
      REQUIRE(session->output(name).shape() == plain.output(name).shape());
      const Floats actual = get(name);
      float largest = 0;
      size_t misses = 0;
      for (const float value : expected) largest = std::max(largest, std::abs(value));
      for (size_t i = 0; i < actual.size(); ++i)
        misses += std::abs(actual[i] - expected[i]) <= 1e-4F * largest ? 0 : 1;
      CHECK(misses == 0);
    }
  }

  std::string random_net(unsigned seed, int64_t channels);
};

// Each line takes x to x, and s is an earlier x of the same shape.
std::string Fusion::random_net(unsigned seed, int64_t channels) {
  std::minstd_rand random(seed);
  const auto pick = [&](std::initializer_list<int64_t> list) {
    return list.begin()[random() % list.size()];
  };
  std::string text = "x = " + conv("in", channels, channels, 1, 1, "") + "; s = Copy(x)\n";
  for (int line = 0; line < 14; ++line) {
    const int64_t kernel = pick({1, 3, 3, 5});
    const std::string same = concat(R"(, "pad": )", kernel / 2);
    text += "x = ";
    switch (line == 7 ? -1 : static_cast<int>(random() % 14)) {
      case -1: {
        const int64_t filters = pick({3, 8, 20, 33});
        text += conv("x", std::exchange(channels, filters), filters, kernel, 1,
                     concat(R"(, "stride": )", pick({1, 2}), R"(, "pads": [)", kernel, ", 0, 1, ",
                            kernel - 1, "]")) +
                "; s = Relu(x); middle = Copy(s)";
        break;
      }
      case 0: text += batch_norm("x", channels); break;
      case 1:
        text += concat(random() % 2 == 0 ? "Mul" : "Sub", "(x ", constant({channels}),
                       R"() {"broadcast": 1, "axis": 1})");
        break;
      case 2: text += "Add(x " + constant({1, channels, 1, 1}) + ")"; break;
      case 3: text += random() % 2 == 0 ? "Sum(s x)" : "Add(x s)"; break;
      case 4: text += "Relu(x); s = Tanh(x)"; break;
      case 5: text += "PRelu(x " + constant({pick({1, channels})}) + ")"; break;
      case 6:
        text += random() % 2 == 0 ? R"(Clip(x) {"max": 0.7})" : R"(LeakyRelu(x) {"alpha": 0.2})";
        break;
      case 7:
        text += concat(random() % 2 == 0 ? "Max" : "Average", R"(Pool(x) {"kernel": )", kernel,
                       same, "}");
        break;
      case 8:
        text += R"(Dropout(x) {"is_test": 1}; x sizes = Concat(x s); x = )" +
                conv("x", 2 * channels, channels, 1, 1, "");
        break;
      case 9:
        text += conv("x", channels, channels, kernel, channels, same, random() % 2 == 0);
        break;
      case 10:
        text += conv("x", channels, channels, 3, channels % 2 == 0 ? 2 : 1,
                     R"(, "pad": 2, "dilation": 2)");
        break;
      default: text += conv("x", channels, channels, kernel, 1, same, random() % 2 == 0);
    }
    text += "\n";
  }
  return text;
}

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE_FIXTURE(Fusion,
                  "a residual block is one kernel for each convolution, and what is fetched keeps "
                  "its value and layout") {
  feed_random("x", {1, 8, 9, 7});
  const std::string text =
      concat("a = ", conv("x", 8, 16, 3, 1, R"(, "pad": 1)", false), "; b = ", batch_norm("a", 16),
             "; b = Relu(b); c = ", conv("b", 16, 8, 1, 1, ""), "; d = ", batch_norm("c", 8),
             R"(; d = Sum(d x); d = Relu(d); y = MaxPool(d) {"kernel": 2})");
  check_rewritten(text, {"y"});
  CHECK(steps() == Words{"NCHW2NHWC", "cpu::FusedConv", "cpu::FusedConv", "MaxPool", "NHWC2NCHW"});
  check_rewritten(text, {"a", "b", "c", "y"});
}

TEST_CASE_FIXTURE(Fusion, "random nets agree with rewrites on and off") {
  for (unsigned seed = 1; seed <= 24; ++seed) {
    CAPTURE(seed);
    const int64_t channels = std::array{1, 5, 8, 18}[seed % 4];
    feed_random("in", {1 + seed % 2, channels, 3 + seed % 11, 2 + seed % 13});
    host::PlanOptions options{.net_type =
                                  seed % 3 == 0 ? host::NetType::dag : host::NetType::simple};
    options.variable_inputs = {"in"};
    options.hides_sizes = seed % 5 == 0;
    check_rewritten(random_net(seed, channels), {"x", "middle"}, options);
  }
}

TEST_CASE_FIXTURE(Fusion, "each algorithm is right across its blocks") {
  struct Case {
    Shape x;
    int64_t filters, kernel, groups;
    const char* geometry;
  };
  const Case cases[] = {
      {{1, 9, 45, 30}, 70, 3, 1, R"(, "pad": 1)"},  // large tiles, in several blocks
      {{1, 80, 14, 15}, 72, 3, 1, ""},              // with weights that do not stay cached
      {{1, 20, 7, 7}, 130, 3, 1, R"(, "pad": 1)"},  // small tiles
      {{2, 10, 5, 5}, 9, 3, 1, R"(, "pad": 4)"},    // tiles of padding alone
      {{1, 1100, 3, 5}, 70, 1, 1, ""},              // depth in blocks
      {{1, 130, 5, 5}, 67, 3, 1, R"(, "stride": 2)"},
      {{3, 3, 30, 31}, 5, 7, 1, R"(, "stride": 2, "pad": 3)"},
      {{2, 37, 13, 22}, 37, 5, 37, R"(, "stride": 2, "dilation": 2, "pad": 9)"},
      {{1, 6, 8, 8}, 12, 3, 6, ""},
      {{0, 8, 6, 6}, 8, 3, 1, ""}};
  for (const Case& c : cases) {
    feed_random("x", c.x);
    const auto layer = [&] { return conv("x", c.x[1], c.filters, c.kernel, c.groups, c.geometry); };
    const std::string first = layer();
    check_rewritten(concat("r = ", first, "; r = Relu(r); y = ", layer(),
                           "; y = Sum(y r); y = PRelu(y ", constant({c.filters}), ")"),
                    {"y"});
    CHECK(std::ranges::count(steps(), "cpu::FusedConv") == 2);
  }
}

TEST_CASE_FIXTURE(Fusion,
                  "channels-last nets are fused as they are, and other layers carry the layout") {
  feed_random("x", {2, 6, 7, 8});
  check_rewritten(
      concat("y = Conv(x ", constant({9, 3, 3, 8}), R"() {"order": "NHWC"}; y = Relu(y))"), {"y"});
  CHECK(steps() == Words{"cpu::FusedConv"});
  check_rewritten(
      concat(
          "y = ", conv("x", 6, 8, 1, 1, ""),
          R"(; y scale = LRN(y) {"size": 3, "alpha": 1.0, "beta": 0.75}; y = PadImage(y) {"pad": 1, "mode": "reflect"})",
          "; y = ConvTranspose(y ", constant({8, 4, 3, 3}),
          R"() {"kernel": 3, "stride": 2}; y = ChannelShuffle(y) {"group": 2})",
          R"(; y = ResizeNearest(y) {"width_scale": 2.0, "height_scale": 1.5}; y sizes = Concat(y y) {"axis": 2}; y = Sigmoid(y))"),
      {"y"});
  CHECK(std::ranges::count(steps(), "NHWC2NCHW") == 1);
}

TEST_CASE_FIXTURE(Fusion, "a fused activation keeps NaN") {
  feed("x", {1, 1, 1, 2}, Floats{NAN, -1});
  feed("w", {2, 1, 1, 1}, Floats{1, 2});
  workspace.at("w").freeze();
  const Floats y = compute("y = Conv(x w); y = Relu(y)", "y");
  CHECK((std::isnan(y[0]) && y[1] == 0 && std::isnan(y[2]) && y[3] == 0));
}

TEST_SUITE_END();

TEST_CASE_FIXTURE(
    Fusion, "a changed statistic is folded anew, and an engine's fallback outlives the fusion") {
  feed_random("x", {1, 4, 5, 5});
  const std::string first = conv("x", 4, 4, 1, 1, "");
  const std::string text = concat("y = ", first, "; y = ", batch_norm("y", 4));
  check_rewritten(text, {"y"});
  const std::string variance = concat("k", draws - 1);
  feed(variance, {9, 9, 9, 9});
  workspace.at(variance).freeze();
  check_rewritten(text, {"y"});

  host::Net model = net(text);
  model.operators[0].engine = "NNPACK";
  run(model, {"y"});
  CHECK(std::ranges::count(steps(), "cpu::FusedConv") == 1);
  CHECK(warnings.size() == 1);
  CHECK_REFUSED(run(model, {"y"}, {.fallback = host::FallbackPolicy::fail}),
                "'NNPACK' has no kernel");

  host.add_plugin(probes_entry);
  run(text + "; y = Relu(y)", {"y"}, {.engine = "PLUS_ONE"});
  CHECK(std::ranges::min(get("y")) >= 1);
}

}  // namespace opdock::test
