// Values that every device must get right, each from a formula that float32 easily spoils.
#pragma once

#include <cmath>

#include "tests/support/support.hpp"

namespace opdock::test {

class ExactValues {
 public:
  ExactValues(Bench& bench, host::PlanOptions options) : b_(bench), options_(std::move(options)) {}

  // `rows` of 201, of which float32 can add up only 83,000 exactly.
  void check_long_sums(int64_t rows) {
    const auto sum = static_cast<float>(201 * rows);
    b_.feed("x", {rows, 1}, Floats(rows, 201));
    b_.feed("ids", {rows}, std::vector<int32_t>(rows, 0));
    b_.feed<int32_t>("lengths", {1}, {static_cast<int32_t>(rows)});
    b_.feed("table", {1, 1}, Floats{201});
    b_.feed("weights", Floats(rows, 1));
    for (const char* call : {"UnsortedSegment%(x ids)", "SortedSegment%(x ids)",
                             "Lengths%(x lengths)", "SparseLengths%(table ids lengths)"}) {
      const std::string_view text = call;
      const size_t at = text.find('%');
      check(concat("y = ", text.substr(0, at), "Sum", text.substr(at + 1)), {sum}, 2e-4);
      check(concat("y = ", text.substr(0, at), "Mean", text.substr(at + 1)), {201}, 2e-4);
    }
    check("y = SparseLengthsWeightedSum(table weights ids lengths)", {sum}, 2e-4);
    check("y = GatherGradient(table ids x)", {sum}, 2e-4);
    b_.feed("wide", {1, rows}, Floats(rows, 201));
    check("y = BatchGatherGradient(table ids wide)", {sum}, 2e-4);
    b_.feed("image", {1, rows, 1, 1}, Floats(rows, 201));
    check(R"(y = AveragePool(image) {"global_pooling": 1, "order": "NHWC"})", {201}, 2e-4);
  }

  void check_long_scatter(int64_t rows) {
    std::vector<int32_t> ids(rows, 1);
    ids[7] = 0;
    b_.feed("ids", {rows}, ids);
    b_.feed("x", {rows, 1}, Floats(rows, 201));
    b_.feed("one", Floats{1});
    b_.feed("y", {3, 1}, Floats{5, 201, 5});
    check("y = ScatterWeightedSum(y one ids x one)", {206, static_cast<float>(201 * rows), 5},
          1e-6);
  }

  // With the weights or the upstream gradient not finite.
  void check_rows_of_weight_zero() {
    b_.feed("x", {2, 2}, Floats{1, 2, 3, 4});
    b_.feed<int32_t>("label", {2}, {0, 1});
    b_.feed("weights", Floats{0, 1});
    b_.feed("dloss", {}, Floats{INFINITY});
    const Floats dx = compute(
        "p loss = SoftmaxWithLoss(x label weights); "
        "y = SoftmaxWithLossGradient(x label weights p dloss)");
    CHECK((dx[0] == 0 && dx[1] == 0 && !std::isfinite(dx[2])));
  }

  void check_ignored_pixels() {
    b_.feed("x", {1, 2, 1, 2}, Floats{1, 2, 3, 4});
    b_.feed<int32_t>("label", {1, 1, 2}, {-1, 1});
    for (const auto& [weight, dloss] :
         {std::pair(1.0F, INFINITY), {1.0F, NAN}, {NAN, 1.0F}, {INFINITY, INFINITY}}) {
      b_.feed("weights", Floats{weight, weight});
      b_.feed("dloss", {}, Floats{dloss});
      const Floats dx = compute(
          "p loss = SpatialSoftmaxWithLoss(x label weights); "
          "y = SpatialSoftmaxWithLossGradient(x label weights p dloss)");
      CHECK((dx[0] == 0 && dx[2] == 0 && !std::isfinite(dx[1])));
    }
  }

