#include "host/core/limits.hpp"
#include "tests/support/probes.hpp"
#include "tests/support/support.hpp"

namespace opdock::test {

TEST_CASE_FIXTURE(Bench, "all unknown operators are listed at once, with near names") {
  const std::string message =
      error_of([&] { run("a = Rleu(x); b = softmax(a); c = Rleu(b); d = Zzyzx(c)", {"a"}); });
  CHECK_HAS(message, "3 unknown operators");
  CHECK_HAS(message, "'Rleu', 2 times (did you mean 'Relu'?)");
  CHECK_HAS(message, "'softmax' (did you mean 'Softmax'?)");
  CHECK_HAS(message, "'Zzyzx'");
}

TEST_CASE_FIXTURE(Bench, "an error names the net, the operator, the blob, and what was expected") {
  feed("image", {1, 2});
  feed<int32_t>("ids", {2}, {1, 2});
  CHECK_REFUSED(run("y = Add(imgae other)", {"y"}),
                "'imgae', read by operator 0 (Add) (did you mean 'image'?)\n  'other'");
  CHECK_REFUSED(
      run("y = Softmax(ids) {\"axis\": 0}", {"y"}),
      "net 'test', operator 0 (Softmax: ids -> y): the input 'ids' is int32[2], but should "
      "be float32");
  CHECK_REFUSED(run("y = FC(image)", {"y"}), "it has 1 inputs, but takes 3 (X, W, b)");
  CHECK_REFUSED(run(R"(y = Scale(image) {"scale": "big"})", {"y"}),
                "'scale' should be a number, but is a string");
  CHECK_REFUSED(run("y = cast_storage(image)", {"y"}), "the attribute 'stype' is missing");
  CHECK_REFUSED(run("y y = Split(image)", {"y"}), "it writes 'y' twice");
  CHECK_REFUSED(run("next = Iter(ids)", {"next"}), "must have that name");
  CHECK_REFUSED(run("y = Relu(image)", {"z"}), "has no blob 'z'");
}

TEST_CASE_FIXTURE(Bench, "stated limits refuse at planning") {
  CHECK_REFUSED(run(R"(y = ConstantFill() {"shape": [1000000, 1000000]})", {"y"}),
                "float32[1000000, 1000000], and the plan: needs 4.0 TB");
  CHECK_REFUSED(run(R"(y = ConstantFill() {"shape": [0, 4000000000, 4000000000]})", {"y"}),
                "too large for 64-bit offsets");
  CHECK_REFUSED(run(R"(y = ConstantFill() {"shape": [1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]})", {"y"}),
                "rank 17 exceeds the limit of 16");
  CHECK(host.allocator().statistics().peak == 0);
}

TEST_CASE_FIXTURE(Bench, "only what the fetches, the workspace and side effects need is run") {
  host.add_plugin(probes_entry);
  feed("x", {1});
  feed("state", {0});
  take_events();
  run("a = test::Delay(x); dead = test::Delay(unfed); state = test::Delay(x); effect = "
      "test::Effect(x); y = Negative(a)",
      {"y"});
  CHECK(take_events() == Words{"a{", "}a", "state{", "}state", "effect{", "}effect"});
  CHECK(get("state") == Floats{1});
  CHECK_REFUSED(session->output("a"), "not among the session's fetches");
  CHECK(workspace.find("y") == nullptr);
}

TEST_CASE_FIXTURE(Bench, "a blob that appears in the workspace later is kept up to date") {
  feed("x", {1});
  run("a = Negative(x); y = Negative(x)", {"y"});
  feed("a", {100});
  session->run();
  CHECK(get("a") == Floats{-1});
}

TEST_CASE_FIXTURE(Bench,
                  "views and in-place operators behave as if every write made a new tensor") {
  feed("a", {1, -2});
  feed("b", {3, 4});
  SUBCASE("a swap through views") {
    run("t = Alias(a); a = Alias(b); b = Alias(t)", {});
    CHECK(get("a") == Floats{3, 4});
    CHECK(get("b") == Floats{1, -2});
    session->run();
    CHECK(get("a") == Floats{1, -2});
  }
  SUBCASE("writing a view leaves the original") {
    CHECK(compute("v = Alias(a); v = Relu(v)", "v") == Floats{1, 0});
    CHECK(get("a") == Floats{1, -2});
  }
  SUBCASE("writing the original leaves a view") {
    CHECK(compute("v = Flatten(b) {\"axis\": 0}; b = Negative(b); y = Add(v b)", "y") ==
          Floats{0, 0});
  }
  SUBCASE("a counter that must be updated in place") {
    feed<int64_t>("n", {1}, {5});
    run("old = Copy(n); n = Iter(n); y = Add(old n)", {"y"});
    CHECK(session->output("y").elements<int64_t>()[0] == 11);
    session->run();
    CHECK(session->output("y").elements<int64_t>()[0] == 13);
  }
  SUBCASE("an operator that cannot run in place, named so") {
    feed("m", {2, 2}, Floats{1, 2, 3, 4});
    CHECK(compute("m = Transpose(m)", "m") == Floats{1, 3, 2, 4});
  }
  SUBCASE("a blob that changes its own shape") {
    run("a sizes = Concat(a b) {\"axis\": 0}", {});
    session->run();
    CHECK(get("a") == Floats{1, -2, 3, 4, 3, 4});
  }
}

TEST_CASE_FIXTURE(Bench, "a chain needs the memory of two links, whatever its length") {
  feed_random("x0", {64, 64});
  std::string text;
  for (int i = 0; i < 50; ++i) text += concat("x", i + 1, " = Transpose(x", i, ");");
  CHECK(run(text, {"x50"}).plan().arena_size() == 2 * 64 * 64 * 4);
  CHECK(run(text, {"x50"}, {.reuse_memory = false}).plan().arena_size() == 50 * 64 * 64 * 4);
}

TEST_CASE_FIXTURE(Bench, "small results that live long do not hold large blocks") {
  feed_random("x", {64, 64});
  std::string text;
  std::string sums;
  for (int i = 0; i < 50; ++i) {
    text += concat("a = Exp(x); b = Transpose(a); s", i, " = SumElements(b);");
    sums += concat(" s", i);
  }
  CHECK(run(concat(text, "y = Sum(", sums, ")"), {"y"}).plan().arena_size() < 3 * 64 * 64 * 4);
}

TEST_CASE_FIXTURE(Bench, "scratch memory follows the threads, not the width of a DAG") {
  feed_random("x", {8, 8});
  std::string text;
  Words fetches;
  for (int i = 0; i < 50; ++i) text += fetches.emplace_back(concat("y", i)) + " = MatMul(x x);";
  run(text, fetches);
  const int64_t simple = host.allocator().statistics().in_use;
  run(text, fetches, {.net_type = host::NetType::dag});
  CHECK(host.allocator().statistics().in_use <= 2 * simple);
}

TEST_CASE_FIXTURE(Bench, "slips of the hand are not passed over") {
  feed("x", {1});
  run(R"(y = LeakyRelu(x) {"alhpa": 0.5, "use_cudnn": 1, "order": "NCHW"})", {"y"});
  REQUIRE(warnings.size() == 1);
  CHECK_HAS(warnings[0], "ignores the attribute 'alhpa' (did you mean 'alpha'?)");
  host::Net model = net("y = Relu(x)");
  CHECK_REFUSED(run(model, {"y"}, {.engine = "NOPE"}),
                "no plugin has a kernel for the engine 'NOPE'");
  model.operators[0].control_inputs = {"typo"};
  CHECK_REFUSED(run(model, {"y"}), "'typo', read by operator 0");
  CHECK_REFUSED(run(R"(y = GivenTensorIntFill() {"values": [3000000000]})", {"y"}),
                "does not fit int32");
  CHECK_REFUSED(run(R"(y = GivenTensorInt64Fill() {"values": [16777217.0]})", {"y"}),
                "not exactly");
  CHECK_REFUSED(run(R"(y = ConstantFill() {"shape": [16777217.0]})", {"y"}),
                "may have lost digits");
  CHECK_REFUSED(net(R"(y = Scale(x) {"scale": 1e39})"), "too large for a float");
}

TEST_CASE_FIXTURE(Bench, "a constant is packed once, and writing it makes a new plan") {
  host.add_plugin(probes_entry);
  feed("w", {1, 2});
  workspace.freeze_all();
  feed("x", {0});
  take_events();
  host::Session first(host, workspace, net("y = test::Packs(w x)"), {.fetches = {"y"}});
  for (int size = 1; size <= 2 * host::kMaxCachedPlans; ++size) {
    feed("x", Floats(size));
    first.run();
  }
  CHECK(compute("y = test::Packs(w)", "y") == Floats{2, 4});
  CHECK(take_events() == Words{"pack"});

  run("w = Negative(w)", {});
  first.run();
  CHECK(first.output("y").elements<float>()[1] == -4);
  CHECK(take_events().empty());
}

TEST_CASE_FIXTURE(Bench, "one plan serves all sizes of an input, and checks each") {
  feed("b", {10, 20});
  feed("x", {1, 2}, Floats{1, 2});
  run("s = Add(x b); y = Flatten(s) {\"axis\": 0}", {"y"});
  const host::Plan* plan = &session->plan();
  feed("x", {2, 2}, Floats{1, 2, 3, 4});
  session->run();
  CHECK(get("y") == Floats{11, 22, 13, 24});
  feed("x", {1, 3}, Floats{1, 2, 3});
  CHECK_REFUSED(session->run(), "the shapes [1, 3] and [2] do not broadcast");
  CHECK_REFUSED(session->output("y"), "its last run failed");
  feed("x", {1, 2}, Floats{5, 6});
  session->run();
  CHECK(get("y") == Floats{15, 26});
  CHECK(&session->plan() == plan);
}

TEST_CASE_FIXTURE(Bench, "shapes that the net computes from shapes are known at planning") {
  feed_random("x", {2, 3});
  feed_random("flat", {6});
  const host::Graph& graph = run("dims = Shape(x); y = Reshape(flat dims)", {"y"}).plan().graph();
  CHECK(graph.values[graph.final_values.at("y")].type.shape == Shape{2, 3});
}

TEST_CASE_FIXTURE(Bench,
                  "a random stream follows the seed, the position and the run, and nothing else") {
  const char* text = R"(a = UniformFill() {"shape": [4]}; b = UniformFill() {"shape": [4]})";
  run(text, {"a", "b"});
  const Floats first = get("b");
  CHECK(get("a") != first);
  session->run();
  CHECK(get("b") != first);
  workspace.run_counter("test") = 0;
  CHECK(compute(text, "b") == first);
  workspace.run_counter("test") = 0;
  run(text, {"b"}, {.seed = 1});
  CHECK(get("b") != first);
}

}  // namespace opdock::test
