#include "tests/support/probes.hpp"
#include "tests/support/support.hpp"

namespace opdock::test {

TEST_CASE_FIXTURE(Bench, "what depends on constants alone is computed once for all plans") {
  host.add_plugin(probes_entry);
  take_events();
  feed("w", Floats(100, 3));
  workspace.freeze_all();
  feed("x", Floats(100, 1));
  const char* text = "a = test::Delay(w); b = Sqr(a); y = Add(x b)";
  run(text, {"y"});
  CHECK(steps() == Words{"Add"});
  CHECK(get("y") == Floats(100, 10));
  run(text, {"y"});
  CHECK(take_events() == Words{"output 0{", "}output 0"});

  feed("w", Floats(100, 2));
  workspace.at("w").freeze();
  session->run();
  CHECK(get("y") == Floats(100, 5));
  run(text, {"y"}, {.rewrite = false});
  CHECK(steps() == Words{"test::Delay", "Sqr", "Add"});
  take_events();
}

TEST_CASE_FIXTURE(Bench,
                  "random numbers, fetches and large fills are not folded, and nothing overwrites "
                  "a folded value") {
  feed("x", {1, 2});
  run(R"(c = ConstantFill() {"shape": [2], "value": 1.0}; c = Add(c x); y = Sqr(c)
         r = UniformFill() {"shape": [2]}; large = ConstantFill() {"shape": [100000]}; s = SumElements(large); z = Mul(r s))",
      {"y", "z"})
      .run();
  CHECK(get("y") == Floats{4, 9});
  CHECK(steps() == Words{"cpu::Elementwise", "UniformFill", "ConstantFill", "SumElements", "Mul"});
}

TEST_CASE_FIXTURE(Bench, "a shape that the net computes becomes static") {
  feed_random("x", {2, 3, 4});
  run(R"(s = Shape(x); first = GivenTensorInt64Fill() {"shape": [1], "values": [0]}; n = Gather(s first)
         rest = GivenTensorInt64Fill() {"shape": [1], "values": [-1]}; target sizes = Concat(n rest) {"axis": 0}
         flat = Reshape(x target); y = Relu(flat))",
      {"y"});
  CHECK(steps() == Words{"Reshape", "Relu"});
  CHECK(session->plan().steps().back().planned_output(0).type.shape == Shape{2, 12});
}

TEST_CASE_FIXTURE(Bench, "a constant that an operator refuses fails the run as it would unfolded") {
  feed("w", {1, 2});
  feed<int32_t>("ids", {1}, {5});
  workspace.freeze_all();
  CHECK_REFUSED(run("g = Gather(w ids); y = Relu(g)", {"y"}),
                "operator 0 (Gather: w, ids -> g): the index 5");
}

}  // namespace opdock::test
