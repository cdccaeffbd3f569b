#include <random>

#include "host/core/text.hpp"
#include "tests/support/delayed_device.hpp"
#include "tests/support/devices.hpp"

namespace opdock::test {
namespace {

using host::DeviceOption;
using host::FallbackPolicy;
using host::NetType;

struct Delayed : DeviceBench {
  Delayed() : DeviceBench("", "delayed:0") { host.add_plugin(delayed_entry); }

  std::string device_of(const std::string& blob) {
    return host::name_of(workspace.get(blob).device());
  }
  // "Relu@delayed:0"
  Words placed_steps() const {
    Words list;
    for (const host::Step& step : session->plan().steps()) {
      list.push_back(concat(step.node().op->type, "@", host::name_of(step.node().device)));
    }
    return list;
  }

  DelayedCounters& counters = delayed_counters();
};

// Few names, so that blobs are overwritten and memory is reused all the time.
host::Net random_net(unsigned seed, const Words& devices) {
  std::minstd_rand random(seed);
  const auto pick = [&](const Words& words) { return words[random() % words.size()]; };
  const Words names{"a", "b", "c", "d", "e", "f", "w"};
  std::string text = "c = Relu(a); d = Tanh(b); e = Copy(a); f = Copy(w)\n";
  for (int i = 0; i < 30; ++i) {
    const std::string x = pick(names);
    const std::string y = pick(names);
    text += pick(names) + " = " +
            pick({"Add(" + x + " " + y + ")", "Relu(" + x + ")", "Tanh(" + x + ")",
                  "Copy(" + x + ")", "delayed::Mirror(" + x + ")",
                  "Scale(" + x + R"() {"scale": -0.5})", "Sum(" + x + " " + y + " a)"}) +
            "\n";
  }
  host::Net model = net(text + "y = Sum(c d e f); a = Tanh(a); b = Tanh(b); w = Tanh(w)");
  for (host::Operator& op : model.operators) op.device = DeviceOption::named(pick(devices));
  return model;
}

}  // namespace

TEST_SUITE_BEGIN("executors");

TEST_CASE_FIXTURE(
    Delayed, "a net runs on a device, with a copy in for each feed and a copy out for each fetch") {
  feed("x", {-1, 2});
  run("a = Relu(x); y = Add(a x)", {"y"}, options);
  CHECK(get("y") == Floats{-1, 4});
  CHECK(placed_steps() == Words{"copy to delayed:0@delayed:0", "Relu@delayed:0", "Add@delayed:0",
                                "copy to cpu@delayed:0"});
  CHECK(session->output("y").device() == nullptr);
}

TEST_CASE_FIXTURE(Delayed, "nets and operators name their devices, by name or by number") {
  feed("x", {-1, 2});
  host::Net model = net("a = Relu(x); b = Relu(a); y = Add(a b)");
  model.device = {.type = 77, .index = 1};
  model.operators[1].device = DeviceOption::named("cpu");
  run(model, {"y"});
  CHECK(get("y") == Floats{0, 4});
  CHECK(placed_steps() == Words{"copy to delayed:1@delayed:1", "Relu@delayed:1",
                                "copy to cpu@delayed:1", "Relu@cpu", "copy to delayed:1@delayed:1",
                                "Add@delayed:1", "copy to cpu@delayed:1"});
  run(model, {"y"}, {.device = "cpu", .rewrite = false});
  CHECK(placed_steps() == Words{"Relu@cpu", "Relu@cpu", "Add@cpu"});
  CHECK_REFUSED(run(model, {"y"}, {.device = "delayed:3"}), "the last one is 'delayed:2'");
  CHECK_REFUSED(run(model, {"y"}, {.device = "delayd"}), "did you mean 'delayed'");
  CHECK_REFUSED(run(model, {"y"}, {.device = "delayed:x"}), "is no device's name");
}

TEST_CASE_FIXTURE(Delayed,
                  "what a device lacks or declines goes to the CPU under the fallback policy") {
  feed("x", {1, 2});
  feed<int32_t>("n", {1}, {3});
  const std::pair<const char*, const char*> lacks[] = {
      {"y = Sqr(x)", "delayed has no kernel for Sqr, so it runs on the CPU"},
      {"y = Add(n n)", "delayed has no kernel for Add on (int32, int32)"},
      {R"(y = Scale(x) {"scale": 13.0})", "delayed declined Scale (it avoids 13)"}};
  for (const auto& lack : lacks) {
    CHECK_REFUSED(run(lack.first, {"y"}, options), lack.second);
    run(lack.first, {"y"}, {.device = "delayed", .fallback = FallbackPolicy::allow});
    CHECK(warnings.empty());
    run(lack.first, {"y"}, {.device = "delayed"}).run();
    REQUIRE(warnings.size() == 1);
    CHECK_HAS(std::exchange(warnings, {}).front(), lack.second);
  }
  CHECK(get("y") == Floats{13, 26});
}

TEST_CASE_FIXTURE(Delayed,
                  "counters and their mutex stay on the CPU, and given tensors go to the device") {
  host::Net init =
      net(R"(iter = GivenTensorInt64Fill() {"shape": [1], "values": [0]}; mutex = CreateMutex()
                          w = GivenTensorFill() {"shape": [2], "values": [1.0, 2.0]})");
  host::run_init_net(host, workspace, init, options);
  CHECK(device_of("w") == "delayed:0");
  run(R"(rate = LearningRate(iter) {"base_lr": 0.5, "policy": "fixed"}; w = sgd_update(w w rate); iter = AtomicIter(mutex iter))",
      {}, options)
      .run();
  CHECK(get("w") == Floats{0.25F, 0.5F});
  CHECK(device_of("w") == "delayed:0");
  CHECK(device_of("iter") == "cpu");
  CHECK(workspace.get("iter").elements<int64_t>()[0] == 2);
}

TEST_CASE_FIXTURE(Delayed,
                  "constants are copied once, and inference reads those that are on a device") {
  feed("w", {1, 2, 3, 4});
  feed<int64_t>("shape", {2}, {2, 2});
  workspace.at("shape").move_to(device_memory());
  workspace.freeze_all();
  feed<float>("x", {2, 2}, {1, 1, 1, 1});
  workspace.at("x").move_to(device_memory());
  run("v = Reshape(w shape); y = Add(v x)", {"y"}, options);
  CHECK(get("y") == Floats{2, 3, 4, 5});
  CHECK(steps() == Words{"Add", "copy to cpu"});
  feed("w", {5, 6, 7, 8});
  session->run();
  CHECK(get("y") == Floats{6, 7, 8, 9});
}

TEST_CASE_FIXTURE(
    Delayed,
    "the host does not wait between operators, and branches of a DAG use several streams") {
  feed("x", {1, 2});
  // The gate opens only if the host gets to the last operator while the first is still queued.
  run("a = delayed::Gate(x); b = Relu(a); y = Add(a b); z = delayed::Open()", {"y", "z"}, options);
  CHECK(get("y") == Floats{2, 4});
  const int64_t finishes = counters.finishes;
  session->run();
  CHECK(counters.finishes == finishes + 1);

  Bench one_thread({.threads = 1});
  one_thread.host.add_plugin(delayed_entry);
  options.net_type = NetType::dag;
  for (Bench* bench : {static_cast<Bench*>(this), &one_thread}) {
    bench->feed("x", {1, 2});
    bench->run("a = delayed::Meet(x); b = delayed::Meet(x); y = Add(a b)", {"y"}, options);
    CHECK(bench->get("y") == Floats{2, 4});
  }
}

TEST_CASE_FIXTURE(Delayed,
                  "random nets across devices give the CPU's results, however the streams dawdle") {
  const Words mixes[] = {{"delayed:0"},
                         {"delayed:0", "delayed:0", "cpu"},
                         {"delayed:0", "delayed:1", "delayed:2", "other", "cpu"}};
  options = {.fallback = FallbackPolicy::allow};
  for (const char* name : {"a", "b", "w"}) feed_random(name, {70});
  const int64_t peer_copies = counters.peer_copies;
  for (unsigned seed = 1; seed <= 24; ++seed) {
    CAPTURE(seed);
    options.net_type = seed % 4 == 0 ? NetType::simple : NetType::dag;
    check_like_cpu(random_net(seed, mixes[seed % 3]), {"y", "c"}, 1e-4, 3);
  }
  CHECK(counters.peer_copies > peer_copies);
}

TEST_CASE_FIXTURE(
    Delayed, "outputs may be sized at run time, and a steady run allocates nothing on the device") {
  options.variable_inputs = {"x"};
  options.hides_sizes = true;
  feed("x", {1, -2, 3});
  run("p = delayed::Positives(x); m = delayed::Mirror(p); y = Add(m p)", {"y"}, options);
  CHECK(get("y") == Floats{4, 4});
  feed("x", Floats(500, 2));
  session->run();
  CHECK(get("y") == Floats(500, 4));
  const int64_t allocations = counters.allocations;
  for (const Floats& x : {Floats{-1}, Floats{}, Floats(400, 1)}) {
    feed("x", x);
    session->run();
    CHECK(get("y") == Floats(x.size() > 1 ? x.size() : 0, 2));
  }
  CHECK(counters.allocations == allocations);
}

TEST_CASE_FIXTURE(Delayed,
                  "a late error of the device fails the run, and the workspace stays usable") {
  feed("x", {1, 2});
  feed("kept", {7, 7});
  CHECK_REFUSED(run("a = delayed::Break(x); kept = Relu(a)", {}, options),
                "net 'test': the device delayed:0: the fan fell off");
  CHECK(get("kept") == Floats{7, 7});
  run("kept = Relu(x)", {}, options);
  CHECK(get("kept") == Floats{1, 2});
}

TEST_CASE_FIXTURE(
    Delayed,
    "a bad index gives the CPU's error and stops later updates, on any stream and on the CPU") {
  feed("w", {1, 2, 3});
  feed("v", {1, 2, 3});
  feed("rate", {1});
  feed<int32_t>("ids", {3}, {0, 9, -1});
  const char* text =
      "g = Gather(w ids); h = Relu(g); w = sgd_update(w g rate); v = sgd_update(v h rate)";
  check_refused_like_cpu(text, {});
  options.net_type = NetType::dag;
  check_refused_like_cpu(text, {});

  host::Net split = net(text);
  split.device = DeviceOption::named("delayed");
  for (const char* elsewhere : {"delayed:1", "delayed:2", "other", "cpu"}) {
    split.operators.back().device = DeviceOption::named(elsewhere);
    CHECK_REFUSED(
        run(split, {}),
        "operator 0 (Gather: w, ids -> g): the index 9 at position 1 is out of the range [-3, 3)");
    CHECK(get("v") == Floats{1, 2, 3});
    workspace.at("v").move_to(host.allocator(host.device(elsewhere)));
    CHECK_REFUSED(session->run(), "the index 9");
    CHECK(get("v") == Floats{1, 2, 3});
  }
  feed<int32_t>("ids", {3}, {0, 1, 2});
  session->run();
  CHECK(get("v") == Floats{0, 0, 0});
}

TEST_CASE_FIXTURE(Delayed,
                  "a static net is replayed, while its feeds, rate, counter and seed change") {
  feed_random("w", {40});
  feed_random("state", {40});
  feed<int64_t>("iter", {1}, {0});
  const char* text = R"(rate = LearningRate(iter) {"base_lr": 0.5, "policy": "exp", "gamma": 0.9}
      noise = UniformFill() {"shape": [40]}; g = Mul(noise w); state = delayed::Mirror(state); y = Add(g state)
      w = sgd_update(w g rate); iter = Iter(iter))";
  for (const NetType type : {NetType::simple, NetType::dag}) {
    options.net_type = type;
    check_like_cpu(text, {"y"}, 1e-5, 12);
    CHECK(replay_count == 9);
  }

