// One plan for all sizes.
#include <random>

#include "opdock/plugin.hpp"
#include "tests/host/transformer.hpp"
#include "tests/support/delayed_device.hpp"
#include "tests/support/devices.hpp"

namespace opdock::test {
namespace {

struct Calls {
  int inferences = 0;
  int creations = 0;
  int binds = 0;
  int rewrites = 0;
} sizing_calls;

// It adds the count that it saw when it was created.
struct AddsCreatedCount {
  explicit AddsCreatedCount(const KernelSetup& setup) : count(setup.input(0).count()) {
    ++sizing_calls.creations;
  }
  void run(const RunContext& c) const {
    for (int64_t i = 0; i < c.input(0).count(); ++i)
      c.out<float>(0)[i] = c.in<float>(0)[i] + static_cast<float>(count);
  }
  int64_t count;
};

struct AddsBoundCount : AddsCreatedCount {
  using AddsCreatedCount::AddsCreatedCount;
  void bind(const KernelSetup& setup) {
    ++sizing_calls.binds;
    if (setup.input(0).count() == 13) decline("it is superstitious");
    count = setup.input(0).count();
  }
};

struct TakesEvenCounts : AddsCreatedCount {
  explicit TakesEvenCounts(const KernelSetup& setup) : AddsCreatedCount(setup) {
    if (count % 2 != 0) decline("the count is odd");
  }
};

// Makes Abs a product with the input's count, or with -1 if that is unknown.
void scale_by_count(const RewriteContext& c) {
  ++sizing_calls.rewrites;
  for (int64_t position = 0; position < c.node_count(); ++position) {
    const Node node = c.node(position);
    if (node.type() != "Abs") continue;
    const Setting scale("scale", static_cast<float>(c.value(node.input_name(0)).count()));
    const opd_attribute* attributes[] = {scale.abi()};
    const Names inputs{node.input_name(0)};
    const Names outputs{node.output_name(0)};
    const opd_node nodes[] = {make_node("Scale", inputs, outputs, attributes)};
    c.replace({&position, 1}, nodes);
  }
}

void add_sizing(Registry& r) {
  for (const char* name : {"test::Created", "test::Bound"}) {
    r.define(name, "").input("X", "").output("Y", "").infer([](const InferContext& c) {
      ++sizing_calls.inferences;
      c.output_like(0, 0);
    });
  }
  r.kernel<AddsCreatedCount>("test::Created", {kFloat32});
  r.kernel<AddsBoundCount>("test::Bound", {kFloat32});
  r.kernel<TakesEvenCounts>("Negative", {kFloat32}).priority(1);
  r.rewrite<scale_by_count>("scale_by_count", "");
}

constexpr char kSizing[] = "sizing";

struct Binding : Bench {
  Binding() {
    host.add_plugin(plugin_entry<add_sizing, kSizing, kSizing>);
    sizing_calls = {};
  }

  // The first element of `y`, for so many ones as `x`.
  float first_for(int count) {
    feed("x", Floats(count, 1));
    session->run();
    return get("y").front();
  }

  // Runs the session again, and a new one beside it.
  void check_like_new(const host::Net& model, const Words& fetches,
                      host::PlanOptions options = {}) {
    options.fetches = fetches;
    host::Session fresh(host, workspace, model, options);
    const std::string refusal = error_of([&] { fresh.run(); });
    REQUIRE(error_of([&] { session->run(); }) == refusal);
    for (const std::string& name : refusal.empty() ? fetches : Words()) {
      CAPTURE(name);
      const std::span<const float> expected = fresh.output(name).elements<float>();
      REQUIRE(session->output(name).shape() == fresh.output(name).shape());
      REQUIRE(get(name) == Floats(expected.begin(), expected.end()));
    }
  }
};

// Its blobs a to d are as wide as `w`, and have one row or as many as `x` or `z`.
std::string random_sized_net(std::minstd_rand& random) {
  const char* const lines[] = {
      "$0 = Add($1 $2)",
      "$0 = Mul($1 $1)",
      "$0 = Sub(row $1); $0 = Tanh($0)",
      "$0 = Relu($1)",
      R"(t = SumElements($1); s = Shape(t); u = Shape($2); s sizes = Concat(s u) {"axis": 0}
         $0 = Reshape($2 s))",
      "$0 = FC($1 w bias)",
      "$0 = Copy($1)",
      R"($0 = ReduceSum($1) {"axes": [0]})",
      R"(t = MatMul($1 $2) {"trans_b": 1}; t = Tanh(t); $0 = MatMul(t $2))",
      "s = Shape($1); t = Transpose($1); $0 = Reshape(t s)",
      R"(s = Shape($1); t = ConstantFill(s) {"input_as_shape": 1, "value": 0.5}; $0 = Add(t $1))",
      R"(s = Size($1); t = Cast(s) {"to": 1}; t = Sqrt(t); $0 = Add($2 t))",
      R"(t sizes = Concat($1 $2) {"axis": 0}; t = Sigmoid(t); u $0 = Split(t sizes) {"axis": 0})",
      R"(s = Shape($1); s = Gather(s swap); t = Flatten($1) {"axis": 0}; t = Reshape(t s)
         $0 = Transpose(t))",
      "t = ResizeLike($1 $1); $0 = Add($1 t)",
      R"(u = Unique(ids); t = Gather(w u); t = ReduceSum(t) {"axes": [0]}; $0 = Add($1 t))"};
  std::string text = "a = Tanh(x); b = Copy(x); c = Tanh(z); d = Sigmoid(x);";
  for (int line = 0; line < 14; ++line) {
    const char blobs[] = {"abcd"[random() % 4], "abcd"[random() % 4], "abcd"[random() % 4]};
    for (const char* letter = lines[random() % std::size(lines)]; *letter != '\0'; ++letter)
      text += *letter == '$' ? blobs[*++letter - '0'] : *letter;
    text += ";";
  }
  return text + "a = Tanh(a); b = Tanh(b); c = Tanh(c); d = Tanh(d)";
}

}  // namespace

