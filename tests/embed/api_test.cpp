#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <numeric>
#include <thread>

#include "tests/embed/models.hpp"
#include "tests/support/probes.hpp"

namespace opdock::test {
namespace {

constexpr opd_plugin_entry_fn kProbes[] = {probes_entry, nullptr};

embed::HostOptions with_probes() {
  embed::HostOptions options;
  options.plugin_entries = kProbes;
  return options;
}

int count_right_predictions(const embed::Model& model, int thread) {
  embed::SessionOptions options;
  options.net_type = thread % 2 == 0 ? OPDOCK_NET_SIMPLE : OPDOCK_NET_DAG;
  embed::Session session;
  Floats x(1 + thread * 37);
  Floats y(x.size());
  if (!session.create(model, options).ok() || !set_vector(session, "x", x).ok() ||
      !session.set_output_buffer("y", y.data(), y.size() * sizeof(float)).ok()) {
    return 0;
  }
  int right = 0;
  for (int call = 0; call < 500; ++call) {
    std::iota(x.begin(), x.end(), static_cast<float>(call * thread));
    right += session.run().ok() &&
             std::ranges::equal(x, y, [](float a, float b) { return b == 3 * a + 1; });
  }
  return right;
}

}  // namespace

TEST_CASE("eight threads predict with one model" * doctest::test_suite("executors")) {
  const embed::Model model = affine_model(make_host(2));
  std::atomic<int> right = 0;
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int i = 0; i < 8; ++i)
    threads.emplace_back([&, i] { right += count_right_predictions(model, i); });
  threads.clear();
  CHECK(right == 8 * 500);
}

TEST_CASE("another thread cancels a prediction" * doctest::test_suite("executors")) {
  embed::Session session =
      make_session(make_model(make_host(1, with_probes()), "y = test::Spin(x)"));
  const Floats x{1};
  REQUIRE_OK(set_vector(session, "x", x));
  const std::jthread canceller([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::yield()) session.cancel();
  });
  CHECK(session.run().code() == OPD_CANCELLED);
}

TEST_CASE("a second session adds activations only") {
  const embed::Host host = make_host();
  const embed::Model model = make_model(host, R"(
      a = Conv(x w) {"kernel": 3, "pad": 1}; b = SpatialBN(a s s s s) {"is_test": 1}
      c = Relu(b); y = FC(c fc s))",
                                        R"(
      w = XavierFill() {"shape": [256, 256, 3, 3]}; fc = XavierFill() {"shape": [256, 4096]}
      s = UniformFill() {"shape": [256], "min": 0.5, "max": 1.0})");
  const Floats x = random_floats(256 * 16, 1);
  std::vector<embed::Session> sessions;
  std::vector<uint64_t> in_use;
  for (int i = 0; i < 2; ++i) {
    embed::Session& session = sessions.emplace_back(make_session(model));
    REQUIRE_OK(session.set_input("x", OPD_FLOAT32, {1, 256, 4, 4}, x));
    REQUIRE_OK(session.run());
    in_use.push_back(host.memory_in_use());
  }
  CHECK(output_of(sessions[0], "y") == output_of(sessions[1], "y"));
  CHECK(in_use[1] - in_use[0] < 256 * 256 * 9 * sizeof(float) / 2);  // half the smaller weight
}

TEST_CASE("shapes change from call to call, and outputs go to the caller's memory") {
  embed::SessionOptions options;
  SUBCASE("by default") {}
  SUBCASE("with variable_shapes") { options.variable_shapes = 1; }
  embed::Session session = make_session(affine_model(make_host()), options);
  Floats y(12, -1);
  REQUIRE_OK(session.set_output_buffer("y", y.data(), 11 * sizeof(float)));
  for (const int length : {3, 0, 11, 1, 2, 4, 5, 6, 7, 8, 9, 3}) {
    const Floats x(length, static_cast<float>(length));
    REQUIRE_OK(set_vector(session, "x", x));
    embed::Tensor tensor;
    REQUIRE_OK(session.describe_output("y", tensor));
    CHECK(tensor.dtype == OPD_FLOAT32);
    CHECK(tensor.shape[0] == length);
    REQUIRE_OK(session.run());
    REQUIRE_OK(session.output("y", tensor));
    CHECK(tensor.data == y.data());
    CHECK(output_of(session, "y") == Floats(length, 3.0F * length + 1));
  }
  const Floats longer(12, 1);
  REQUIRE_OK(set_vector(session, "x", longer));
  CHECK_FAILS(session.run(), "takes 48 bytes, but its buffer has 44");
  CHECK(output_of(session, "y") == Floats(12, 4));
  CHECK(y[11] == -1);

  REQUIRE_OK(session.set_input("x", OPD_FLOAT32, {2}, y));
  CHECK_FAILS(session.run(), "the buffer for 'y' overlaps 'x'");
  REQUIRE_OK(session.set_output_buffer("y", nullptr, 0));
  REQUIRE_OK(session.run());
}

