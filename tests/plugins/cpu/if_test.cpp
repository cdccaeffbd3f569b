#include "tests/support/probes.hpp"
#include "tests/support/support.hpp"

namespace opdock::test {
namespace {

// The last If of `text` gets the branches.
host::Net with_branches(std::string_view text, const host::Net& then_net,
                        const std::optional<host::Net>& else_net) {
  host::Net model = net(text);
  host::Operator& op = *std::ranges::find(model.operators.rbegin(), model.operators.rend(), "If",
                                          &host::Operator::type);
  op.set({.name = "then_net", .type = OPD_ATTRIBUTE_NET, .nets = {then_net}});
  if (else_net) op.set({.name = "else_net", .type = OPD_ATTRIBUTE_NET, .nets = {*else_net}});
  return model;
}

struct Branches : Bench {
  void set(const char* name, bool value) { feed<bool>(name, {}, {value}); }
};

}  // namespace

TEST_CASE_FIXTURE(Branches,
                  "branches read and write the blobs around them without declaring them") {
  feed("x", {-1, 2});
  feed("state", {10, 10});
  const host::Net model =
      with_branches("a = Relu(x); y = Negative(x); = If(c); z = Add(y a)",
                    net("t = Sqr(a); y = Add(t x); state = Add(state a)"), std::nullopt);
  for (const auto type : {host::NetType::simple, host::NetType::dag}) {
    set("c", false);
    run(model, {"z"}, {.net_type = type});
    CHECK(get("z") == Floats{1, 0});
    set("c", true);
    session->run();
    CHECK(get("z") == Floats{-1, 8});
  }
  CHECK(get("state") == Floats{10, 14});
  CHECK(get("x") == Floats{-1, 2});
}

TEST_CASE_FIXTURE(Branches, "branches may give other sizes and ranks, and nest") {
  feed("x", {1, 2, 3, 4});
  const host::Net inner = with_branches("= If(d)", net(R"(y = Reshape(x) {"shape": [2, 2]})"),
                                        net(R"(y = Slice(x) {"starts": [0], "ends": [3]})"));
  const char* outer = R"(y = ConstantFill() {"shape": [1]}; = If(c))";
  for (const auto& [c, d, shape] :
       {std::tuple(false, true, Shape{1}), {true, true, {2, 2}}, {true, false, {3}}}) {
    set("c", c);
    set("d", d);
    CHECK(run(with_branches(outer, inner, host::Net()), {"y"},
              {.variable_inputs = {"x"}, .hides_sizes = true})
              .output("y")
              .shape() == shape);
  }
  CHECK(get("y") == Floats{1, 2, 3});
  CHECK_REFUSED(run(with_branches(concat(outer, "; z = Relu(y)"), inner, std::nullopt), {"z"}),
                "whose rank depends on which branch runs");
}

TEST_CASE_FIXTURE(Branches, "constants in a branch are packed once, and its side effects run") {
  host.add_plugin(probes_entry);
  take_events();
  feed("w", {1, 2});
  workspace.freeze_all();
  set("c", true);
  const host::Net model =
      with_branches("= If(c)", net("y = test::Packs(w)"), net("y = test::Packs(w)"));
  run(model, {"y"});
  run(model, {"y"});
  CHECK(get("y") == Floats{2, 4});
  CHECK(take_events() == Words{"pack"});
  run(with_branches("= If(c)", net("e = test::Effect(w)"), std::nullopt), {});
  CHECK(take_events() == Words{"e{", "}e"});
}

TEST_CASE_FIXTURE(Branches, "what is wrong in a branch is named") {
  feed("x", {1});
  feed<int32_t>("n", {1}, {4});
  set("c", false);
  const auto both = [&](const char* a, const char* b) {
    run(with_branches("= If(c)", net(a), net(b)), {"y"});
  };
  CHECK_REFUSED(both("y = Relu(x)", "y = Copy(n)"),
                "one branch gives 'y' as float32, and the other as int32");
  CHECK_REFUSED(both("y = Relu(x)", ""), "does not write 'y', which has no earlier value");
  CHECK_REFUSED(both("y = Relu(x)", "y = Gather(x n)"), "(Gather: x, n -> y): the index 4");
  CHECK_REFUSED(both("y = Relu(nowhere)", ""), "'nowhere'");
  CHECK_REFUSED(both("y = Rellu(x)", ""), "did you mean 'Relu'");
  CHECK_REFUSED(run(with_branches("= If(x)", net("y = Relu(x)"), std::nullopt), {"y"}),
                "should be bool");
  const host::Net hidden =
      with_branches("= If(c); loss = SumElements(y)", net("y = Sqr(x)"), net("y = Relu(x)"));
  CHECK_REFUSED(host::differentiate(hidden, host.registry(), {.losses = {"loss"}, .inputs = {"x"}}),
                "a gradient is needed");
}

}  // namespace opdock::test
