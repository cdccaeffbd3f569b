// Sessions that keep a model's state.
#include <numeric>

#include "tests/embed/models.hpp"

namespace opdock::test {
namespace {

constexpr const char* kPairs[] = {"present_*", "past_*", nullptr};

// With queries of zeros, the result is the mean of all values so far.
embed::Session averaging_session(const embed::Host& host) {
  embed::Model model;
  host::Net decoder = net(R"(present_k a = Concat(past_k x) {"axis": 2}
                             present_v b = Concat(past_v x) {"axis": 2}
                             q = ConstantFill(x); y = Attention@2(q present_k present_v))");
  decoder.outputs = {"y", "present_k", "present_v"};
  REQUIRE_OK(model.load(host, serialize_net(decoder, host::NetFormat::binary)));
  embed::SessionOptions options;
  options.state = kPairs;
  return make_session(model, options);
}

void start_empty(embed::Session& session, int64_t size) {
  for (const char* name : {"past_k", "past_v"})
    REQUIRE_OK(session.set_input(name, OPD_FLOAT32, {1, 2, 0, size}, Floats()));
}

}  // namespace

TEST_CASE("a session's cache grows in place, and can be reset") {
  constexpr int64_t kSize = 256;
  const embed::Host host = make_host(2);
  embed::Session session = averaging_session(host);
  Floats x(2 * kSize);
  REQUIRE_OK(session.set_input("x", OPD_FLOAT32, {1, 2, 1, kSize}, x));
  CHECK_FAILS(session.run(), "what shape the state 'past_k' starts with");
  for (int round = 0; round < 2; ++round) {
    start_empty(session, kSize);
    int changes_of_memory = 0;
    for (int token = 0; token < 200; ++token) {
      std::iota(x.begin(), x.end(), static_cast<float>(token));
      const uint64_t memory = host.memory_in_use();
      REQUIRE_OK(session.run());
      changes_of_memory += host.memory_in_use() != memory;
      CHECK(output_of(session, "y").back() == doctest::Approx(2 * kSize - 1 + token / 2.0));
    }
    CHECK(changes_of_memory <= 8);
    REQUIRE_OK(session.reset_state());
    CHECK_FAILS(session.run(), "after each reset");
  }
}

TEST_CASE("a session refuses a state without its input, and an unknown precision") {
  const embed::Model model = affine_model(make_host());
  embed::Session session;
  embed::SessionOptions options;
  constexpr const char* kOdd[] = {"y", nullptr};
  options.state = kOdd;
  CHECK_FAILS(session.create(model, options), "'y' lacks its input");
  options.state = nullptr;
  options.precision = 7;
  CHECK_FAILS(session.create(model, options), "the precision 7 is unknown");
}

}  // namespace opdock::test