  feed("x", {0});
  run("y = Relu(x)", {"y"}, options);
  for (int i = 0; i < 3; ++i) session->run();
  const int64_t calls = counters.kernel_calls;
  feed("x", {5});
  session->run();
  CHECK(get("y") == Floats{5});
  CHECK(counters.kernel_calls == calls);
}

TEST_CASE_FIXTURE(Delayed,
                  "a replay reports a bad index, and a net that cannot be recorded still runs") {
  feed("w", {1, 2});
  feed<int32_t>("ids", {1}, {1});
  feed<int64_t>("iter", {1}, {0});
  run("iter = Iter(iter); y = Gather(w ids)", {"y"}, options);
  for (int i = 0; i < 4; ++i) session->run();
  CHECK(session->plan().replay_count() == 3);
  feed<int32_t>("ids", {1}, {2});
  CHECK_REFUSED(session->run(), "the index 2 at position 0 is out of the range [-2, 2)");

  workspace.at("iter").edit().data<int64_t>()[0] = -1;
  CHECK_REFUSED(session->run(), "the counter -1");

  counters.refuses_graphs = true;
  check_like_cpu("w = Add(w w)", {}, 0, 8);
  counters.refuses_graphs = false;
  CHECK(replay_count == 0);
  CHECK_HAS(host::joined(warnings), "cannot be replayed as a graph on delayed:0");
}