  void check_cosines() {
    for (uint64_t seed = 1; seed <= 5; ++seed) {
      b_.feed("a", {40, 5}, random_floats(200, seed));
      check("y = CosineSimilarity(a a)", Floats(40, 1), 0);
      const Floats opposite = compute(R"(b = Scale(a) {"scale": -3.0}; y = CosineSimilarity(a b))");
      CHECK(std::ranges::min(opposite) >= -1);
    }
    b_.feed("a", {1, 5}, Floats{1, 2, 3, 4, 5});
    check("y = CosineSimilarity(a a)", {1}, 0);
    b_.feed("a", {1, 2}, Floats{3e20F, 4e20F});
    b_.feed("b", {1, 2}, Floats{4e20F, 3e20F});
    b_.feed("dy", Floats{1});
    check("y = CosineSimilarity(a a)", {1}, 0);
    check("y = CosineSimilarity(a b)", {0.96F}, 1e-6);
    check("y db = CosineSimilarityGradient(a b dy)", {4.48e-22F, -3.36e-22F}, 1e-5);
  }

  void check_casts_from_float64() {
    b_.feed<double>("x", {7},
                    {2049.00001, 2049, -2050.99999, 65519.9999, 65520, 1e300, 0x1.000001p-25});
    const Floats y = compute(R"(h = Cast(x) {"to": "float16"}; y = Cast(h) {"to": "float32"})");
    CHECK(y == Floats{2050, 2048, -2050, 65504, INFINITY, INFINITY, 0x1p-24F});
  }

  // `call` standardises the one channel of x, whose shape has -1 for its samples.
  void check_standardises(const std::string& call, const Shape& shape) {
    CAPTURE(call);
    const auto feed = [&](const Floats& values) {
      Shape sized = shape;
      for (int axis = 0; axis < sized.rank(); ++axis) {
        if (sized[axis] == -1) sized[axis] = std::ssize(values);
      }
      b_.feed("x", sized, values);
      for (const char* name : {"one", "var"}) b_.feed(name, Floats{1});
      for (const char* name : {"zero", "mean"}) b_.feed(name, Floats{0});
    };
    for (const float value : {4321.1F, -0.1F, 1e30F, 3e38F}) {
      for (const int64_t count : {3, 7, 1001}) {
        feed(Floats(count, value));
        check(call, Floats(count, 0), 0);
      }
    }
    feed({1e8F, 1e8F + 8});  // whose mean is no float
    check(call, {-1, 1}, 1e-5);
    feed({-3e20F, 3e20F});
    check(call, {-1, 1}, 1e-5);

    // An offset changes no gradient.
    std::vector<Floats> gradients;
    for (const float offset : {0.0F, 1e8F}) {
      feed({offset, offset + 8, offset + 32});
      b_.feed("seed", b_.workspace.get("x").shape(), Floats{1, -2, 4});
      const host::Differentiated both =
          host::differentiate(net(call + "; loss = Mul(y seed)"), b_.host.registry(),
                              {.losses = {"loss"}, .inputs = {"x"}});
      b_.run(both.net, {both.gradients.at("x")}, options_);
      gradients.push_back(b_.get(both.gradients.at("x")));
    }
    check_near(gradients[1], gradients[0], 1e-5);
  }

  void check_batch_norm() {
    const std::string call = "y mean var m s = SpatialBN(x one zero mean var)";
    check_standardises(call + R"( {"is_test": 0})", {1, 1, -1, 1});
    check_standardises(call + R"( {"is_test": 0})", {-1, 1, 1, 1});
  }

  // Windows that leave the first pixels out, as legacy_pad 2 makes them where the stride is large.
  void check_centred_windows() {
    b_.feed("x", {1, 1, 1, 6}, Floats{0, 1, 2, 3, 4, 5});
    b_.feed("w", {1, 1, 1, 1}, Floats{1});
    for (const bool is_constant : {false, true}) {
      if (is_constant) b_.workspace.at("w").freeze();
      for (const char* call : {"MaxPool(x)", "AveragePool(x)", "Conv(x w)"})
        check(concat("y = ", call, R"( {"kernel": 1, "stride": 3, "legacy_pad": 2})"), {1, 4}, 0);
    }
  }

 private:
  Floats compute(const std::string& text) {
    b_.run(text, {"y"}, options_);
    return b_.get("y");
  }

  // The tolerance is relative.
  void check(const std::string& text, const Floats& expected, double tolerance) {
    const Floats y = compute(text);
    REQUIRE(y.size() == expected.size());
    size_t at = 0;
    while (at < y.size() && std::abs(y[at] - expected[at]) <= tolerance * std::abs(expected[at]))
      ++at;
    CHECK_MESSAGE(at == y.size(), text, " gives ", y[at], " for ", expected[at]);
  }

  Bench& b_;
  host::PlanOptions options_;
};

}  // namespace opdock::test