TEST_CASE_FIXTURE(Binding, "random nets give the same through one session as through new ones") {
  feed_random("w", {4, 4});
  feed_random("bias", {4});
  feed_random("row", {1, 4});
  feed<int32_t>("swap", {2}, {1, 0});
  workspace.freeze_all();
  for (unsigned seed = 1; seed <= 60; ++seed) {
    std::minstd_rand random(seed);
    const std::string text = random_sized_net(random);
    CAPTURE(text);
    const host::Net model = net(text);
    const Words fetches{"a", "b", "c", "d"};
    const host::PlanOptions options{
        .fetches = fetches,
        .net_type = seed % 3 == 0 ? host::NetType::dag : host::NetType::simple,
        .rewrite = seed % 5 != 0,
        .separate_fetches = seed % 2 == 0};
    session = std::make_unique<host::Session>(host, workspace, model, options);
    for (int round = 0; round < 10; ++round) {
      const int64_t rows = std::array{1, 1, 0, 2, 3, 4, 17, 40}[random() % 8];
      // Now and then the two do not broadcast.
      feed_random("z", {std::array{rows, rows, rows, int64_t{1}, rows + 2}[random() % 5], 4});
      feed_random("x", {rows, 4});
      feed<int32_t>("ids", {3}, {0, round % 4, round % 3});
      check_like_new(model, fetches, options);
    }
  }
}

TEST_CASE_FIXTURE(Binding, "a transformer is planned once, and needs what its longest input does") {
  const host::Net model = make_transformer(*this, 12);
  const auto memory_after = [&](std::initializer_list<int64_t> lengths) {
    session = std::make_unique<host::Session>(host, workspace, model,
                                              host::PlanOptions{.fetches = {"y"}});
    for (const int64_t length : lengths) {
      feed_random("x", {length, kModelWidth});
      session->run();
    }
    const int64_t in_use = host.allocator().statistics().in_use;
    session.reset();
    return in_use - host.allocator().statistics().in_use;
  };
  const int64_t longest = memory_after({90});
  sizing_calls = {};
  CHECK(memory_after({1, 2, 0, 7, 30, 8, 31, 64, 90, 5}) <= longest * 6 / 5);
  CHECK(sizing_calls.rewrites == 1);

  run(model, {"y"});
  CHECK(std::ranges::count(steps(), "Shape") + std::ranges::count(steps(), "Concat") == 0);
  for (const int64_t length : {4, 1, 33, 8}) {
    feed_random("x", {length, kModelWidth});
    check_like_new(model, {"y"});
  }
}

TEST_CASE_FIXTURE(Binding, "a kernel that does not declare any size runs on those that it saw") {
  feed("x", {1});
  run("y = test::Created(x)", {"y"});
  for (const int count : {2, 3, 2, 1, 3}) CHECK(first_for(count) == count + 1);
  CHECK(sizing_calls.creations == 3);
  for (int count = 40; count > 0; --count) CHECK(first_for(count) == count + 1);
  CHECK(sizing_calls.rewrites == 1);
}

TEST_CASE_FIXTURE(Binding, "such a kernel gets the sizes that it wants, whichever came first") {
  for (const int first : {1, 2}) {
    feed("x", Floats(first));
    run("y = Negative(x)", {"y"});
    for (const int count : {4, 3, 6, 5, 4})
      CHECK(first_for(count) == (count % 2 == 0 ? count + 1 : -1));
  }
}

TEST_CASE_FIXTURE(Binding, "branches follow the sizes") {
  host::Net model = net("y = If(condition); y = Add(y x)");
  for (const auto& [name, branch] : {std::pair("then_net", "s = Shape(x); y = Reshape(x s)"),
                                     std::pair("else_net", "t = Sqr(x); y = test::Created(t)")}) {
    model.operators[0].set({.name = name, .type = OPD_ATTRIBUTE_NET, .nets = {net(branch)}});
  }
  session =
      std::make_unique<host::Session>(host, workspace, model, host::PlanOptions{.fetches = {"y"}});
  for (const int count : {1, 2, 7, 0, 8, 2, 1}) {
    feed<bool>("condition", {}, {count % 2 == 0});
    feed_random("x", {count});
    check_like_new(model, {"y"});
  }
}

