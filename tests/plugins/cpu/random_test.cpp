#include <algorithm>
#include <cmath>

#include "tests/support/support.hpp"

namespace opdock::test {
namespace {

void check_moments(const Floats& values, double mean, double deviation) {
  double sum = 0;
  double squares = 0;
  for (const float value : values) {
    sum += value;
    squares += (value - mean) * (value - mean);
  }
  const auto count = static_cast<double>(values.size());
  CHECK(std::abs(sum / count - mean) < 0.02 * deviation);
  CHECK(std::abs(std::sqrt(squares / count) - deviation) < 0.02 * deviation);
}

}  // namespace

TEST_CASE_FIXTURE(Bench, "random fills have their distributions") {
  const auto fill = [&](const char* type, const char* attributes = "") {
    return compute(concat("y = ", type, R"(() {"shape": [200, 50, 3, 3])", attributes, "}"), "y");
  };
  const Floats uniform = fill("UniformFill", R"(, "min": 2, "max": 5)");
  check_moments(uniform, 3.5, 3 / std::sqrt(12));
  CHECK(*std::ranges::min_element(uniform) >= 2);
  CHECK(*std::ranges::max_element(uniform) <= 5);
  check_moments(fill("GaussianFill", R"(, "mean": -1, "std": 3)"), -1, 3);
  check_moments(fill("XavierFill"), 0, std::sqrt(1.0 / 450));
  check_moments(fill("MSRAFill"), 0, std::sqrt(2.0 / 1800));
  CHECK_REFUSED(fill("UniformFill", R"(, "min": 2)"), "min 2 is above max 1");
}

TEST_CASE("random numbers do not depend on the number of threads") {
  const char* text = R"(x = GaussianFill() {"shape": [100001]}; y = Dropout(x))";
  CHECK(Bench({.threads = 1}).compute(text, "y") == Bench({.threads = 3}).compute(text, "y"));
}

TEST_CASE_FIXTURE(Bench,
                  "Dropout drops its ratio, scales the rest, and its gradient uses the same mask") {
  feed("x", Floats(100'000, 1));
  const Floats gradient = gradients(R"(y mask = Dropout(x) {"ratio": 0.75})", "y", {"x"}).at("x");
  const Floats y = get("y");
  CHECK(gradient == y);
  CHECK(std::ranges::count(y, 0) + std::ranges::count(y, 4) == 100'000);
  CHECK(std::abs(std::ranges::count(y, 0) - 75'000) < 700);
}

TEST_CASE_FIXTURE(Bench, "AtomicIter counts, and wants a mutex") {
  host::run_init_net(
      host, workspace,
      net(R"(lock = CreateMutex(); n = ConstantFill() {"shape": [1], "value": 40})"));
  run("n = AtomicIter(lock n)", {}).run();
  CHECK(workspace.get("n").elements<int64_t>()[0] == 42);
  CHECK_REFUSED(run("n = AtomicIter(n n)", {}), "expected a Mutex");
}

}  // namespace opdock::test
