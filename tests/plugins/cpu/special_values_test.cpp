#include <cmath>
#include <limits>

#include "tests/support/support.hpp"

namespace opdock::test {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// Within a few places; NaN, infinities and zeros exactly.
bool is_as(float actual, double exact) {
  const auto expected = static_cast<float>(exact);
  if (std::isnan(expected)) return std::isnan(actual);
  if (std::isinf(expected) || expected == 0) return actual == expected;
  return std::abs(actual - exact) <= 6e-7 * std::abs(exact) + 3e-45;
}

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE_FIXTURE(Bench,
                  "functions follow the C library everywhere, in whole vectors and in tails") {
  const Floats special{kNan,  kInfinity, -kInfinity, 200,    -200,   0,     -0.0F, 88.7F,
                       88.8F, -87.5F,    -100,       1e-20F, 1e-40F, 3e38F, -3e38F};
  Floats x = special;
  for (const float bound : {1.0F, 10.0F, 80.0F}) {
    for (const float value : random_floats(1000, 1, -bound, bound)) x.push_back(value);
  }
  x.resize(3024 - special.size() + 15, 1);
  x.insert(x.end(), special.begin(), special.end());
  feed("x", x);
  const std::pair<const char*, double (*)(double)> functions[] = {
      {"Exp", [](double v) { return std::exp(v); }},
      {"Sigmoid", [](double v) { return 1 / (1 + std::exp(-v)); }},
      {"Tanh", [](double v) { return std::tanh(v); }},
      {"Log", [](double v) { return std::log(v); }},
      {"Sqrt", [](double v) { return std::sqrt(v); }},
      {"Relu", [](double v) { return v < 0 ? 0 : v; }},
      {"Elu", [](double v) { return v < 0 ? std::expm1(v) : v; }}};
  for (const auto& function : functions) {
    const Floats y = compute(concat("y = ", function.first, "(x)"), "y");
    size_t at = 0;
    while (at < x.size() && is_as(y[at], function.second(x[at]))) ++at;
    CHECK_MESSAGE(at == x.size(), std::string(function.first), "(", x[at], ") is ", y[at]);
  }
}

TEST_CASE_FIXTURE(Bench, "Softmax treats special values as exp(x - max) / sum does") {
  for (const int64_t width : {2, 5, 16, 37, 100}) {
    for (const int64_t place : {int64_t{0}, width - 1}) {
      for (const float value : {kNan, kInfinity, -kInfinity, 200.0F, -200.0F}) {
        Floats x(width, 0);
        x[place] = value;
        feed("x", {1, width}, x);
        const Floats y = compute("y = Softmax(x)", "y");
        const double peak = std::fmax(value, 0);
        const double sum =
            std::exp(value - peak) + static_cast<double>(width - 1) * std::exp(-peak);
        int64_t right = 0;
        for (int64_t i = 0; i < width; ++i) {
          right += is_as(y[i], std::exp(x[i] - peak) / sum) ? 1 : 0;
        }
        CHECK_MESSAGE(right == width, value, " at ", place, " of ", width);
      }
    }
  }
}

TEST_CASE_FIXTURE(Bench, "a NaN is never lost in a maximum") {
  for (const int64_t place : {0, 17, 71}) {
    Floats x(72, 1);
    x[place] = kNan;
    feed("x", {1, 1, 2, 36}, x);
    for (const char* text :
         {"y = ReduceMax(x)", R"(y = ReduceMax(x) {"axes": [2]})",
          R"(y = MaxPool(x) {"kernel": 2, "stride": 2})", R"(y = MaxPool(x) {"kernel": 2})",
          "one = ConstantFill(x); y = Max(one x one)"}) {
      CHECK_MESSAGE(std::ranges::any_of(compute(text, "y"), [](float v) { return std::isnan(v); }),
                    std::string(text));
    }
  }
}

TEST_CASE_FIXTURE(Bench, "casts saturate and integer arithmetic wraps") {
  feed("x", {kNan, kInfinity, -3e38F, -2.9F});
  const auto as_int32 = [&](const char* text) {
    const auto y = run(text, {"y"}).output("y").elements<int32_t>();
    return std::vector(y.begin(), y.end());
  };
  CHECK(as_int32(R"(y = Cast(x) {"to": "int32"})") == std::vector{0, INT32_MAX, INT32_MIN, -2});
  feed<int32_t>("a", {2}, {INT32_MIN, INT32_MAX});
  feed<int32_t>("b", {1}, {-1});
  CHECK(as_int32("y = Div(a b)") == std::vector{INT32_MIN, -INT32_MAX});
  CHECK(as_int32("y = Add(a b)") == std::vector{INT32_MAX, INT32_MAX - 1});
}

TEST_SUITE_END();

}  // namespace opdock::test