TEST_CASE("inputs are never written, and an output can be the next input") {
  embed::Session session = make_session(make_model(make_host(), R"(
      x = Relu(x); y = Slice(x) {"starts": [1], "ends": [3]}; z = Slice(x) {"starts": [0], "ends": [1]}
      next split = Concat(y z) {"axis": 0})"));
  const Floats x{-1, 2, 3};
  REQUIRE_OK(set_vector(session, "x", x));
  for (const Floats& expected : {Floats{2, 3, 0}, Floats{3, 0, 2}, Floats{0, 2, 3}}) {
    REQUIRE_OK(session.run());
    CHECK(output_of(session, "next") == expected);
    embed::Tensor next;
    REQUIRE_OK(session.output("next", next));
    REQUIRE_OK(session.set_input("x", next));
  }
  CHECK(x == Floats{-1, 2, 3});
}

TEST_CASE("a placeholder does not stand in for an input that is not set") {
  const embed::Model model =
      make_model(make_host(), "y = Negative(x)", R"(x = ConstantFill() {"shape": [1]})");
  embed::Session session = make_session(model);
  CHECK_FAILS(session.run(), "missing input");
  const Floats x{2};
  REQUIRE_OK(set_vector(session, "x", x));
  REQUIRE_OK(session.run());
  CHECK(output_of(session, "y") == Floats{-2});
}

TEST_CASE("each session has its own state, and may replace a weight") {
  const embed::Model model = make_model(make_host(), "total = Add(total step); y = Copy(total)", R"(
      total = ConstantFill() {"shape": [1]}; step = ConstantFill() {"shape": [1], "value": 2.0})");
  CHECK(model.input_count() == 0);
  embed::Session first = make_session(model);
  embed::Session second = make_session(model);
  const Floats step{5};
  REQUIRE_OK(set_vector(second, "step", step));
  for (embed::Session* session : {&first, &second, &first}) REQUIRE_OK(session->run());
  CHECK(output_of(first, "y") == Floats{4});
  CHECK(output_of(second, "y") == Floats{5});
}

TEST_CASE("a host keeps its limit, logs to its callback, and overrides a net's device") {
  Words log;
  embed::HostOptions options;
  options.memory_limit = 1 << 20;
  options.log_user = &log;
  options.log = [](void* user, opd_log_level, const char* message) {
    static_cast<Words*>(user)->emplace_back(message);
    throw 1;  // goes no further
  };
  embed::Model model;
  REQUIRE_OK(model.load(make_host(1, options), R"(device_option { device_type: 1 }
      op { type: "Relu" input: "x" output: "y" engine: "MOBILE" })"));
  embed::Session session = make_session(model);
  const Floats large(1 << 20);
  REQUIRE_OK(set_vector(session, "x", large));
  CHECK(session.run().code() == OPD_OUT_OF_MEMORY);
  REQUIRE_OK(session.set_input("x", OPD_FLOAT32, {2}, large));
  REQUIRE_OK(session.run());
  REQUIRE(log.size() == 1);
  CHECK_HAS(log[0], "MOBILE");
}

TEST_CASE("whatever the API is passed, it answers with an error") {
  const embed::Host host = make_host();
  const embed::Model model = affine_model(host);
  embed::Session session = make_session(model);
  opdock_model* no_model = model.get();
  opdock_session* no_session = nullptr;
  embed::Tensor result;
  CHECK_FAILS(opdock_host_create(nullptr, nullptr), "is null");
  CHECK_FAILS(opdock_model_open(nullptr, "a", nullptr, nullptr, &no_model), "the host is null");
  CHECK(no_model == nullptr);
  CHECK_FAILS(opdock_model_open(host.get(), nullptr, nullptr, nullptr, &no_model),
              "path is missing");
  CHECK_FAILS(embed::Model().open(host, "/no/such"), "cannot open /no/such");
  CHECK_FAILS(embed::Model().load(host, "\x12\x7Fnonsense"), "not a NetDef");
  CHECK_FAILS(opdock_model_load(host.get(), nullptr, 5, nullptr, 0, nullptr, &no_model), "is null");
  CHECK_FAILS(opdock_model_input(model.get(), 1, nullptr, nullptr), "index 1 is not below 1");
  CHECK_FAILS(opdock_session_create(nullptr, nullptr, &no_session), "the model is null");
  CHECK_FAILS(opdock_session_run(nullptr), "the session is null");
  CHECK_FAILS(opdock_session_set_input(session.get(), "x", nullptr), "is null");
  CHECK_FAILS(session.output(nullptr, result), "the name is null");
  CHECK_FAILS(session.output("y", result), "has not run");
  CHECK_FAILS(session.output("t", result), "its outputs are y");
  CHECK_FAILS(session.run(), "missing input");
  CHECK(opdock_model_metadata(nullptr, nullptr) == nullptr);
  opdock_session_cancel(nullptr);

  const Floats x{1, 2};
  CHECK_FAILS(set_vector(session, "z", x), "no input 'z'; its inputs are x");
  CHECK_FAILS(session.set_input("x", 77, {2}, x), "dtype 77 is unknown");
  CHECK_FAILS(session.set_input("x", OPD_FLOAT32, {-1}, x), "negative");
  CHECK_FAILS(session.set_input("x", OPD_FLOAT32, {3}, x), "takes 12 bytes, but byte_size is 8");
  CHECK_FAILS(session.set_input("x", OPD_FLOAT32, {INT64_MAX, 2}, x), "exceeds 64 bits");
  CHECK_FAILS(session.set_input("x", OPD_FLOAT32, {1}, std::as_bytes(std::span(x)).subspan(1)),
              "not aligned");
  CHECK_FAILS(session.set_input("x", OPD_BOOL, {8}, x), "neither 0 nor 1");
  REQUIRE_OK(set_vector(session, "x", x));
  REQUIRE_OK(session.run());
  CHECK(output_of(session, "y") == Floats{4, 7});
}

TEST_CASE("options of older and of newer programs are told by their size") {
  struct Newer : embed::HostOptions {
    int64_t unheard_of = 0;
  } options;
  options.threads = -3;
  CHECK_FAILS(embed::Host().create(options), "thread count -3");
  options.threads = 1;
  options.device = "abacus:0";
  CHECK_FAILS(embed::Host().create(options), "'abacus:0' is not available");
  options.struct_size = offsetof(opdock_host_options, device);
  REQUIRE_OK(embed::Host().create(options));
  options.device = nullptr;
  options.struct_size = sizeof options;
  REQUIRE_OK(embed::Host().create(options));
  options.unheard_of = 1;
  CHECK(embed::Host().create(options).code() == OPD_UNSUPPORTED);
  options.struct_size = 0;
  CHECK_FAILS(embed::Host().create(options), "struct_size");
}

TEST_CASE("after fork, a host without threads works and one with threads refuses") {
  embed::Session alone = make_session(affine_model(make_host(1)));
  embed::Session threaded = make_session(affine_model(make_host(2)));
  const Floats x{2};
  for (embed::Session* session : {&alone, &threaded}) {
    REQUIRE_OK(set_vector(*session, "x", x));
    REQUIRE_OK(session->run());
  }
  const pid_t child = fork();
  if (child == 0) {
    const bool refuses =
        std::string_view(threaded.run().message()).find("fork") != std::string::npos;
    threaded = {};
    _exit(refuses && alone.run().ok() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

}  // namespace opdock::test
