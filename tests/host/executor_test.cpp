#include <algorithm>
#include <atomic>
#include <thread>

#include "opdock/random.hpp"
#include "tests/support/probes.hpp"
#include "tests/support/support.hpp"

namespace opdock::test {
namespace {

const std::vector<host::PoolKind> kPools = {
    host::PoolKind::plain,
#ifdef OPDOCK_WITH_TBB
    host::PoolKind::tbb,
#endif
};

host::PlanOptions dag() { return {.net_type = host::NetType::dag}; }

void on_each_pool(void (*body)(Bench&)) {
  for (const host::PoolKind pool : kPools) {
    Bench bench({.threads = 4, .pool = pool});
    bench.host.add_plugin(probes_entry);
    bench.feed("x", {-3, 2});
    take_events();
    body(bench);
  }
}

// Blobs are few, so that names are reused, and all kinds of hazards arise.
host::Net random_net(uint64_t seed) {
  const RandomStream stream(seed);
  int64_t draws = 0;
  const auto below = [&](size_t bound) { return stream.below(draws++, bound); };
  Words known{"s0", "s1", "s2"};
  const auto input = [&] { return known[below(known.size())]; };
  std::string text;
  for (int i = 0; i < 60; ++i) {
    const std::string a = input();
    const std::string b = input();
    const std::string y =
        below(3) == 0 ? a : (below(8) == 0 ? concat("s", below(3)) : concat("t", below(12)));
    const Words choices{
        concat(y, " = Tanh(", a, ")"),
        concat(y, " = Sub(", a, " ", b, ")"),
        concat(y, " = Mean(", a, " ", b, " ", input(), ")"),
        concat(y, " = Alias(", a, ")"),
        concat(y, " = Transpose(", a, ")"),
        concat("m = MatMul(", a, " ", b, "); ", y, " = Softmax(m)"),
        concat(y, " mask = Dropout(", a, ")"),
        concat(y, " = UniformFill(", a, ")"),
        concat("r = ReduceMean(", a, R"() {"axes": [0]}; )", y, " = Add(", b, " r)"),
        concat("p q = Split(", a, "); ", y, " sizes = Concat(q p)"),
        concat("v = Reshape(", a, R"() {"shape": [-1]}; v = Negative(v); )", y, " = ResizeLike(v ",
               b, ")")};
    text += choices[below(choices.size())] + ";";
    known.push_back(y);
  }
  return net(text + concat("result = Sum(", input(), " ", input(), " ", known.back(), ")"));
}

// The state after three runs, and the last result.
std::vector<Floats> outcome(Bench& bench, uint64_t seed, const host::PlanOptions& options) {
  const int64_t size = seed % 10 == 0 ? 160 : 6;  // the larger is split among threads
  bench.draws = seed;
  for (const char* name : {"s0", "s1", "s2"}) bench.feed_random(name, {size, size});
  bench.workspace.run_counter("test") = 0;
  bench.run(random_net(seed), {"result"}, options);
  bench.session->run();
  bench.session->run();
  return {bench.get("result"), bench.get("s0"), bench.get("s1"), bench.get("s2")};
}

// The same by the plainest means: each operator alone, with every blob in the workspace.
std::vector<Floats> outcome_one_by_one(uint64_t seed, const host::Net& model) {
  Bench bench;
  bench.draws = seed;
  for (const char* name : {"s0", "s1", "s2"}) bench.feed_random(name, {6, 6});
  for (int round = 0; round < 3; ++round) {
    for (const host::Operator& op : model.operators) {
      host::run_init_net(bench.host, bench.workspace, {.operators = {op}});
    }
  }
  return {bench.get("result"), bench.get("s0"), bench.get("s1"), bench.get("s2")};
}

}  // namespace

TEST_SUITE_BEGIN("executors");

TEST_CASE("a loop visits every piece once, and no two at a time share a worker") {
  on_each_pool([](Bench& bench) {
    for (const int64_t count : {0, 1, 3, 1000}) {
      std::vector<int> visits(count);
      std::vector<std::atomic<int>> busy(4);
      std::atomic<int> overlaps = 0;
      bench.host.pool().for_each(count, [&](int64_t piece, int worker) {
        overlaps += busy[worker]++;
        ++visits[piece];
        --busy[worker];
      });
      CHECK(std::ranges::count(visits, 1) == count);
      CHECK(overlaps == 0);
    }
  });
}

TEST_CASE("independent operators run at the same time") {
  // On one core, oneTBB would start no second thread.
  Bench bench({.threads = 2, .pool = host::PoolKind::plain});
  bench.host.add_plugin(probes_entry);
  bench.feed("x", {1});
  host::Net model = net("a = test::Meet(x); b = test::Meet(x); y = Add(a b)");
  model.type = "async_scheduling";
  bench.run(model, {"y"});
  CHECK(bench.get("y") == Floats{2});
}

TEST_CASE("read after write") {
  on_each_pool([](Bench& bench) {
    bench.run(R"(a = test::Delay(x) {"ms": 20}; b = Negative(x); y = Sub(a b))", {"y"}, dag());
    CHECK(bench.get("y") == Floats{-6, 4});
  });
}

TEST_CASE("write after read") {
  on_each_pool([](Bench& bench) {
    bench.run(
        R"(a = test::Delay(x) {"ms": 20}; v = Alias(x); b = test::Delay(v) {"ms": 30}; x = Relu(x))",
        {"a", "b"}, dag());
    CHECK(bench.get("a") == Floats{-3, 2});
    CHECK(bench.get("b") == Floats{-3, 2});
    CHECK(bench.get("x") == Floats{0, 2});
    bench.feed("x", {-3, 2});
    bench.run(
        R"(a = Add(x x); d = test::Delay(a) {"ms": 20}; b = Sqr(d); a = Relu(a); y = Add(b a))",
        {"y"}, dag());
    CHECK(bench.get("y") == Floats{36, 20});
  });
}

TEST_CASE("write after write") {
  on_each_pool([](Bench& bench) {
    bench.feed("y", {0, 0});
    bench.run(R"(y = test::Effect(x) {"ms": 20}; y = Negative(x))", {}, dag());
    CHECK(bench.get("y") == Floats{3, -2});
  });
}

TEST_CASE("control inputs and side effects keep their order") {
  on_each_pool([](Bench& bench) {
    host::Net model =
        net(R"(a = test::Delay(x) {"ms": 20}; other = Negative(x); b = test::Delay(x))");
    model.operators[2].control_inputs = {"a"};
    bench.run(model, {"b", "other"}, dag());
    CHECK(take_events() == Words{"a{", "}a", "b{", "}b"});
    bench.run(R"(a = test::Effect(x) {"ms": 20}; other = Negative(x); b = test::Effect(x))",
              {"other"}, dag());
    CHECK(take_events() == Words{"a{", "}a", "b{", "}b"});
  });
}

TEST_CASE("a failure cancels the rest, is reported once, and leaves the workspace usable") {
  on_each_pool([](Bench& bench) {
    bench.feed("state", {1, 1});
    const char* text =
        "f = test::Fail(x); g = test::Fail(x); after = test::Delay(f); state = Negative(x); s = "
        "test::Spin(x)";
    for (const host::NetType type : {host::NetType::simple, host::NetType::dag}) {
      const std::string message = error_of([&] {
        bench.run(text, {"after", "g", "s"}, {.net_type = type});
      });
      CHECK_HAS(message, "(test::Fail: x -> ");
      CHECK(message.find("failed on purpose") == message.rfind("failed on purpose"));
      CHECK(std::ranges::count(take_events(), "after{") == 0);
      CHECK(bench.get("state") == Floats{1, 1});
      CHECK_REFUSED(bench.session->run(), "failed on purpose");
    }
    CHECK(bench.compute("y = Add(x state)", "y") == Floats{-2, 3});
  });
}

TEST_CASE("another thread can cancel a run") {
  on_each_pool([](Bench& bench) {
    host::Session session(bench.host, bench.workspace, net("y = test::Spin(x)"),
                          {.fetches = {"y"}});
    const std::jthread canceller([&] {
      while (take_events().empty()) std::this_thread::yield();
      session.cancel();
    });
    CHECK_REFUSED(session.run(), "stopped");
  });
}

TEST_CASE("random nets give the same bits on both executors, with memory reused or not") {
  on_each_pool([](Bench& bench) {
    for (uint64_t seed = 0; seed < 40; ++seed) {
      CAPTURE(seed);
      const std::vector<Floats> simple = outcome(bench, seed, {.reuse_memory = false});
      CHECK(outcome(bench, seed, {}) == simple);
      CHECK(outcome(bench, seed, dag()) == simple);
      if (seed % 4 == 1) {
        const auto type = seed % 8 == 1 ? host::NetType::dag : host::NetType::simple;
        CHECK(outcome(bench, seed, {.net_type = type, .arena = host::ArenaPolicy::optimal}) ==
              simple);
      }
      CHECK(outcome(bench, seed,
                    {.variable_inputs = {"s0", "s1"},
                     .hides_sizes = true,
                     .net_type = host::NetType::dag}) == simple);
    }
  });
}

TEST_CASE("random nets give what their operators give one by one") {
  for (uint64_t seed = 1; seed < 40; ++seed) {
    CAPTURE(seed);
    host::Net model = random_net(seed);
    // Random streams depend on positions, which differ there.
    for (host::Operator& op : model.operators) {
      if (op.type == "Dropout" || op.type == "UniformFill") {
        op = {"Sigmoid", op.inputs, {op.outputs[0]}};
      }
    }
    Bench bench;
    bench.draws = seed;
    for (const char* name : {"s0", "s1", "s2"}) bench.feed_random(name, {6, 6});
    bench.run(model, {"result"}, dag());
    bench.session->run();
    bench.session->run();
    CHECK(std::vector{bench.get("result"), bench.get("s0"), bench.get("s1"), bench.get("s2")} ==
          outcome_one_by_one(seed, model));
  }
}

TEST_CASE("several threads share one host") {
  on_each_pool([](Bench& bench) {
    std::atomic<int> right = 0;
    std::vector<std::jthread> threads;
    for (int i = 1; i <= 4; ++i) {
      threads.emplace_back([&, i] {
        host::Workspace workspace;
        const std::string text = concat(R"(x = ConstantFill() {"shape": [50000], "value": )", i,
                                        ".0}; a = Sqr(x); b = Negative(x); y = Sub(a b)");
        host::Session session(bench.host, workspace, net(text),
                              {.fetches = {"y"}, .net_type = host::NetType::dag});
        for (int round = 0; round < 20; ++round) {
          session.run();
          right +=
              std::ranges::count(session.output("y").elements<float>(), i * i + i) == 50000 ? 1 : 0;
        }
      });
    }
    threads.clear();
    CHECK(right == 80);
  });
}

TEST_SUITE_END();

}  // namespace opdock::test