TEST_CASE_FIXTURE(Binding, "a kernel hears of new sizes, and may ask for a plan of their own") {
  feed("x", {1});
  run("y = test::Bound(x)", {"y"});
  for (const int count : {2, 2, 3, 1}) CHECK(first_for(count) == count + 1);
  CHECK(sizing_calls.creations == 1);
  CHECK(sizing_calls.binds == 3);
  for (const int count : {13, 1, 13}) CHECK(first_for(count) == count + 1);
}

TEST_CASE_FIXTURE(Binding, "layers that are alike are inferred once") {
  feed("x", {1});
  std::string text = "y = Copy(x);";
  for (int layer = 0; layer < 20; ++layer) text += "y = test::Bound(y);";
  run(text, {"y"});
  sizing_calls = {};
  CHECK(first_for(3) == 61);
  CHECK(sizing_calls.inferences == 1);
}

TEST_CASE_FIXTURE(Binding, "a rewrite that does not declare any size is run for each") {
  feed("x", {1});
  run("y = Abs(x)", {"y"});
  for (const int count : {2, 3, 2, 1}) CHECK(first_for(count) == count);
  CHECK(sizing_calls.rewrites == 3);

  SUBCASE("unless it is to see variable inputs as unknown") {
    run("y = Abs(x)", {"y"}, {.variable_inputs = {"x"}});
    sizing_calls = {};
    for (const int count : {2, 3}) CHECK(first_for(count) == kUnknown);
    CHECK(sizing_calls.rewrites == 0);
  }
}

TEST_CASE_FIXTURE(Binding, "an input that begins to be broadcast is not overwritten") {
  feed("small", {10});
  feed("x", {1});
  run(R"(a = Pow(small) {"exponent": 2.0}; b = Pow(x) {"exponent": 2.0}; y = Add(a b))", {"y"});
  CHECK(session->plan().steps().back().outputs()[0].source == host::Source::in_place);
  for (const int count : {50, 1, 3}) {
    first_for(count);
    CHECK(get("y") == Floats(count, 101));
  }
  CHECK(session->plan().steps().back().outputs()[0].source == host::Source::in_place);
  CHECK(sizing_calls.rewrites == 1);
}

TEST_CASE_FIXTURE(Binding, "fused convolutions serve all images, but for a broadcast residual") {
  feed_random("w", {8, 8, 3, 3});
  workspace.freeze_all();
  const host::Net model =
      net(R"(a = Conv(x w) {"kernel": 3, "pad": 1}; a = Add(a r); y = Relu(a))");
  feed_random("x", {1, 8, 2, 2});
  feed_random("r", {1, 8, 2, 2});
  run(model, {"y"});
  const host::Plan* plan = &session->plan();
  for (const Shape& shape : {Shape{2, 8, 24, 24}, {1, 8, 7, 7}, {0, 8, 3, 3}, {1, 8, 2, 2}}) {
    feed_random("x", shape);
    feed_random("r", shape);
    check_like_new(model, {"y"});
    CHECK(&session->plan() == plan);
    CHECK(std::ranges::count(steps(), "Add") == 0);
  }
  feed_random("r", {1, 8, 1, 1});
  check_like_new(model, {"y"});
}

TEST_CASE_FIXTURE(Binding, "what is needed for its shape alone is not computed") {
  feed_random("x", {2, 3});
  const host::Net model = net("t = Transpose(x); s = Shape(t); y = Reshape(x s)");
  run(model, {"y"});
  CHECK(steps() == Words{"Reshape"});
  feed_random("x", {5, 4});
  check_like_new(model, {"y"});
  CHECK(sizing_calls.rewrites == 2);
}

TEST_CASE("sizes beyond the memory limit are refused, and the session goes on") {
  Bench bench({.threads = 1, .memory_limit = 1 << 20});
  bench.feed("x", {1, 1}, Floats{2});
  bench.run(R"(t = MatMul(x x) {"trans_b": 1}; y = SumElements(t))", {"y"});
  bench.feed_random("x", {1000, 1});
  CHECK_REFUSED(bench.session->run(), "makes 't' as float32[1000, 1000]");
  bench.feed("x", {2, 1}, Floats{1, 2});
  bench.session->run();
  CHECK(bench.get("y") == Floats{9});
}

TEST_CASE("a device's recorded graph is replayed only for the sizes that it was recorded with") {
  DeviceBench bench("", "delayed");
  bench.host.add_plugin(delayed_entry);
  bench.feed("x", {1});
  bench.run("a = Relu(x); m = delayed::Mirror(a); y = Add(m m)", {"y"}, bench.options);
  int64_t replays = 0;
  for (const int count : {300, 2, 300}) {
    for (int run = 1; run <= 5; ++run) {
      bench.feed("x", Floats(count, static_cast<float>(run)));
      bench.session->run();
      CHECK(bench.get("y") == Floats(count, 2.0F * static_cast<float>(run)));
    }
    CHECK(bench.session->plan().replay_count() > replays);
    replays = bench.session->plan().replay_count();
  }
}

}  // namespace opdock::test
