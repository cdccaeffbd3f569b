#include "opdock/pattern.hpp"

#include <cmath>

#include "opdock/plugin.hpp"
#include "opdock/replacement.hpp"
#include "tests/support/support.hpp"

namespace opdock::test {
namespace {

void fuse_silu(const RewriteContext& c) {
  const auto is_float = [](const Tensor& x) { return x.dtype() == DType::float32; };
  const auto is_on_cpu = [](const Node& node) { return node.device() == "cpu"; };
  const Pattern x = Pattern::blob("x").with_value(is_float);
  const Pattern silu = Pattern::op({"Mul"}, {x, Pattern::op({"Sigmoid"}, {x})})
                           .commutative()
                           .with_node(is_on_cpu)
                           .named("y");
  for_each_match(c, silu, [&](const Match& match) {
    Replacement nodes(c);
    nodes.add("example::Silu", {match.blob("x")}, {match.blob("y")});
    nodes.replace(match.positions());
  });
}

// Of a sum of two products, the factor that they share is taken out.
void factor_out(const RewriteContext& c) {
  const auto product = [](const char* other) {
    return Pattern::op({"Mul"}, {Pattern::blob("shared"), Pattern::constant(other)}).commutative();
  };
  for_each_match(
      c, Pattern::op({"Add", "Sub"}, {product("a"), product("b")}).named("y"),
      [&](const Match& match) {
        Replacement nodes(c);
        const char* sum = nodes.compute(match.node("y").type(), {match.blob("a"), match.blob("b")});
        nodes.add("Mul", {match.blob("shared"), sum}, {match.blob("y")});
        nodes.replace(match.positions());
      });
}

void silu(const RunContext& c) {
  std::ranges::transform(c.input(0).elements<float>(), c.out<float>(0),
                         [](float x) { return x / (1 + std::exp(-x)); });
}

void add_rewrites(Registry& registry) {
  registry.define("example::Silu", "x sigmoid(x).")
      .input("X", "Any shape.")
      .output("Y", "The shape of X.")
      .elementwise()
      .infer(infer_alike);
  registry.kernel<silu>("example::Silu", {kFloat32});
  registry.rewrite<fuse_silu>("example.fuse_silu", "Fuses x sigmoid(x).");
  registry.rewrite<factor_out>("example.factor_out", "Saves a product.");
}

constexpr char kPatternsName[] = "patterns";
constexpr char kPatternsVersion[] = "1";

struct Patterns : Bench {
  Patterns() {
    host.add_plugin(plugin_entry<add_rewrites, kPatternsName, kPatternsVersion>);
    for (const char* name : {"x", "z", "a", "b"}) feed_random(name, {1, 2, 2, 2});
    for (const char* name : {"a", "b"}) workspace.at(name).freeze();
  }

  // The steps of the rewritten plan, which must give what the net itself does.
  Words rewritten(const std::string& text, const Words& fetches = {"y"}) {
    run(text, fetches, {.rewrite = false});
    const Floats expected = get("y");
    run(text, fetches);
    check_near(get("y"), expected);
    return steps();
  }
};

}  // namespace

TEST_CASE_FIXTURE(Patterns, "a pattern matches its operands in either order") {
  CHECK(rewritten("s = Sigmoid(x); y = Mul(x s)") == Words{"example::Silu"});
  CHECK(rewritten("s = Sigmoid(x); y = Mul(s x)") == Words{"example::Silu"});
  CHECK(rewritten("t = Sigmoid(z); s = Sigmoid(t); y = Mul(t s)") ==
        Words{"Sigmoid", "example::Silu"});
  CHECK(rewritten("p = Mul(x a); q = Mul(b x); y = Sub(p q)") == Words{"Mul"});
}

TEST_CASE_FIXTURE(Patterns, "a pattern does not match a near miss") {
  const Words unmatched{"cpu::Elementwise"};  // which a later rewrite makes of them
  CHECK(rewritten("s = Sigmoid(z); y = Mul(x s)") == unmatched);
  CHECK(rewritten("s = Sigmoid(x); y = Mul(x s)", {"y", "s"}) == Words{"Sigmoid", "Mul"});
  CHECK(rewritten("s = Sigmoid(x); m = Mul(x s); y = Add(m s)") == unmatched);
  CHECK(rewritten("p = Mul(x a); q = Mul(z b); y = Add(p q)") == unmatched);
  CHECK(rewritten("p = Mul(x a); q = Mul(x z); y = Add(p q)") == unmatched);
}

TEST_CASE_FIXTURE(Patterns, "another plugin's elementwise operator keeps the channels last") {
  feed_random("w", {2, 2, 1, 1});
  workspace.at("w").freeze();
  CHECK(rewritten("y = Conv(x w); y = example::Silu(y); y = Conv(y w)") ==
        Words{"NCHW2NHWC", "cpu::FusedConv", "example::Silu", "cpu::FusedConv", "NHWC2NCHW"});
}

}  // namespace opdock::test
