#include "tests/support/probes.hpp"
#include "tests/support/support.hpp"

namespace opdock::test {

TEST_CASE_FIXTURE(Bench, "differentiation") {
  feed("x", {2, -3});
  feed("w", {5, 7});

  SUBCASE("fan-out adds up") {
    CHECK(gradients("a = Sqr(x); b = Mul(x w); y = Sum(a b x)", "y", {"x"}).at("x") ==
          Floats{4 + 5 + 1, -6 + 7 + 1});
  }
  SUBCASE("a shared parameter gets the gradient of every use") {
    CHECK(gradients("a = Mul(x w); y = Mul(a w)", "y", {"w"}).at("w") == Floats{20, -42});
  }
  SUBCASE("values that the net overwrites are still there for the gradient") {
    const auto result = gradients("x = Mul(x w); x = Sqr(x); x = Mul(x w)", "x", {"x", "w"});
    CHECK(result.at("x") == Floats{2 * 2 * 125, 2 * -3 * 343});
    CHECK(result.at("w") == Floats{3 * 4 * 25, 3 * 9 * 49});
  }
  SUBCASE("StopGradient stops it") {
    const auto result =
        gradients("frozen = StopGradient(w); a = Mul(x frozen); s = StopGradient(x); y = Mul(a s)",
                  "y", {"x", "w"});
    CHECK(result.at("x") == Floats{10, -21});
    CHECK(!result.contains("w"));
  }
  SUBCASE("an output that nothing uses has a zero gradient") {
    CHECK(gradients("p q = Split(x) {\"axis\": 0}; y = Sqr(q)", "y", {"x"}).at("x") ==
          Floats{0, -6});
  }
  SUBCASE("a loss that is also read further on") {
    const auto backward = host::differentiate(net("a = Sqr(x); b = Mul(a w)"), host.registry(),
                                              {.losses = {"a", "b"}, .inputs = {"x"}});
    run(backward.net, {"x_grad"});
    CHECK(get("x_grad") == Floats{4 * 6, -6 * 8});
  }
  SUBCASE("each input gets a blob of its own, under a name that is free") {
    const auto backward = host::differentiate(net("x_grad = Sum(x w)"), host.registry(),
                                              {.losses = {"x_grad"}, .inputs = {"x", "w"}});
    CHECK(backward.gradients.at("w") == "w_grad");
    run(backward.net, {backward.gradients.at("x"), "x_grad"});
    CHECK(get(backward.gradients.at("x")) == Floats{1, 1});
    CHECK(get("x_grad") == Floats{7, 4});
  }
  SUBCASE("a missing or forbidden gradient is an error only where it is needed") {
    host.add_plugin(probes_entry);
    CHECK(gradients("a = test::Delay(x); y = Mul(a w)", "y", {"w"}).at("w") == Floats{2, -3});
    CHECK_REFUSED(gradients("a = test::Delay(x); y = Mul(a w)", "y", {"x"}),
                  "(test::Delay: x -> a): a gradient is needed");
    CHECK_REFUSED(gradients("y m = MomentumSGD(x w w)", "y", {"x"}),
                  "must not be differentiated through");
  }
}

}  // namespace opdock::test