TEST_CASE_FIXTURE(Delayed,
                  "a live workspace moves to another device after its net was created, and back") {
  feed("c", {1, 1});
  workspace.freeze_all();
  feed("w", {0, 1});
  feed_rows("table", {4, 1}, {1, 3}, {5, 6});
  run("w = Add(w c)", {"w", "table"});
  float expected = 1;
  for (const char* device : {"delayed:0", "other:0", "delayed:2", "cpu", "delayed:0", "cpu"}) {
    workspace.move_to(host.allocator(host.device(device)));
    CHECK(device_of("table") == device);
    CHECK(workspace.at("c").is_frozen());
    session->run();  // still on the device before
    session->set_device(device);
    session->run();
    expected += 2;
    CHECK(device_of("w") == device);
    CHECK(session->output("w").elements<float>()[0] == expected);
    CHECK(session->output("table").tensor().values().elements<float>()[1] == 6);
  }
}

TEST_CASE_FIXTURE(Delayed,
                  "a device's limits are refused clearly, and its tensors pin its plugin") {
  CHECK_REFUSED(run(R"(y = ConstantFill() {"shape": [20000000]})", {"y"}, options),
                "of tensor memory on delayed:0");
  CHECK_REFUSED(run(R"(y = ConstantFill() {"shape": [5000000]})", {"y"}, options),
                "but the largest on delayed:0 is");
  session.reset();
  feed("x", {1});
  workspace.move_to(device_memory());
  CHECK_REFUSED(host.unload_plugin("delayed"), "of tensors on delayed:0");
  workspace.move_to(host.allocator());
  host.unload_plugin("delayed");
  CHECK(counters.live_buffers == 0);
  CHECK(get("x") == Floats{1});
}

TEST_CASE_FIXTURE(Bench,
                  "the engine CUDNN falls back on the CPU, and its gradient is still valid") {
  feed_random("x", {1, 2, 4, 4});
  feed_random("w", {3, 2, 3, 3});
  const char* text = R"(y = Conv(x w) {"kernel": 3})";
  const auto expected = gradients(text, "y", {"x", "w"});
  host::Net model = net(text);
  model.operators[0].engine = "CUDNN";
  const host::Differentiated backward =
      host::differentiate(model, host.registry(), {.losses = {"y"}, .inputs = {"x", "w"}});
  run(backward.net, {"x_grad", "w_grad"});
  CHECK(get("x_grad") == expected.at("x"));
  CHECK(get("w_grad") == expected.at("w"));
  CHECK_HAS(host::joined(warnings),
            "ConvGradient runs on the default engine, as 'CUDNN' has no kernel");
}

TEST_SUITE_END();

}  // namespace opdock::test
